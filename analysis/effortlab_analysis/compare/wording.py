"""The first screen of a comparison: the decision in plain words, and what to beware of."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from effortlab_analysis.compare import mistakes
from effortlab_analysis.compare.choice import Choice
from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.tables import FEWEST_GRADES, graded_rows
from effortlab_analysis.report.cells import counted, dollars, listed, number
from effortlab_analysis.report.contrasts import relative_price

FEWEST_CLUSTERS = 20
FEWEST_ROWS = 30

Answer = tuple[str, list[str]]
"""A headline and its paragraphs."""


def decision(scores: pd.DataFrame, choice: Choice, cluster: str | None) -> Answer:
    """Say which arm to pay for, or why the rows cannot tell."""
    names, margin = list(scores["arm"]), _margin(choice.margin)
    best, chosen = choice.best, choice.chosen
    rows = counted(choice.rows, "row")
    if len(names) == 1:
        return f"{names[0]} scores {_percent(scores['score'].item())}", [
            f"{_described(scores.iloc[0])} on {rows}. To compare, add a model, effort or template."
        ]
    more = _rows_needed(choice, cluster)
    if chosen is None:
        contenders = listed([names[arm] for arm in choice.undecided])
        return f"These {rows} cannot tell which arm to pay for", [
            f"No arm is shown to be within {margin} of the best. Still in question: {contenders}. "
            f"{more} A wider margin needs fewer.",
            f"{_described(scores.iloc[best])}, the highest here.",
        ]
    prices = scores["usd_per_1000"]
    answer = [
        f"{_described(scores.iloc[chosen])}. With 95% confidence, no other arm is more than "
        f"{margin} better on rows like these {choice.rows:,}."
    ]
    if chosen == best:
        headline = f"Use {names[chosen]}: it scores highest"
        other = max(set(range(len(names))) - {chosen}, key=lambda arm: choice.levels[arm].mean)
        role = "The next best"
    else:
        price = relative_price(prices[chosen], prices[best])
        headline = f"Use {names[chosen]}: it is within {margin} of the best"
        headline += f", {price}" if price else ""
        other, role = best, "The highest here"
    gap = choice.gap(other, chosen)
    price = relative_price(prices[other], prices[chosen])
    answer.append(
        f"{role} is {names[other]}, {number(100 * abs(gap.mean), 1)} points "
        f"{'ahead' if gap.mean > 0 else 'behind'} (95% interval of the difference: "
        f"{number(100 * gap.low, 1, signed=True)} to {number(100 * gap.high, 1, signed=True)})"
        f"{f', {price}' if price else ''}."
    )
    if choice.undecided:
        cheaper = listed([names[arm] for arm in choice.undecided])
        answer.append(f"These rows cannot tell whether {cheaper} would do as well for less. {more}")
    elif (prices < prices[chosen]).any():
        answer.append("Every cheaper arm is shown to be worse than the best.")
    return headline, answer


def race_outcome(comparison: Comparison, scores: pd.DataFrame) -> Answer:
    """Say which arm won the race, and what the race saved."""
    race, total = comparison.race, len(comparison.drawn)
    margin = _margin(comparison.settings["margin"])
    share = scores["rows"].sum() / (total * len(scores))
    bought = (
        f"The race used {_percent(share)} of the answers that a full run needs "
        f"({counted(len(scores), 'arm')} on {counted(total, 'row')})"
    )
    if race.winner is None:
        standing = listed(list(scores.loc[scores["fate"] != "dropped", "arm"]))
        return "The race is not settled yet", [
            f"Still standing: {standing}. Run the manifest again to go on; if budget_usd stopped "
            "it, raise that first.",
            f"{bought}.",
        ]
    winner, spent = scores.iloc[race.winner], scores["cost_usd"].sum(skipna=False)
    if spent > 0:
        whole = (scores["cost_usd"] * total / scores["rows"]).sum()
        bought += f", for {dollars(spent)} in place of about {dollars(whole)}"
    headline = f"Use {winner['arm']}: it is within {margin} of the best"
    dearest = scores.loc[scores["fate"] != "dropped", "usd_per_1000"].max()
    if dearest > winner["usd_per_1000"]:
        dear = scores.loc[scores["usd_per_1000"] == dearest, "arm"].iloc[0]
        if price := relative_price(winner["usd_per_1000"], dearest):
            headline += f", {price} {'as' if 'same' in price else 'of'} {dear}"
    return headline, [
        f"{_described(winner)} on the {winner['rows']:,} rows that it answered. With 95% "
        f"confidence, asking every arm all {total:,} rows would find none more than {margin} "
        "better, and the best would cost no less. That promise is about this table.",
        f"{bought}. To rank the other arms, set race = false; what was bought is reused.",
    ]


def without_truth(scores: pd.DataFrame, agreement: pd.Series) -> Answer:
    """Say how far the arms agree, and which is cheapest and fastest."""
    low, high = _percent(agreement.min()), _percent(agreement.max())
    facts = []
    if scores["usd_per_1000"].notna().all():
        cheapest = scores.iloc[scores["usd_per_1000"].argmin()]
        facts.append(
            f"The cheapest is {cheapest['arm']}, at {dollars(cheapest['usd_per_1000'])} for 1,000."
        )
    if scores["median_seconds"].notna().all():
        fastest = scores.iloc[scores["median_seconds"].argmin()]
        facts.append(
            f"The fastest is {fastest['arm']}, at a median of "
            f"{number(fastest['median_seconds'], 2)} seconds."
        )
    advice = "With no truth, no arm can be called right. Name a column as truth under [compare]."
    headline = f"The arms agree on {low if low == high else f'{low} to {high}'} of the rows"
    return headline, [" ".join([*facts, advice])]


def cautions(
    comparison: Comparison, scores: pd.DataFrame, confusion: pd.DataFrame | None
) -> Iterator[str]:
    """List what could make the decision wrong."""
    settings, used = comparison.settings, comparison.used.all(axis=1)
    answers = comparison.counted
    if not settings.get("race"):
        waiting = comparison.labelled & ~comparison.settled.all(axis=1)
        if waiting.any():
            yield (
                f"This report is partial. It leaves out of every arm {waiting.sum():,} of "
                f"{comparison.labelled.sum():,} rows, whose answers are pending. The rest are a "
                "fair sample only if they were drawn with --sample."
            )
        if used.sum() < FEWEST_ROWS:
            yield f"The intervals have been checked only from {FEWEST_ROWS} rows up."
        clusters = comparison.clusters(np.flatnonzero(used))
        if clusters is not None and (few := len(np.unique(clusters))) < FEWEST_CLUSTERS:
            yield f"With only {counted(few, 'cluster')}, the intervals may be too narrow."
    if comparison.is_scored:
        for words, count in (
            ("invalid or rejected", scores["invalid"] + scores["rejected"]),
            ("with no answer that the scorer could find", scores["unreadable"]),
        ):
            if count.any():
                most = scores["arm"].iloc[int(count.argmax())]
                yield (
                    f"{counted(count.sum(), 'reply', 'replies')} {words} count as wrong, of "
                    f"{len(answers):,}. The most, {count.max():,}, are from {most}."
                )
    if confusion is not None:
        stray = confusion.loc[confusion["answer"] == mistakes.OTHER].groupby("arm")["count"].sum()
        shares = stray / confusion.groupby("arm")["count"].sum()
        if shares.max() > 0.05:
            own = answers[answers["arm"] == comparison.names.index(str(shares.idxmax()))]
            labels = set(comparison.rows["truth"].dropna())
            example = own.loc[~own["answer"].isin(labels), "answer"].mode()[0]
            yield (
                f"{_percent(shares.max())} of the answers of {shares.idxmax()} are none of the "
                f'labels, such as "{example}" where the labels are {listed(sorted(labels))}. They '
                "count as wrong. If they mean the same, change the labels or the scorer."
            )
    if comparison.scorer.name == "judge":
        yield from _about_the_judge(comparison)
    if comparison.is_scored and len(scores) > 1 and scores["usd_per_1000"].isna().any():
        unpriced = listed(list(dict.fromkeys(scores.loc[scores["usd_per_1000"].isna(), "model"])))
        yield f"No price is known for {unpriced}, so score alone decides. Set its price."


def _about_the_judge(comparison: Comparison) -> Iterator[str]:
    raced = comparison.settings["race"]
    if ungraded := comparison.answers["ungraded"].sum():
        fate = "They count as wrong." if raced else "Their rows are left out of every arm."
        yield f"The judge gave no usable grade to {counted(ungraded, 'answer')}. {fate}"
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


def _rows_needed(choice: Choice, cluster: str | None) -> str:
    needed = max(map(choice.rows_to_settle, choice.undecided), default=math.nan)
    if not math.isfinite(needed):
        return "More rows, in more clusters, would." if cluster else "More rows would."
    # A sample that falls just short by chance still needs clearly more.
    rounded = int(float(f"{max(needed, 1.5 * choice.rows):.2g}"))
    alike = ", in clusters of the same size," if cluster else ""
    return f"About {rounded:,} rows in all{alike} would settle it, if the gaps are as they look."


def _described(arm: pd.Series) -> str:
    text = f"{arm['arm']} scores {_percent(arm['score'])}"
    if pd.notna(arm["ci_low"]):
        text += f" (95% interval {number(100 * arm['ci_low'], 1)} to {_percent(arm['ci_high'])})"
    if pd.notna(arm["usd_per_1000"]):
        text += f" at {dollars(arm['usd_per_1000'])} for 1,000 answers"
    return text


def _percent(share: float) -> str:
    return f"{number(100 * share, 1)}%"


def _margin(margin: float) -> str:
    return "one point" if margin == 0.01 else f"{100 * margin:g} points"
