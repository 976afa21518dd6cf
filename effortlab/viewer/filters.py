"""From the address of the grid to the rows that it shows, and their order."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path

from aiohttp import web

from effortlab.viewer.index import Index
from effortlab.viewer.values import TESTS, field_test
from effortlab.viewer.worker import open_store
from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, escape_pattern, file_literal, literal, transaction

STATES = ("valid", "repaired", "invalid", "rejected", "missed", "skipped", "pending")
SCORES = {"right": "score >= 1", "partly right": "score > 0 AND score < 1", "wrong": "score <= 0"}
ORDERS = {
    "dearest": "-sum(cost_usd)",
    "cheapest": "sum(cost_usd)",
    "longest reasoning": "-max(thought)",
    "shortest reasoning": "min(thought)",
    "slowest": "-max(seconds)",
}
SEARCHED = ("reply", "reasoning", "input", "prompt")


@dataclass(frozen=True, slots=True)
class Filters:
    """The grid's settings, named as in its address. A row is shown if one arm passes them all."""

    arm: tuple[str, ...] = ()
    text: str = ""
    within: str = "reply"
    field: str = ""
    test: str = "is"
    value: str = ""
    state: str = ""
    cause: str = ""
    score: str = ""
    disagree: str = ""
    show: str = ""
    sort: str = ""

    @classmethod
    def of(cls, request: web.Request) -> "Filters":
        query = request.query
        given = {key.name: query[key.name] for key in fields(cls)[1:] if query.get(key.name)}
        return cls(tuple(filter(None, query.getall("arm", ()))), **given)

    @property
    def need_index(self) -> bool:
        """Whether they drop or reorder rows, or name a field."""
        return self != Filters(self.arm, within=self.within, test=self.test)

    def described(self) -> list[tuple[str, list[str]]]:
        """Each active filter in words, with the names in the address that make it."""
        value = f'"{self.value}"' if self.value.strip() else "blank"
        every = [
            (self.text, f'{self.within} holds "{self.text}"', "text within"),
            (
                self.field or self.value,
                f"{self.field or 'any field'} {self.test} {value}",
                "field test value",
            ),
            (self.state, f"state is {self.state}", "state"),
            (self.cause, f"failed with: {self.cause}", "cause"),
            (self.score, f"score is {self.score}", "score"),
            (self.arm, f"arms: {', '.join(self.arm)}", "arm"),
            (self.disagree, f"arms disagree on {self.show or 'the answer'}", "disagree"),
        ]
        return [(words, names.split()) for is_active, words, names in every if is_active]

    def check(self, arms: Collection[str]) -> None:
        """Refuse whatever is not understood, since it would show wrong rows that look right."""
        for arm in self.arm:
            _require(arms, "arm", arm)
        choices = {"within": SEARCHED, "test": TESTS, "state": STATES, "score": SCORES}
        for name, known in {**choices, "sort": ORDERS, "disagree": ("1",)}.items():
            _require(known, name, getattr(self, name))
        if self.disagree and len(set(self.arm or arms)) < 2:
            raise InputError("One arm cannot disagree. Choose two or more.")

    def of_arms(self) -> str:
        """SQL for the cells of the chosen arms."""
        return f"arm IN ({', '.join(map(literal, self.arm))})" if self.arm else "true"

    def lines(self, con: Connection, index: Index, found: Path | None) -> str:
        """A query of the index for the matching rows, numbered in their order as `line`.

        `found` is what `search` gave, and `indexed` is each row's line in the index.
        """
        exact = {"state": self.state, "cause": self.cause}
        tests = [self.of_arms(), *(f"{k} = {literal(v)}" for k, v in exact.items() if v)]
        if self.score:
            if not index.is_scored:
                raise InputError("This run has no scores here. Remove the filter on them.")
            tests.append(SCORES[self.score])
        if self.field or self.value:
            tests.append(self._field_test(con, index))
        if found:
            tests.append(f"key IN (FROM read_parquet({file_literal(found)}))")
        _require(["text", *index.reply_fields], "show", self.show)
        if self.disagree:
            compared = {"": "coalesce(answer, meaning::VARCHAR)", "text": "meaning"}
            said = f"hash({compared.get(self.show) or _cell(self.show)})"
            among = self.of_arms() if self.arm else "NOT starts_with(variant, 'judge:')"
            tests.append(
                f"""line IN (SELECT line FROM cells WHERE meaning IS NOT NULL AND {among}
                GROUP BY line HAVING min({said}) <> max({said}))"""
            )
        return f"""SELECT row_number() OVER (ORDER BY rank NULLS LAST, indexed) AS line,
            indexed, id, generation
        FROM (
            SELECT line AS indexed, {ORDERS.get(self.sort, "0")} AS rank FROM cells
            WHERE {" AND ".join(f"({test})" for test in tests)} GROUP BY line
        ) JOIN lines ON lines.line = indexed"""

    def _field_test(self, con: Connection, index: Index) -> str:
        _require(index.fields, "field", self.field)
        if not self.field and self.test != "is":
            raise InputError(f'Choose the field that {self.test} "{self.value}".')
        names = [self.field] if self.field else index.fields
        tests = (field_test(con, name, _cell(name), self.test, self.value) for name in names)
        return " OR ".join(tests) or "false"


