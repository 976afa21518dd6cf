"""What is read, priced and counted before any statistic, each rule on generated comparisons."""

from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.compare.stores import Arm, by_arm, generated, loaded, reported, right_on

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
seeded = pytest.mark.parametrize("seed", SEEDS)

THINKING = [
    "<think>\n{wrong}\n</think>\n\n{right}",
    "{wrong}? No.\n</think>{right}",
    "<THINKING>{wrong}</THINKING> {right} <thinking>or {wrong}",
    "{right}\n<reasoning>not {wrong}</reasoning>",
    "[THINK]{wrong}[/THINK]{right}",
    "<seed:think>{wrong}</seed:think>{right}",
    "<|channel|>analysis<|message|>{wrong}<|end|><|channel|>final<|message|>{right}",
]


@pytest.mark.parametrize(
    ("settings", "spell"),
    [
        ({"scorer": "contains"}, str),
        pytest.param({"scorer": "exact"}, str, marks=pytest.mark.slow),
        ({"answer": "a"}, '{{"a": "{}"}}'.format),
    ],
)
def test_thinking_is_never_scored(settings, spell):
    truths, arms = generated(0)
    forms = np.random.default_rng(0).choice(THINKING, len(truths))
    said = arms["small"].replies
    thought = [
        form.format(right=spell(own), wrong=spell("xy"[own == "x"]))
        for form, own in zip(forms, said, strict=True)
    ]
    arms = {"plain": Arm(list(map(spell, said))), "thinks": Arm(thought)}
    scores = loaded(truths, arms, **settings).grid("score")
    assert list(scores[:, 1]) == list(scores[:, 0]) == list(np.equal(said, truths))


@seeded
def test_a_choice_stands_whatever_the_unreadable_replies_meant_or_is_not_made(seed):
    rng = np.random.default_rng(seed)
    truths = list(rng.choice(["x", "y"], 300))
    dear = Arm(right_on(truths, np.arange(300) >= 15), 9)
    for unreadable, chosen in (
        (rng.integers(1, 4), "cheap/default"),
        (rng.integers(60, 300), None),
    ):
        hidden = rng.permutation(300) < unreadable
        replies = [f"It is {t}, I think" if h else t for t, h in zip(truths, hidden, strict=True)]
        report = reported(truths, {"cheap": Arm(replies), "dear": dear})
        assert report.chosen == chosen
        assert by_arm(report, "unreadable") == {"cheap": unreadable, "dear": 0}
        assert list(report.tables["row_scores"]["read:cheap/default"].isna()) == list(hidden)
    assert "could not be read" in report.headline
    assert by_arm(report, "gate") == {"cheap": "undecided", "dear": "undecided"}
    told = reported(truths, {"cheap": Arm(replies), "dear": dear}, unreadable="wrong")
    assert (told.chosen, by_arm(told, "gate")["cheap"]) == ("dear/default", "fail")


def test_a_race_stops_early_with_no_winner_when_an_arm_cannot_be_read():
    truths = ["x", "y"] * 300
    arms = {"prose": Arm([f"It is {t}" for t in truths]), "bare": Arm(truths, 9)}
    report = reported(truths, arms, race=True)
    assert (report.chosen, by_arm(report, "rows")) == (None, {"prose": 100, "bare": 100})
    assert "could not be read" in report.headline


@seeded
def test_a_price_does_not_depend_on_caches_delivery_or_a_few_missing_counts(seed):
    truths, arms = generated(seed)
    rng, rows = np.random.default_rng(seed), len(truths)
    saved, uncounted = rng.uniform(0, 900e-6, rows), np.where(np.arange(rows) % 50, 1, np.nan)
    arms["large"].attempts = {"cost_usd": 1080e-6 - saved, "cache_saved_usd": saved}
    arms["medium"].attempts = {"cost_usd": 180e-6, "batch": "b"}
    arms["small"].attempts = {"input_tokens": 100 * uncounted, "cost_usd": 120e-6 * uncounted}
    # Without rates on record, as in an older store, the discounts are taken back off the bill.
    for given in (arms, {name: replace(arm, rate=None) for name, arm in arms.items()}):
        report = reported(truths, given)
        prices = {"small": 0.12, "medium": 0.36, "large": 1.08}
        assert by_arm(report, "usd_per_1000") == pytest.approx(prices)
    assert by_arm(report, "billed_per_1000")["medium"] == pytest.approx(0.18)
    assert any("$0.18 for medium/default (by Batch)" in text for text in report.answer)


