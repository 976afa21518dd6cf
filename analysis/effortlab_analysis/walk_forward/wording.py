"""The results in words. Nothing is claimed that did not survive its test and Holm's correction."""

import math
from bisect import bisect_left

import pandas as pd

from effortlab_analysis.report.cells import (
    counted,
    dollars,
    interval,
    listed,
    number,
    p_value,
    places,
    span,
    trading_days,
)
from effortlab_analysis.report.shared import taken_by
from effortlab_analysis.stats.means import Estimate, ewc_df
from effortlab_analysis.walk_forward import hypotheses as h
from effortlab_analysis.walk_forward.baselines import RIDGE
from effortlab_analysis.walk_forward.data import CLOSE, NEXT_OPEN
from effortlab_analysis.walk_forward.results import Results

FEW_DATES = 60
LONGEST_STUDY = 2500
"""Ten years of dates. A longer study is nobody's option, so none is suggested."""
WORTH_HAVING = 0.01
"""A gap in rank IC that would matter to a fund."""


def headline(results: Results) -> str:
    if results.contrasts.empty:
        if not results.spa["testable"].any():
            return "This study could not tell whether anything ranks stocks better than ridge"
        beaten = results.spa["beats_base"].any()
        return f"{'A' if beaten else 'No'} forecaster was shown to rank stocks better than ridge"
    loss = measure_of(results, h.LOSS)
    better, worse = (loss["direction"] == -1).any(), (loss["direction"] == 1).any()
    if better and worse:
        return "Thinking helped some models to rank stocks, and hurt others"
    if better or worse:
        scope = "" if (loss["direction"] != 0).all() else " in some comparisons"
        if better and (loss.loc[loss["direction"] == -1, "forecaster_mean"] >= 1).all():
            scope += ", but no better than guessing"
        return f"Thinking ranked stocks {'better' if better else 'worse'}{scope}"
    return "This study could not tell whether thinking ranks stocks better"


def answer(results: Results) -> list[str]:
    questions = (_thinking, _larger_universes, _against_ridge, _trading, _cost)
    return [text for question in questions if (text := question(results))]


def complexity(results: Results) -> str:
    """Say whether forecasts got worse in larger universes."""
    claim = "H1 says that, at a fixed budget, thinking's loss grows faster than linearly in U. "
    own = _thinking_slopes(results)
    if own.empty:
        return claim + "Testing it takes a thinking arm and at least two universes."
    if own["p_holm"].isna().all():
        return claim + "There are too few dates, or too little variation, to test it."
    rising = own[own["reading"] == "worsens with U"]
    if rising.empty:
        low, high = own["ci_low"].min(), own["ci_high"].max()
        return claim + (
            "The data do not support it: no thinking arm's loss clearly rises with U. Their 95% "
            f"intervals for {h.NAMES_A_STEP} more names lie within {interval(low, high, 3)}."
        )
    findings = [f"Loss rises with U for {names(results, rising)}."]
    for measure, finding in (
        (h.SLOPE, "rises more steeply than the baseline arm's"),
        (h.CURVATURE, "bends upward more than the baseline arm's"),
    ):
        rows = measure_of(results, measure)
        if not rows.empty:
            shown = rows[rows["direction"] == 1].merge(rising[["forecaster", "horizon"]])
            findings.append(f"It clearly {finding} for {names(results, shown) or 'none of them'}.")
    return claim + " ".join(findings)


def variance(results: Results) -> str:
    """Say whether thinking changed the spread of scores, the variance of IC, or turnover."""
    claim = "H2 says that thinking spreads scores more, which widens error bars and adds turnover. "
    if results.contrasts.empty:
        return claim + "Testing it takes a thinking arm and another to compare it with."
    findings = []
    for measure, subject in (
        (h.DISPERSION, "Dispersion"),
        (h.IC_VARIANCE, "The variance of daily IC"),
        (h.TRADED, "Turnover"),
    ):
        rows = measure_of(results, measure)
        moves = [
            f"{word} for {names(results, rows[rows['direction'] == direction])}"
            for direction, word in ((1, "higher"), (-1, "lower"))
            if (rows["direction"] == direction).any()
        ]
        findings.append(f"{subject} is {', and '.join(moves) or 'not clearly different'}.")
    return claim + " ".join(findings)


