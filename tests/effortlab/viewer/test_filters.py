"""A filter gives the rows that the same question gives in pandas."""

import json
import random
from datetime import datetime, timedelta

import pandas as pd
import pytest

from effortlab.viewer.filters import Filters, search
from effortlab.viewer.index import build_index
from effortlab.viewer.values import canonical
from effortlab_harness.errors import InputError
from tests.harness.run_fixture import RunFixture

ROWS = 60
EFFORTS = ["low", "medium", "high"]
WORDS = ["red", "Red ", " blue", 'say "hi"', "C:\\temp", "crème", "5", "x" * 90, "X" * 90 + " ", ""]


def spelt(rng, value):
    """One JSON value, in any of the ways that models write it."""
    items = rng.sample(list(value.items()), len(value))
    items = [(k, float(v) if type(v) is int and rng.random() < 0.5 else v) for k, v in items]
    return json.dumps(dict(items), indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    """A table as people type it, the replies to it, and a function that filters them."""
    rng, start = random.Random(3), datetime(2024, 3, 29)

    def price():
        number = rng.choice([5, 5, 12.5, 999, 1000, 1250, -3])
        return rng.choice([f"{number}", f"{number:.1f}", f"{number:,} ", "", None])

    def moment():
        when = start + timedelta(hours=rng.randrange(96))
        return rng.choice([str(when.date()), when.isoformat(), str(when), "", None])

    rows = [
        {"id": f"q{n}", "prompt": f"Row {n}: {rng.choice(WORDS)}.", "price": price()}
        | {"when": moment(), "colour": rng.choice(WORDS), "code": 2**60 + rng.randrange(3)}
        for n in range(ROWS)
    ]
    said = {
        (n, effort): {"stars": rng.choice([5, 5, 5, 4]), "note": WORDS[n % len(WORDS)]}
        for n in range(ROWS)
        for effort in EFFORTS
    }
    tried = set()

    def answer(question, _):
        place = int(question.user.split()[1].rstrip(":")), question.effort
        if place[0] == 7 and place not in tried:
            tried.add(place)
            return "discarded"
        return spelt(rng, said[place])

    folder = tmp_path_factory.mktemp("filters")
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    with RunFixture(folder) as runs:
        runs.answer = answer
        runs.run(
            runs.manifest(
                runs.model(name="m", efforts=EFFORTS),
                prompts={"file": "rows.jsonl"},
                schema={"type": "object"},
            )
        )
    [(run,)] = runs.rows("SELECT run FROM runs")
    index = build_index(runs.store, run, folder)

    def matching(**given):
        filters = Filters(**given)
        found = (
            search(runs.store, run, filters.text, filters.within, folder) if filters.text else None
        )
        with index.open() as con:
            query = f"SELECT id FROM ({filters.lines(con, index, found)}) ORDER BY line"
            return [id for (id,) in con.execute(query).fetchall()]

    table = pd.DataFrame(rows).set_index("id")
    replies = {e: pd.DataFrame([said[n, e] for n in range(ROWS)], table.index) for e in EFFORTS}
    return table, replies, matching


def ids(chosen):
    return list(chosen.index[chosen])


def questions(column, value):
    return {
        "is": column == value,
        "is not": column != value,
        "at least": column >= value,
        "at most": column <= value,
    }.items()


@pytest.mark.parametrize(
    ("typed", "value"), [("5", 5), ("1,000", 1000), (" 12.50", 12.5), ("-3.", -3)]
)
def test_numbers_are_compared_as_numbers(asked, typed, value):
    table, _, matching = asked
    prices = pd.to_numeric(table["price"].str.replace(",", "").str.strip(), errors="coerce")
    for test, chosen in questions(prices, value):
        assert matching(field="input.price", test=test, value=typed) == ids(chosen), test


def test_a_date_stands_for_its_whole_day_and_a_time_for_itself(asked):
    table, _, matching = asked
    times = pd.to_datetime(table["when"], format="ISO8601")
    for typed, column in (("2024-03-30", times.dt.normalize()), ("2024-03-30 13:00", times)):
        for test, chosen in questions(column, pd.Timestamp(typed)):
            assert matching(field="input.when", test=test, value=typed) == ids(chosen), test


def test_text_is_compared_without_case_or_outer_spaces(asked):
    table, _, matching = asked
    for word in WORDS:
        same = table["colour"].str.strip().str.lower() == word.strip().lower()
        assert matching(field="input.colour", value=word) == ids(same), word


def test_long_identifiers_and_any_field(asked):
    table, _, matching = asked
    assert matching(field="input.code", value=str(2**60 + 1)) == ids(table["code"] == 2**60 + 1)
    assert matching(value="BLUE") == ids(
        (table["colour"] == " blue") | (asked[1]["low"]["note"] == " blue")
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"field": "input.price", "test": "at least", "value": "1,5"}, "is not one"),
        ({"field": "input.when", "test": "at most", "value": "03/04/2024"}, "2024-03-31"),
        ({"field": "input.colour", "test": "at least", "value": "5"}, "holds text"),
        ({"field": "input.cost", "value": "5"}, "input.price"),
        ({"test": "at least", "value": "5"}, "Choose the field"),
        ({"score": "right"}, "no scores"),
    ],
)
def test_a_filter_that_cannot_be_understood_says_so(asked, given, words):
    with pytest.raises(InputError, match=words):
        asked[2](**given)


@pytest.mark.parametrize("text", ['"hi"', "\\", "CRÈME", "role", "colour", "discarded"])
def test_search_reads_the_text_that_is_shown(asked, text):
    table, replies, matching = asked

    def holds(column):
        return column.str.contains(text, case=False, regex=False)

    assert matching(text=text, within="prompt") == ids(holds(table["prompt"]))
    assert matching(text=text, within="input") == ids(
        holds(table["prompt"]) | holds(table["colour"])
    )
    if text != "\\":  # A reply is shown as JSON, whose own backslashes count.
        assert matching(text=text) == ids(holds(replies["low"]["note"]))


@pytest.mark.parametrize("arms", [EFFORTS, EFFORTS[:2], EFFORTS[1:]], ids="-".join)
def test_the_chosen_arms_disagree_only_where_their_json_means_something_else(asked, arms):
    _, replies, matching = asked
    stars = pd.concat([replies[arm]["stars"] for arm in arms], axis=1)
    chosen = tuple(f"m/{arm}" for arm in arms)
    for show in ("", "reply.stars"):
        assert matching(arm=chosen, disagree="1", show=show) == ids(stars.nunique(axis=1) > 1)
    assert matching(arm=chosen, disagree="1", show="reply.note") == []


def test_only_spellings_are_made_alike():
    assert canonical('{"a": [1.0, {"c": 1e2, "b": "\\u00e9"}]}') == '{"a":[1,{"b":"é","c":100}]}'
    differing = ['"v1.0"', '"v1"', "1", '"1"', "true", "[1,2]", "[2,1]", "1.05", "[" * 2000]
    assert len(set(map(canonical, differing))) == len(differing)
