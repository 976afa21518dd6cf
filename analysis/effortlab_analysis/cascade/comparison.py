"""What a cascade, or a vote of generations, would have scored and cost on a comparison's rows."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd

from effortlab_analysis.cascade import audit
from effortlab_analysis.cascade.learn import best_chains, prices_at
from effortlab_analysis.cascade.replies import LOGPROB, Step, log_odds
from effortlab_analysis.cascade.rule import UNUSABLE, Replies
from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.estimates import difference
from effortlab_analysis.report.document import Report, Section, Table
from effortlab_analysis.stats.means import Floats

AGREEMENT = 0.95
_FEWEST_ROWS = 200
_MOST_ROWS = 4000
_MOST_GENERATIONS = 9
_HEADINGS = {
    "method": "Way to answer",
    "score": "Score",
    "usd_per_1000": "Dollars for 1,000",
    "change": "Change in score",
    "ci_low..ci_high": "95% interval",
    "agreement": "Agreement",
}


def with_combinations(report: Report, con: duckdb.DuckDBPyConnection, found: Comparison) -> Report:
    """Add a section on combining arms to a comparison's report, if its rows can show anything."""
    rows = np.flatnonzero(found.used.all(axis=1))
    if not found.is_scored or found.settings.get("race") or len(rows) < _FEWEST_ROWS:
        return report
    # Purchases are hashes, so this is a random order that the input's does not affect.
    rows = rows[np.argsort(found.purchases[rows].min(axis=1), kind="stable")[:_MOST_ROWS]]
    steps, replies, scores = _replies(con, found, rows)
    prices = replies.usd.mean(axis=0)
    if np.isnan(prices).any() or not prices.any():
        return report
    reference = max(range(len(steps)), key=lambda s: (steps[s].generation == 1, prices[s]))
    rows_of_table = [(f"{steps[reference]} alone", *_alone(replies, scores, reference))]
    rows_of_table += _cascade(steps, replies, scores, reference) + _votes(steps, replies, scores)
    if len(rows_of_table) == 1:
        return report
    figures: list[tuple[object, ...]] = []
    for method, score, usd, answers in rows_of_table:
        change = difference(score - scores[:, reference], 0, found.clusters(rows))
        interval = (change.mean, change.low, change.high) if figures else (np.nan,) * 3
        agreement = np.mean(answers == replies.answers[:, reference])
        figures.append((method, score.mean(), 1000 * usd.mean(), *interval, agreement))
    columns = ["method", "score", "usd_per_1000", "change", "ci_low", "ci_high", "agreement"]
    note = (
        f"On {len(rows):,} rows, beside the dearest arm. The cascade aims at {AGREEMENT:.0%} "
        "agreement: each half of the rows is judged by a rule that the other half chose. A real "
        "one also pays for a pilot and an audit. The intervals are not corrected for one another."
    )
    table = Table(
        "combinations",
        "A cascade, or a vote",
        note,
        pd.DataFrame(figures, columns=columns),
        _HEADINGS,
        percent=["score", "change", "ci_low", "ci_high", "agreement"],
    )
    return replace(report, sections=[*report.sections, Section("Combining arms", [table])])


Outcome = tuple[str, Floats, Floats, np.ndarray]
"""A way to answer, with each row's score, price and answer."""


def _alone(replies: Replies, scores: Floats, step: int) -> tuple[Floats, Floats, np.ndarray]:
    return scores[:, step], replies.usd[:, step], replies.answers[:, step]


def _cascade(steps: list[Step], replies: Replies, scores: Floats, reference: int) -> list[Outcome]:
    prices = replies.usd.mean(axis=0)
    cheap = [s for s, step in enumerate(steps) if step.arm != steps[reference].arm]
    cheap = [s for s in cheap if prices[s] < 0.9 * prices[reference] and steps[s].generation < 4]
    if not cheap:
        return []
    rows = np.arange(len(scores))
    answerer, usd, chains = np.empty(len(rows), int), np.empty(len(rows)), []
    for half in (rows % 2 == 0, rows % 2 == 1):
        known, judged = replies.take(half), replies.take(~half)
        own = known.answers[:, reference], known.usd[:, reference]
        rule = best_chains(known.take(steps=cheap), *own, 1 - AGREEMENT, cheap)[0].rule
        points = audit.breaking_points(rule, known.take(steps=rule.steps), own[0])
        allowed = audit.disagreements_allowed(half.sum(), AGREEMENT)
        threshold, chain = audit.certified_threshold(points, allowed), judged.take(steps=rule.steps)
        answerer[~half] = np.array([*rule.steps, reference])[rule.answerers(chain, threshold)]
        doubts, _ = rule.doubts(chain)
        usd[~half] = prices_at(doubts, chain.usd, judged.usd[:, reference], threshold)
        chains.append(", then ".join(str(steps[step]) for step in rule.steps))
    name = f"A cascade from {' or '.join(dict.fromkeys(chains))}"
    return [(name, scores[rows, answerer], usd, replies.answers[rows, answerer])]


def _votes(steps: list[Step], replies: Replies, scores: Floats) -> list[Outcome]:
    """Each arm's commonest answer among three or more generations. A tie goes to the earliest."""
    outcomes, rows = [], np.arange(len(scores))
    for arm in dict.fromkeys(step.arm for step in steps):
        own = np.array([at for at, step in enumerate(steps) if step.arm == arm])
        if len(own) >= 3:
            answers = replies.answers[:, own]
            votes = (answers[:, :, None] == answers[:, None, :]).sum(axis=2) * (answers != UNUSABLE)
            winner, usd = own[votes.argmax(axis=1)], replies.usd[:, own].sum(axis=1)
            name = f"A vote of {len(own)} generations of {arm}"
            outcomes.append((name, scores[rows, winner], usd, replies.answers[rows, winner]))
    return outcomes


def _replies(
    con: duckdb.DuckDBPyConnection, found: Comparison, rows: np.ndarray
) -> tuple[list[Step], Replies, Floats]:
    """These rows' steps, replies and scores."""
    answers = found.answers
    answers = answers[answers["row"].isin(rows) & (answers["generation"] <= _MOST_GENERATIONS)]
    place = pd.Index(rows).get_indexer(pd.Index(answers["row"]))
    answers = answers.iloc[np.lexsort((answers["generation"], answers["arm"], place))]
    first = answers[: len(answers) // len(rows)]
    pairs = zip(first["arm"], first["generation"], strict=True)
    steps = [Step(arm=found.names[arm], generation=generation) for arm, generation in pairs]
    said = pd.DataFrame(
        {"purchase": answers["purchase"], "said": answers["answer"].astype("string")}
    )
    con.register("said", said.drop_duplicates("purchase"))
    logprobs = con.execute(
        f"""SELECT purchase, arg_max({LOGPROB}, received_at) AS logprob FROM attempts
        JOIN said ON hash(key) = purchase WHERE logprobs IS NOT NULL GROUP BY ALL"""
    ).df()
    con.unregister("said")

    def grid(values: object) -> Floats:
        return np.array(values, float).reshape(len(rows), -1)

    odds = log_odds(grid(answers["purchase"].map(logprobs.set_index("purchase")["logprob"])))
    usd = grid(answers["price_usd"])
    replies = Replies(
        pd.factorize(answers["answer"], sort=True)[0].reshape(usd.shape),
        np.stack([odds, np.full(usd.shape, np.nan)], axis=-1),
        usd,
        usd,
        grid(answers["purchase"] % 2**32) / 2**32,
    )
    return steps, replies, np.nan_to_num(grid(answers["score"]))
