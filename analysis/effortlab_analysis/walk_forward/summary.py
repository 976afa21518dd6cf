"""The short sections that follow the walk-forward study's first screen."""

import pandas as pd

from effortlab_analysis.report.cells import counted, listed
from effortlab_analysis.report.document import Block, Section, Table
from effortlab_analysis.report.shared import usage_table
from effortlab_analysis.walk_forward import accuracy, figures, wording
from effortlab_analysis.walk_forward.hypotheses import LOSS, NET
from effortlab_analysis.walk_forward.results import Results
from effortlab_analysis.walk_forward.sections import CI, TIMINGS, WHO


def sections(results: Results) -> list[Section]:
    usage = usage_table(results.study.record, results.study.tasks)
    return [
        _effect(results),
        Section("What it cost", [usage]),
        _certainty(results),
        _hindsight(results),
        _next_steps(results),
    ]


def _effect(results: Results) -> Section:
    if results.contrasts.empty:
        return Section("The effect", [])
    loss, net = (wording.measure_of(results, measure) for measure in (LOSS, NET))
    keys = ["horizon", "forecaster", "baseline"]
    figures_of = ["forecaster_mean", "baseline_mean", "difference", "ci_low", "ci_high", "p_holm"]
    traded = net.set_index(keys)[figures_of].add_prefix("net_bps_")
    rows = loss[[*keys, *figures_of]].join(traded, on=keys)
    rows["finding"] = loss["direction"].map({-1: "better", 1: "worse", 0: "could not tell"})
    table = Table(
        "effects",
        "Thinking against answering directly",
        "The gap is in ranking loss, so below zero is better. The last columns are what each "
        "arm's portfolio earned after costs, in bps a day, traded "
        f"{TIMINGS[results.study.trade_at]}.",
        rows,
        {"horizon": "Horizon", "forecaster": "Arm", "baseline": "Baseline", "difference": "Gap"}
        | {CI: "95% interval", "finding": "Finding", "net_bps_forecaster_mean": "Arm earns"}
        | {"net_bps_baseline_mean": "Baseline earns"},
        dict.fromkeys(traded.columns, 0),
    )
    words = (
        "On each date every arm ranked the same stocks. Its ranking loss is one minus the "
        "correlation of that order with the order of the returns that followed, from the close."
    )
    if (traded[["net_bps_forecaster_mean", "net_bps_baseline_mean"]] <= 0).all(axis=None):
        words += " After trading costs, every one of these arms lost money."
    return Section("The effect", [words, *figures.pair_figures(results)[:1], table])


def _certainty(results: Results) -> Section:
    if not (tested := int(wording.measure_of(results, LOSS).get("p_holm", pd.Series()).count())):
        return Section("How sure we are", [])
    words = (
        "Could it be luck? A finding must survive a correction for the "
        f"{counted(tested, 'comparison')} made. The evidence is the number of dates, however many "
        f"stocks were ranked. {wording.size_needed(results)}"
    )
    return Section("How sure we are", [words.strip()])


def _hindsight(results: Results) -> Section:
    title = "Could hindsight explain it?"
    blocks: list[Block] = [
        f"It could. Requests name the tickers, and {listed(exposed)} may have been trained on "
        "these dates."
        if (exposed := wording.exposed_models(results))
        else "Hardly. Every date lies after each model's knowledge cutoff, as the manifest has it."
    ]
    if len(rows := accuracy.around_cutoffs(results.cells, results.study.arms)):
        divided = rows.groupby(["forecaster", "horizon"])["dates"].transform("min") > 0
        blocks.append(
            Table(
                "cutoffs",
                "Skill up to and after each knowledge cutoff",
                "IC is one minus the ranking loss. Skill only before the cutoff suggests memory.",
                rows,
                WHO
                | {"period": "Period", "cutoff": "Cutoff", "dates": "Dates", "ic": "IC"}
                | {CI: "95% interval"},
                page=rows[divided],
            )
        )
    return Section(title, blocks)


def _next_steps(results: Results) -> Section:
    loss, steps = wording.measure_of(results, LOSS), []
    if loss.empty:
        steps.append("Give a model a second effort in the manifest, and run it again.")
    advice = {
        -1: "Prefer thinking for ranking with {}.",
        1: "Answer directly in place of {}.",
        0: "Draw no conclusion for {}. An earlier start or a later end adds dates.",
    }
    for direction, words in advice.items():
        if len(loss) and len(rows := loss[loss["direction"] == direction]):
            steps.append(words.format(wording.names(results, rows)))
    if not (results.deflated["deflated_sharpe"] > 0.95).any():
        steps.append("Trade none of these books: none was shown to make money after costs.")
    if wording.exposed_models(results):
        steps.append(
            "To rule out hindsight, set each model's knowledge_cutoff and start after the latest."
        )
    return Section("What to do next", steps)