@seeded
@pytest.mark.parametrize("race", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_arm_with_no_price_is_not_passed_over_for_one_that_is_barely_ahead(seed, race):
    truths, ahead = ["x", "y"] * 150, 1 + seed
    local = Arm(right_on(truths, np.arange(300) >= 30 + ahead), None)
    arms = {"paid": Arm(right_on(truths, np.arange(300) >= 30), 50), "local": local}
    report = reported(truths, arms, race=race)
    assert report.chosen is None
    assert report.headline == "local/default is within 5 points of the best, but has no price"


def verdict(report, names=None):
    chosen = report.chosen and report.chosen.removesuffix("/default")
    scores = report.arm_scores.replace({"model": names or {}}).set_index("model")
    figures = scores.loc[["small", "medium", "large"], ["score", "ci_low", "usd_per_1000"]]
    return (names or {}).get(chosen, chosen), figures.round(12).to_dict()


@seeded
@pytest.mark.parametrize("metric", ["score", pytest.param("macro_f1", marks=pytest.mark.slow)])
def test_the_verdict_ignores_copies_order_names_and_an_irrelevant_arm(seed, metric):
    truths, arms = generated(seed)
    rng, settings = np.random.default_rng(seed), {"margin": 0.15, "metric": metric}
    first = reported(truths, arms, **settings)
    assert first.chosen
    questions = rng.permutation(np.repeat(range(len(truths)), rng.integers(1, 6, len(truths))))
    names = dict(zip("abc", rng.permutation(list(arms)), strict=True))
    others = {"junk": Arm(list(rng.choice(["x", "y"], len(truths))), 0.1)}
    others |= {new: arms[old] for new, old in names.items()}
    assert verdict(reported(truths, others, questions, **settings), names) == verdict(first)


@pytest.mark.slow
def test_an_exact_tie_is_not_settled_by_name_or_order():
    truths = ["x", "y"] * 150
    a, b = (Arm(right_on(truths, np.arange(300) != n)) for n in (0, 1))
    winners = [reported(truths, arms).chosen for arms in ({"p": a, "q": b}, {"p": b, "q": a})]
    assert sorted(winners) == ["p/default", "q/default"]


def test_rows_that_share_an_answer_but_not_a_truth_are_one_cluster():
    truths, arms = generated(0, rows=40)
    comparison = loaded(truths, arms, [*range(40), *range(40)])
    [target] = comparison.targets
    target = replace(target, codes=np.r_[target.codes[:40], 1 - target.codes[:40]])
    comparison = replace(comparison, targets=[target])
    assert not comparison.copies.any()
    assert list(comparison.clusters(np.arange(80), 0)) == [*range(40), *range(40)]


@seeded
@pytest.mark.parametrize("race", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_no_arm_is_chosen_unless_it_beats_the_commonest_label(seed, race):
    rng = np.random.default_rng(seed)
    truths = list(rng.choice(["x", "y"], 300, p=[0.9, 0.1]))
    guess = ["x" if keep else "z" for keep in rng.random(300) < 0.99]
    report = reported(truths, {"cheap": Arm(guess), "dear": Arm(["x"] * 300, 5)}, race=race)
    assert report.chosen is None
    assert 'shown to beat always answering "x"' in report.headline
    assert "pass" not in by_arm(report, "gate").values()


@seeded
def test_the_first_screen_names_a_class_that_the_chosen_arm_misses(seed):
    rng = np.random.default_rng(seed)
    truths = list(rng.permutation(["fraud"] * 8 + ["x", "y"] * 296))
    arms = {"small": Arm([t.replace("fraud", "x") for t in truths]), "large": Arm(truths, 20)}
    report = reported(truths, arms)
    assert report.chosen == "small/default"
    assert report.cautions[0].startswith('small/default mostly misses "fraud" (0.0% of 8 rows')
    assert reported(truths, arms, metric="f1:Fraud").chosen == "large/default"


def test_fields_are_scored_each_by_its_own_truth_and_scorer():
    truths = ["x", "y"] * 100
    columns = [{"total": n if n < 100 else None} for n in range(200)]
    fields = {"team": {"truth": "truth", "scorer": "exact"}}
    fields["sum.due"] = {"truth": "total", "scorer": "number", "tolerance": 0.5}

    def replies(off):
        return [f'{{"team": "{t}", "sum": {{"due": {n + off(n)}}}}}' for n, t in enumerate(truths)]

    arms = {"rough": Arm(replies(lambda n: 9 * (n < 20))), "close": Arm(replies(lambda n: 0.25), 5)}
    report = reported(truths, arms, columns=columns, truth=None, fields=fields, margin=0.15)
    assert by_arm(report, "score") == {"rough": 0.95, "close": 1}
    each = report.tables["field_scores"]
    assert (list(each["score"]), list(each["rows"])) == ([1, 1, 0.8, 1], [200, 200, 100, 100])
    assert report.tables["row_scores"]["read:rough/default"][0] == "x | 9"
    assert report.cautions == ["On sum.due, rough/default is 20.0 points behind close/default."]
