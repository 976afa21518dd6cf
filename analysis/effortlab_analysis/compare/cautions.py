"""What could make a comparison's decision wrong. Nothing else is a caution."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from effortlab_analysis.compare import mistakes
from effortlab_analysis.compare.choice import Decision
from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.decision import FEWEST_GRADES, graded_rows, pending_rows
from effortlab_analysis.compare.estimates import difference
from effortlab_analysis.compare.wording import HOW_TO_READ_THEM, percent
from effortlab_analysis.report.cells import counted, listed, number
from effortlab_analysis.report.shared import run_cautions

FEWEST_CLUSTERS = 20
FEWEST_ROWS = 30
_MOST_CLASSES = 5
# Failed and unpriced answers have cautions of their own here.
_NO_TASKS = pd.DataFrame(columns=["key", "state", "unpriced"])


def cautions(
    comparison: Comparison, scores: pd.DataFrame, decision: Decision, confusion: pd.DataFrame | None
) -> Iterator[str]:
    if not comparison.settings.get("race"):
        yield from _about_the_rows(comparison)
    if comparison.is_scored:
        yield from _about_the_replies(scores, decision, len(comparison.counted), comparison)
    if confusion is not None and comparison.scorer.name == "exact":
        yield from _about_stray_answers(comparison, confusion)
    if decision.chosen is not None and len(scores) > 1:
        yield from _about_missed_classes(comparison, decision.chosen)
        yield from _about_weak_fields(comparison, decision.chosen)
    if comparison.scorer.name == "judge":
        yield from _about_the_judge(comparison)
    if comparison.is_scored and len(scores) > 1 and decision.obstacle != "price":
        yield from _about_prices(comparison, scores)
    record = comparison.record
    if not record.frozen:
        # Trying another arm on cached answers is the usual way to work, and promises nothing.
        record = replace(record, reused=record.reused[:0], amendments=record.amendments[:0])
    yield from run_cautions(record, _NO_TASKS)


def _about_the_rows(comparison: Comparison) -> Iterator[str]:
    used = np.flatnonzero(comparison.used.all(axis=1))
    if (waiting := pending_rows(comparison)).any():
        yield (
            f"This report is partial. It leaves out of every arm {waiting.sum():,} of "
            f"{comparison.labelled.sum():,} rows, whose answers are pending. The rest are a "
            "fair sample only if they were drawn with --sample."
        )
    if len(used) < FEWEST_ROWS:
        yield f"The intervals have been checked only from {FEWEST_ROWS} rows up."
    each = (comparison.clusters(used, arm) for arm in range(len(comparison.arms)))
    sizes = [clusters.max() + 1 for clusters in each if clusters is not None]
    if sizes and min(sizes) < FEWEST_CLUSTERS:
        why = "" if comparison.settings.get("cluster") else " of rows that share a prompt"
        yield f"With only {counted(min(sizes), 'cluster')}{why}, the intervals may be too narrow."


def _about_the_replies(
    scores: pd.DataFrame, decision: Decision, total: int, comparison: Comparison
) -> Iterator[str]:
    failures = [("invalid or rejected", scores["invalid"] + scores["rejected"], "")]
    is_told = comparison.settings.get("unreadable") == "wrong"
    # Otherwise the choice was made whether they are right or wrong, or the headline names them.
    if (
        is_told
        or len(scores) == 1
        or (decision.chosen is None and decision.obstacle != "unreadable")
    ):
        advice = "" if is_told else f" {HOW_TO_READ_THEM}"
        failures.append(("with no answer that the scorer could find", scores["unreadable"], advice))
    for words, count, advice in failures:
        if count.any():
            most = scores["arm"].iloc[int(count.argmax())]
            yield (
                f"{counted(count.sum(), 'reply', 'replies')} {words} count as wrong, of {total:,}. "
                f"The most, {count.max():,}, are from {most}.{advice}"
            )


def _about_stray_answers(comparison: Comparison, confusion: pd.DataFrame) -> Iterator[str]:
    stray = confusion.loc[confusion["answer"] == mistakes.OTHER].groupby("arm")["count"].sum()
    shares = stray / confusion.groupby("arm")["count"].sum()
    if shares.max() > 0.05:
        answers, labels = comparison.counted, comparison.targets[0].classes[1]
        own = answers.loc[answers["arm"] == comparison.names.index(str(shares.idxmax())), "answer"]
        yield (
            f"{percent(shares.max())} of the answers of {shares.idxmax()} are none of the labels, "
            f'such as "{own[~own.isin(labels)].mode()[0]}" where the labels are {listed(labels)}. '
            "They count as wrong. If they mean the same, change the labels or the scorer."
        )


def _about_missed_classes(comparison: Comparison, chosen: int) -> Iterator[str]:
    """Name each class that the chosen arm mostly misses, and another arm mostly finds."""
    names = comparison.names
    for field, own in (comparison.fields or {"": comparison}).items():
        classes, labels = own.targets[0].classes
        if own.scorer.name in ("judge", "math") or not 1 < len(labels) <= (classes >= 0).sum() / 2:
            continue
        scores = pd.DataFrame(np.where(comparison.used, own.grid("score"), np.nan))[classes >= 0]
        by_class = scores.groupby(classes[classes >= 0])
        found, rows = by_class.mean(), by_class.count()[chosen]
        missed = found[(found[chosen] < 0.5) & (found.max(axis=1) >= 0.5)]
        worst = ((missed.max(axis=1) - missed[chosen]) * rows).dropna().sort_values(kind="stable")
        parts = [
            f'"{labels[at]}" ({percent(own[chosen])} of {counted(rows[at], "row")}, against '
            f"{percent(np.nanmax(own))} for {names[np.nanargmax(own)]})"
            for at, own in zip(worst.index, missed.loc[worst.index].to_numpy(), strict=True)
        ][::-1]
        if parts:
            advice = " If that matters, choose by a metric such as macro_f1."
            yield (
                f"{names[chosen]} mostly misses{f', in {field},' * bool(field)} "
                f"{listed(parts, _MOST_CLASSES)}."
                + advice
                * (comparison.metric == "score" and not field)
            )


def _about_weak_fields(comparison: Comparison, chosen: int) -> Iterator[str]:
    """Name each field on which the chosen arm is clearly behind another, by over the margin."""
    names, margin = comparison.names, comparison.settings["margin"]
    for field, own in comparison.fields.items():
        scores, gaps = np.where(comparison.used, own.grid("score"), np.nan), []
        for arm in range(len(names)):
            ahead = scores[:, arm] - scores[:, chosen]
            if len(rows := np.flatnonzero(~np.isnan(ahead))) > 1:
                gap = difference(ahead[rows], margin, comparison.clusters(rows, arm, chosen))
                gaps += [(gap.mean, names[arm])] * (gap.low > 0 and gap.mean > margin)
        if gaps:
            gap_points, leader = number(100 * max(gaps)[0], 1), max(gaps)[1]
            yield f"On {field}, {names[chosen]} is {gap_points} points behind {leader}."


def _about_the_judge(comparison: Comparison) -> Iterator[str]:
    raced = comparison.settings["race"]
    if ungraded := comparison.answers["ungraded"].sum():
        fate = "Their rows are left out of every arm."
        if raced:
            fate = "The race allows for any grade that they might deserve."
        yield (
            f"The judge gave no usable grade to {counted(ungraded, 'answer')}. {fate} "
            "Running with --redo-invalid asks it again."
        )
    if comparison.lapsed_grades:
        yield (
            f"{counted(comparison.lapsed_grades, 'grade')} by people are not used, since the "
            "answers that were graded have been replaced. To grade the new ones, give each grade "
            "its answer's key, from the store's answers view."
        )
    if raced:
        yield "A race goes by the judge's grades, and does not correct for its errors."
    elif graded := graded_rows(comparison):
        yield (
            f"Scores and differences are corrected by people's grades of {graded:,} rows, which "
            "is right only if those rows were picked at random. Other tables use the judge's."
        )
    else:
        yield (
            "The scores are the judge's, errors included. To correct them, grade every arm on at "
            f"least {FEWEST_GRADES} random rows, and name that file in compare.judge.grades."
        )


def _about_prices(comparison: Comparison, scores: pd.DataFrame) -> Iterator[str]:
    unpriced = scores["usd_per_1000"].isna()
    if unpriced.any():
        models = listed(list(dict.fromkeys(scores.loc[unpriced, "model"])))
        rule = "score alone decides" if unpriced.all() else "it may be the cheapest"
        yield f"No price is known for {models}, so {rule}. Set its price, and analyse again."
    guessed = comparison.counted.groupby("arm")["uncounted"].mean()[~unpriced]
    if guessed.max() > 0.05:
        most = comparison.names[guessed.index[int(guessed.argmax())]]
        yield (
            f"{percent(guessed.max())} of the replies of {most} came "
            "without token counts, so its price is that of the rest."
        )