def search(store: Path, run: str, text: str, within: str, folder: Path) -> Path:
    """Write the keys of the requests that hold `text`, in any letter case, where a page shows it.

    That is the reply that settled a request, and the values of an input or prompt.
    """
    pattern = literal(f"(?i){escape_pattern(text)}")
    ours = f"run = {literal(run)}"

    def holds(column: str) -> str:
        return f"regexp_matches({column}, {pattern})"

    def any_holds(texts: str) -> str:
        return f"list_bool_or(list_transform({texts}, lambda one: {holds('one')}))"

    def strings(document: str, path: str) -> str:
        nodes = f"json_extract({document}, '{path}')"
        found = f"list_filter({nodes}, lambda one: json_type(one) = 'VARCHAR')"
        return f"list_transform({found}, lambda one: json_extract_string(one, '$'))"

    def in_reply(column: str) -> str:
        # JSON may spell a character with a backslash.
        escapes = f"contains({column}, '\\') AND json_valid({column})"
        unescaped = any_holds(strings(column, "$..*"))
        return f"({holds(column)} OR CASE WHEN {escapes} THEN {unescaped} END)"

    def settled_by(condition: str) -> str:
        return f"hash(attempt) IN (SELECT hash(attempt) FROM attempts WHERE {condition})"

    contents = ("$[*].content", "$[*].content[*]", "$[*].content[*].text")
    said = " || ".join(strings("messages", path) for path in contents)
    scans = {
        "reply": f"""SELECT key FROM verdicts WHERE {ours} AND ({in_reply("tool_calls")}
            OR {in_reply("text")} OR text IS NULL AND {settled_by(in_reply("text"))})""",
        "reasoning": f"SELECT key FROM verdicts WHERE {ours} AND {settled_by(holds('reasoning'))}",
        "prompt": f"""SELECT key FROM wanted WHERE {ours} AND hash(prompt_hash) IN (
            SELECT hash(prompt_hash) FROM prompts WHERE {any_holds(said)})""",
        "input": f"""SELECT key FROM wanted WHERE {ours} AND ({holds("id")}
            OR input_digest IS NULL AND {any_holds("json_extract_string(labels, '$.*')")}
            OR hash(input_digest) IN (SELECT hash(digest) FROM stored_inputs
                WHERE {any_holds("json_extract_string(input, '$.*')")}))""",
    }
    file = folder / "found.parquet"
    with open_store(store) as con:
        con.execute("SET preserve_insertion_order = false; SET threads = 2")
        transaction(con, lambda: con.execute(f"COPY ({scans[within]}) TO {literal(file)}"))
    return file


def _cell(field: str) -> str:
    side, _, key = field.partition(".")
    return f"{side}[{literal(key)}]"


def _require(choices: Collection[str], name: str, given: str) -> None:
    if given and given not in choices:
        known = f"Use one of: {', '.join(choices)}" if choices else "This run has none"
        raise InputError(f'In the address, {name} is "{given}". {known}.')
