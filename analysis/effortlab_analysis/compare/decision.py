"""The decision of a comparison, whether it raced or asked every arm every row."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from effortlab_analysis.compare.choice import Choice, Decision, Gate, choose, is_unpriced_beside
from effortlab_analysis.compare.data import Comparison, mean_of_known
from effortlab_analysis.compare.estimates import Codes, difference
from effortlab_analysis.compare.measures import ClassMetric, MeanScore, Measure
from effortlab_analysis.compare.race import ALPHA, anytime_interval
from effortlab_analysis.compare.targets import Target
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import listed
from effortlab_analysis.stats.means import Floats

FEWEST_GRADES = 30
"""With fewer, correcting a judge would add more error than it takes away."""


def choice_of(comparison: Comparison) -> Choice:
    """Test the arms on the rows that they all finished."""
    rows = np.flatnonzero(comparison.used[:, 0])
    prices = comparison.grid("price_usd")[rows].mean(axis=0)
    margin = comparison.settings["margin"]
    choice = choose(_measure(comparison, rows), prices, margin, comparison.tie_order)
    if not pending_rows(comparison).any():
        return choice
    # Slow answers are often the hard rows, so no gate is passed or failed without them.
    unknown: Gate = "undecided"
    return replace(choice, decision=replace(choice.decision, gates=(unknown,) * len(prices)))


def race_decision(comparison: Comparison) -> Decision:
    """Take a race's winner, unless it is no better than a constant answer or lacks a price."""
    race, (low, high), margin = (
        comparison.race,
        comparison.race_bounds,
        comparison.settings["margin"],
    )
    bought, winner = race.history[-1].rows, race.winner
    leader = race.status.index("racing") if winner is None else winner
    gates: list[Gate] = []
    for arm, rows in enumerate(bought):
        at_best = (high[:, arm] - low[:, leader])[: min(rows, bought[leader])]
        fails = (
            arm != leader and anytime_interval(at_best, len(low), len(bought), margin)[1] < -margin
        )
        gates.append("fail" if fails else "undecided")
    if winner is None:
        return Decision(None, tuple(gates), "unreadable" if race.is_blocked else None, leader)
    drawn = comparison.drawn[: bought[winner]]
    gain = comparison.race_scores[: len(drawn), winner] - constant_scores(comparison, drawn)
    if not difference(gain, 0).p_no_worse < ALPHA:
        return Decision(None, tuple(gates), "constant", winner)
    gates[winner] = "pass"
    prices = mean_of_known(np.where(comparison.used, comparison.grid("price_usd"), np.nan), 0)
    standing = [arm for arm, status in enumerate(race.status) if status != "dropped"]
    if is_unpriced_beside(winner, standing, prices):
        return Decision(None, tuple(gates), "price", winner)
    return Decision(winner, tuple(gates))


def pending_rows(comparison: Comparison) -> NDArray[np.bool_]:
    return np.asarray(comparison.labelled & ~comparison.settled.all(axis=1))


def constant_scores(comparison: Comparison, rows: Codes) -> Floats:
    """Score an arm that always gives the commonest truth of these rows."""
    return mean_of_known(np.array([one.constant_scores(rows) for one in comparison.targets]), 0)


def graded_rows(comparison: Comparison) -> int:
    """Count the rows whose grades by people correct the judge."""
    grades = _grades(comparison, np.flatnonzero(comparison.used[:, 0]))
    return 0 if grades is None else int((~np.isnan(grades[:, 0])).sum())


def class_of_metric(metric: str, target: Target) -> int | None:
    """Find the class that a metric such as `f1:fraud` is about."""
    if not (label := metric.partition(":")[2]):
        return None
    [found] = target.classes_of([target.scorer.read_truth(label) or ""])
    if found < 0:
        raise AnalysisError(
            f'compare.metric is about "{label}", which is the truth of no row. The labels are '
            f"{listed(target.classes[1], 12)}."
        )
    return int(found)


def _measure(comparison: Comparison, rows: Codes) -> Measure:
    clusters, answers = partial(comparison.clusters, rows), comparison.answers
    if comparison.metric == "score":
        scores, doubts = (np.asfortranarray(comparison.grid(c)[rows]) for c in ("score", "doubt"))
        constant = constant_scores(comparison, rows)
        return MeanScore(scores, clusters, _grades(comparison, rows), doubts, constant)
    [target], (codes, texts) = comparison.targets, comparison.said
    shape = len(comparison.arms), len(comparison.rows), answers["generation"].max()
    said, unreadable = np.full(shape, -1, np.int32), np.zeros(shape, bool)
    place = answers["arm"], answers["row"], answers["generation"] - 1
    said[place] = np.append(target.classes_of(texts.tolist()), -1)[codes]
    unreadable[place] = answers["doubt"] > 0
    kind, only = comparison.metric.partition(":")[0], class_of_metric(comparison.metric, target)
    truths = target.classes[0][rows]
    return ClassMetric(kind, truths, said[:, rows], only, clusters, unreadable[:, rows])


def _grades(comparison: Comparison, rows: Codes) -> Floats | None:
    """Lay out people's grades, on the rows where they graded every answer of every arm."""
    if comparison.grades.empty:
        return None
    cells = comparison.grades.groupby(["row", "arm"])["grade"].agg(["mean", "size"]).reset_index()
    cells = cells[cells["size"] == comparison.answers["generation"].max()]
    grades = np.full(comparison.used.shape, np.nan)
    grades[cells["row"], cells["arm"]] = cells["mean"]
    grades = grades[rows]
    whole = ~np.isnan(grades).any(axis=1)
    return np.where(whole[:, None], grades, np.nan) if whole.sum() >= FEWEST_GRADES else None