def cautions(results: Results) -> list[str]:
    study = results.study
    notes = []
    if study.trade_at == CLOSE:
        notes.append(
            "The backtest trades at the same close that its features use, which nobody can do. "
            + (
                'The manifest asks for that; trade_at = "next_open" waits until the scores exist.'
                if study.open_to_close.notna().any(axis=None)
                else "These prices have no opens, so no later trade can be shown."
            )
        )
    dates = results.cells[0].realized.index
    if (fewest := min(len(cell.outcomes) // cell.horizon for cell in results.cells)) < FEW_DATES:
        notes.append(
            f"With only {counted(fewest, 'non-overlapping outcome')}"
            f"{_horizon(results, study.settings.horizons[-1])}, the tests can detect little and "
            "the intervals may be too narrow."
        )
    if pd.Timestamp(study.settings.end) - dates[-1] > pd.Timedelta(days=7):
        notes.append(f"The prices end on {dates[-1]:%Y-%m-%d}, before the study's end date.")
    exposed = exposed_models(results)
    if exposed:
        notes.append(
            f"The training data of {listed(exposed)} may cover the test "
            "period: the knowledge cutoff is unknown or falls after its start. Requests name the "
            "tickers."
        )
    if study.settings.liquidity == "volume" and not study.record.facts["volume_as_traded"]:
        notes.append(
            "Universes are chosen by share volume. If it is adjusted for later splits, it favours "
            'names that went on to split; liquidity = "value" does not.'
        )
    return notes


def exposed_models(results: Results) -> list[str]:
    """Name the models whose training data may reach into the test period."""
    start = results.cells[0].realized.index[0]
    arms = results.study.arms
    late = (a for a in arms if not a.knowledge_cutoff or pd.Timestamp(a.knowledge_cutoff) >= start)
    return list(dict.fromkeys(arm.model for arm in late))


def _thinking(results: Results) -> str:
    if results.contrasts.empty:
        return "Did thinking help? This study has no thinking arm with another to compare it with."
    loss = measure_of(results, h.LOSS)
    # One horizon, since longer ones have fewer dates and much wider errors.
    horizons = results.study.settings.horizons
    shown = loss[loss["horizon"] == horizons[0]].head(4)
    digits = places((shown["ci_high"] - shown["difference"]).median())
    gaps = [
        f"{number(row['difference'], digits, signed=True)} "
        f"{interval(row['ci_low'], row['ci_high'], digits)} for {row['forecaster']} "
        f"against {row['baseline']}"
        for _, row in shown.iterrows()
    ]
    dates = counted(int(shown["dates"].max()), "date")
    if len(horizons) > 1:
        dates += f" at the {horizons[0]}-day horizon"
    clear = [
        f"It clearly {verb} {names(results, loss[loss['direction'] == direction])}."
        for direction, verb in ((-1, "helped"), (1, "hurt"))
        if (loss["direction"] == direction).any()
    ]
    helped = loss.loc[loss["direction"] == -1, ["forecaster", "horizon"]]
    nets = measure_of(results, h.NET).merge(helped)[["forecaster_mean", "baseline_mean"]]
    if len(nets) and (nets <= 0).all(axis=None):
        clear.append(
            f"But both books lost money: {span(-nets['forecaster_mean'], 0)} bps a day with "
            f"thinking, and {span(-nets['baseline_mean'], 0)} without."
        )
    text = (
        f"Did thinking help? {' '.join(clear) or 'The study could not tell.'} Ranking loss is 1 "
        f"for guessing and 0 for a perfect order. Over {dates}, thinking "
        f"changed it by {listed(gaps)}, with 95% intervals in brackets."
    )
    if len(loss) > len(gaps):
        text += f" The effect, below, has all {len(loss)} comparisons."
    return text if clear else f"{text} {size_needed(results)}".strip()


def size_needed(results: Results) -> str:
    """What the shortest horizon could detect four times in five, and what would detect less."""
    loss, horizon = measure_of(results, h.LOSS), results.study.settings.horizons[0]
    if loss.empty or not (se := loss.loc[loss["horizon"] == horizon, "se"].median()) > 0:
        return ""
    dates = int(loss.loc[loss["horizon"] == horizon, "dates"].max())

    def detectable(n: int) -> float:
        found = Estimate(0.0, se * math.sqrt(dates / n), n, ewc_df(n // horizon))
        return found.detectable(len(loss))

    if math.isnan(now := detectable(dates)):
        return ""
    words = f"These dates can detect a gap of {number(now, places(now))}."
    if now <= WORTH_HAVING:
        return words
    longer = range(dates, LONGEST_STUDY)
    more = bisect_left(longer, True, key=lambda n: detectable(n) <= WORTH_HAVING)
    if more == len(longer):
        return words
    return f"{words} To detect {WORTH_HAVING:g} would take about {trading_days(dates + more)}."


def _larger_universes(results: Results) -> str:
    own = _thinking_slopes(results)
    if own.empty or own["p_holm"].isna().all():
        return ""
    sizes = results.study.settings.universes
    growth = f"from {sizes[0]} to {sizes[-1]} stocks"
    rising = own[own["reading"] == "worsens with U"]
    verdict = (
        f"Yes, {growth}, for {names(results, rising)}. The appendix has the direct arms too."
        if len(rising)
        else f"No thinking arm's loss clearly rose {growth}."
    )
    return f"Was it worse with more stocks? {verdict}"


def _thinking_slopes(results: Results) -> pd.DataFrame:
    slopes = results.slopes
    thinking = [arm.name for arm in results.study.arms if arm.thinks]
    return slopes if slopes.empty else slopes[slopes["forecaster"].isin(thinking)]


def _against_ridge(results: Results) -> str:
    spa, ranking = results.spa, results.ranking
    wins = spa[spa["beats_base"]]
    if len(wins):
        where = [
            f"{row['best']} at U = {row['universe']}{_horizon(results, row['horizon'])}"
            for _, row in wins.iterrows()
        ]
        verdict = f"Yes, by Hansen's SPA test: {listed(where)}."
    elif spa["testable"].any():
        smallest = p_value(spa.loc[spa["testable"], "p_holm"].min())
        verdict = f"Not by Hansen's SPA test, whose smallest adjusted p-value is {smallest}."
    else:
        verdict = "The dates are too few, or the forecasts too alike, for Hansen's SPA test to say."
    skilled = ranking[ranking["reading"] == "better than chance"]["forecaster"].unique()
    chance = (
        f"Clearly better than guessing in at least one universe: {listed(list(skilled))}."
        if len(skilled)
        else "No forecaster, ridge included, ranked clearly better than guessing."
    )
    return f"Did anything beat ridge? {verdict} {chance}"


def _trading(results: Results) -> str:
    ranks = results.sharpe_ranks.dropna(subset="sharpe")
    if ranks.empty:
        return "Did it make money? There are too few trading days to say."
    best = ranks.loc[[ranks["sharpe"].idxmax()]]
    row = best.iloc[0]
    at_close = results.study.trade_at == CLOSE
    text = (
        f"Traded at the {'close' if at_close else 'next open'}, the best net Sharpe ratio, "
        f"averaged over universes, is {number(row['sharpe'], 1)} ({names(results, best)})"
    )
    if at_close and pd.notna(later := row[f"sharpe_{NEXT_OPEN}"]):
        text += f", or {number(later, 1)} at the next open"
    ridge = ranks[(ranks["forecaster"] == RIDGE) & (ranks["horizon"] == row["horizon"])]
    if row["forecaster"] != RIDGE and len(ridge):
        text += f"; ridge has {number(ridge['sharpe'].iloc[0], 1)}"
    proven = int((results.deflated["deflated_sharpe"] > 0.95).sum())
    verdict = "The study could not tell." if row["sharpe"] > 0 else "No."
    if proven:
        verdict = "At the close, where nobody could trade." if at_close else "Yes, on paper."
    return (
        f"Did it make money? {verdict} {text}. Of {counted(len(results.deflated), 'book')}, "
        f"{proven or 'none'} passed the deflated Sharpe test, which allows for trying so many."
    )


def _cost(results: Results) -> str:
    study = results.study
    spent = taken_by(study.record, study.tasks, ["model", "effort"]).set_index(["model", "effort"])
    costs = {arm.name: spent["cost_usd"][arm.model, arm.effort] for arm in study.arms}
    priced = [f"{name} {dollars(cost)}" for name, cost in costs.items() if pd.notna(cost)]
    tasks = counted(len(study.tasks), "task")
    if not priced:
        return f"What did it cost? The {tasks} have no known price."
    return f"What did it cost? {dollars(spent['cost_usd'].sum())} for {tasks}: {listed(priced)}."


def measure_of(results: Results, measure: str) -> pd.DataFrame:
    """Pick one measure's rows from the contrasts of thinking and answering directly."""
    contrasts = results.contrasts
    return contrasts if contrasts.empty else contrasts[contrasts["measure"] == measure]


def names(results: Results, rows: pd.DataFrame) -> str:
    pairs = zip(rows["forecaster"], rows["horizon"], strict=True)
    return listed([f"{name}{_horizon(results, horizon)}" for name, horizon in pairs])


def _horizon(results: Results, horizon: int) -> str:
    return f" over {counted(horizon, 'day')}" if len(results.study.settings.horizons) > 1 else ""
