"""The first screen of a comparison: the decision in plain words."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from effortlab_analysis.compare.choice import Choice, Decision
from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.decision import constant_scores
from effortlab_analysis.compare.measures import METRIC_NAMES
from effortlab_analysis.report.cells import counted, dollars, listed, number
from effortlab_analysis.report.contrasts import relative_price
from effortlab_analysis.report.provenance import provenance

HOW_TO_READ_THEM = (
    'Their rows have an empty "read:" cell in row_scores.csv. Say where the answer is with '
    'compare.extract, change the scorer, or set compare.unreadable = "wrong" if they are wrong.'
)

Answer = tuple[str, list[str]]
"""A headline and its paragraphs."""


def full_run(comparison: Comparison, scores: pd.DataFrame, choice: Choice) -> Answer:
    """Say which arm to pay for, or why the rows cannot tell."""
    names, margin = list(scores["arm"]), _margin(choice.margin)
    best, chosen, rows = choice.best, choice.chosen, counted(choice.rows, "row")
    cluster = comparison.settings.get("cluster")
    if len(names) == 1:
        answer = [f"{_described(comparison, scores, 0)} on {rows}."]
        if choice.no_gain:
            answer[0] += f" That is not shown to beat {_constant(comparison, 0)}."
        answer[0] += " To compare, add a model, effort or template."
        return (
            f"{names[0]} scores {percent(scores['score'].item())}{_on_metric(comparison)}",
            answer,
        )
    if choice.decision.obstacle:
        return _withheld(comparison, scores, choice.decision)
    more = _rows_needed(choice, cluster)
    if chosen is None:
        contenders = listed([names[arm] for arm in choice.undecided or [best]])
        return f"These {rows} cannot tell which arm to pay for", [
            f"No arm{' that beats a constant answer' * bool(choice.no_gain)} is shown to be within "
            f"{margin} of the best. Still in question: {contenders}. "
            f"{more} A wider margin needs fewer.",
            f"{_described(comparison, scores, best)}, the highest here.",
        ]
    prices = scores["usd_per_1000"]
    answer = [
        f"{_described(comparison, scores, chosen)}. With 95% confidence, no other arm is more than "
        f"{margin} better on rows like these {choice.rows:,}."
    ]
    if chosen == best:
        headline = f"Use {names[chosen]}: it scores highest{_on_metric(comparison)}"
        other, role = choice.second, "The next best"
    else:
        price = relative_price(prices[chosen], prices[best])
        headline = f"Use {names[chosen]}: it is within {margin} of the best{_on_metric(comparison)}"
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
    elif any(prices[arm] < prices[chosen] for arm in choice.no_gain):
        answer.append(
            "Every cheaper arm is shown to be worse than the best, or does not beat "
            f"{_constant(comparison, chosen)}."
        )
    elif (prices < prices[chosen]).any():
        answer.append("Every cheaper arm is shown to be worse than the best.")
    return headline, answer


def race_outcome(comparison: Comparison, scores: pd.DataFrame, decision: Decision) -> Answer:
    """Say which arm won the race, and what the race saved."""
    total, margin = len(comparison.drawn), _margin(comparison.settings["margin"])
    share = scores["rows"].sum() / (total * len(scores))
    bought = (
        f"The race used {percent(share)} of the answers that a full run needs "
        f"({counted(len(scores), 'arm')} on {counted(total, 'row')})"
    )
    if decision.obstacle:
        headline, answer = _withheld(comparison, scores, decision)
        return headline, [*answer, f"{bought}."]
    if decision.chosen is None:
        standing = listed(list(scores.loc[scores["fate"] != "dropped", "arm"]))
        return "The race is not settled yet", [
            f"Still standing: {standing}. Run the manifest again to go on; if budget_usd stopped "
            "it, raise that first.",
            f"{bought}.",
        ]
    winner, spent = scores.iloc[decision.chosen], scores["cost_usd"].sum(skipna=False)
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
        f"{_described(comparison, scores, decision.chosen)} on the {winner['rows']:,} rows that it "
        f"answered. With 95% confidence, asking every arm all {total:,} rows would find none more "
        f"than {margin} better, and the best would cost no less. That promise is about this table.",
        f"{bought}. To rank the other arms, set race = false; what was bought is reused.",
    ]


def background(comparison: Comparison, scores: pd.DataFrame) -> Iterator[str]:
    """Say where the bill differs from the prices, which rows are copies, and who answered when."""
    ratio = scores["billed_per_1000"] / scores["usd_per_1000"]
    differs = scores[(ratio - 1).abs() > 0.02]
    if len(differs):
        bills = [
            f"{dollars(arm['billed_per_1000'])} for {arm['arm']}"
            + " (by Batch)" * (arm["delivery"] != "live")
            for arm in differs.to_dict("records")
        ]
        yield (
            "Each price is for the arm by itself, at list rates and without the provider's prompt "
            f"cache. What was billed for 1,000 answers differs: {listed(bills, 4)}."
        )
    if repeats := comparison.copies.sum():
        yield (
            f"Each purchase counts once, so this leaves out {counted(repeats, 'row')} with the "
            "same prompt and truth as another."
        )
    if comparison.record.bought:
        yield provenance(comparison.record)


def measure_name(comparison: Comparison) -> str:
    kind, _, label = comparison.metric.partition(":")
    return METRIC_NAMES.get(kind, kind) + f' for "{label}"' * bool(label)


def _withheld(comparison: Comparison, scores: pd.DataFrame, decision: Decision) -> Answer:
    """Say what stands in the way of a choice, and how to remove it."""
    arm, margin = decision.candidate or 0, _margin(comparison.settings["margin"])
    name, described = scores["arm"][arm], _described(comparison, scores, arm)
    if decision.obstacle == "constant":
        who = f"The race's winner, {name}, is not" if "fate" in scores else "No arm is"
        return f"{who} shown to beat {_constant(comparison, arm)}", [
            f"{described}. See in row_scores.csv whether the scorer reads the answers as you "
            "meant. If one class is rare, choose by a metric such as macro_f1."
        ]
    if decision.obstacle == "price":
        rivals = scores[scores["gate"] == "pass"].dropna(subset="usd_per_1000")
        answer = [f"{described}. No price is known for it, so it may or may not be the cheapest."]
        for other in rivals.nsmallest(1, "usd_per_1000").index:
            answer.append(f"{_described(comparison, scores, other)}, and would do as well.")
        answer.append(
            f"Give {scores['model'][arm]} a price, which may be 0 for your own server, and analyse "
            "again. That buys nothing. A price other than 0 needs replies with token counts."
        )
        return f"{name} is within {margin} of the best, but has no price", answer
    by_arm = comparison.counted.groupby("arm")
    ungraded = by_arm["ungraded"].sum() * ("fate" in scores)
    is_judge = ungraded.sum() > scores["unreadable"].sum()
    counts = (ungraded if is_judge else scores["unreadable"]).sort_values(ascending=False)
    each = [
        f"{count:,} of {by_arm.size()[at]:,} from {scores['arm'][at]}"
        for at, count in zip(counts.index, counts, strict=True)
        if count
    ]
    if is_judge:
        return "No arm is chosen, because the judge failed on too many answers", [
            f"It gave no grade to {listed(each, 4)}, and the choice depends on those grades. Raise "
            "its max_output_tokens if it was cut short, and run again with --redo-invalid."
        ]
    commonest = comparison.counted["excerpt"].mode()[:1]
    example = "".join(f' One ends "{" ".join(text.split())}".' for text in commonest)
    return "No arm is chosen, because replies that could not be read might change the choice", [
        f"The scorer found no clear answer in {listed(each, 4)}.{example} "
        f"{HOW_TO_READ_THEM} Then "
        f"{'run again' if 'fate' in scores else 'analyse again, which buys nothing'}.",
        f"With them counted as wrong, {described}.",
    ]


def _constant(comparison: Comparison, arm: int) -> str:
    """Describe the arm that always gives the commonest label, as in `always answering "no"`."""
    rows, target = np.flatnonzero(comparison.used[:, arm]), comparison.targets[0]
    share, commonest = constant_scores(comparison, rows).mean(), target.commonest(rows)
    if commonest is None or not share:
        return "a score of nothing"
    label = "the commonest truth" if comparison.fields else f'"{target.classes[1][commonest]}"'
    scoring = f", which scores {percent(share)}" * (comparison.metric == "score")
    return f"always answering {label}{scoring}"


def without_truth(scores: pd.DataFrame, agreement: pd.Series) -> Answer:
    """Say how far the arms agree, and which is cheapest and fastest."""
    low, high = percent(agreement.min()), percent(agreement.max())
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


def _rows_needed(choice: Choice, cluster: str | None) -> str:
    needed = max(map(choice.rows_to_settle, choice.undecided), default=math.nan)
    if not math.isfinite(needed):
        return "More rows, in more clusters, would." if cluster else "More rows would."
    # A sample that falls just short by chance still needs clearly more.
    rounded = int(float(f"{max(needed, 1.5 * choice.rows):.2g}"))
    alike = ", in clusters of the same size," if cluster else ""
    return f"About {rounded:,} rows in all{alike} would settle it, if the gaps are as they look."


def _on_metric(comparison: Comparison) -> str:
    return f" on {measure_name(comparison)}" * (comparison.metric != "score")


def _described(comparison: Comparison, scores: pd.DataFrame, position: int) -> str:
    arm = scores.iloc[position]
    text = f"{arm['arm']} scores {percent(arm['score'])}{_on_metric(comparison)}"
    if pd.notna(arm["ci_low"]):
        text += f" (95% interval {number(100 * arm['ci_low'], 1)} to {percent(arm['ci_high'])})"
    if pd.notna(arm["usd_per_1000"]):
        text += f" at {dollars(arm['usd_per_1000'])} for 1,000 answers"
    return text


def percent(share: float) -> str:
    return f"{number(100 * share, 1)}%"


def _margin(margin: float) -> str:
    return "one point" if margin == 0.01 else f"{100 * margin:g} points"
