"""A forward run's report. Its first screen rests on the confidence sequence alone."""

import math
from functools import partial

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.cohorts.forward.looks import Forward, look
from effortlab_analysis.cohorts.forward.section import forward_section
from effortlab_analysis.cohorts.report import summary
from effortlab_analysis.cohorts.report.answer import spending
from effortlab_analysis.cohorts.report.arms import held_on, open_books
from effortlab_analysis.cohorts.report.assemble import Analysis
from effortlab_analysis.cohorts.report.economics import inference_costs
from effortlab_analysis.cohorts.report.effects import effect_section
from effortlab_analysis.cohorts.report.kinds_of_test import tests_section
from effortlab_analysis.cohorts.report.trace import trace
from effortlab_analysis.report.cells import counted, listed, number
from effortlab_analysis.report.document import Report, Section
from effortlab_analysis.report.inputs import data_notes
from effortlab_analysis.report.shared import (
    failures_table,
    protocol_section,
    run_cautions,
)
from effortlab_analysis.stats.paired import Decision

_FINDINGS: dict[Decision, str] = {
    "material_benefit": "paid for",
    "harm": "did harm for",
    "no_material_benefit": "brought no gain worth having for",
}
_ONE_LOOK = (
    "The appendix assumes one look at a sample fixed beforehand. For a run that is looked at as it "
    "goes, it is description only; section 1 has the test."
)


def report(study: Study, *, draws: bool = False) -> Report:
    """Report on a forward run as it stands today."""
    forward, record, books = look(study), study.record, open_books(study)
    if any(len(book.ledger.sessions) for book in books):
        analysis = Analysis(study, None, draws=draws)
        effect = effect_section(analysis.family, analysis.effects)
        # Its words assume one look, so only its table and figure are kept.
        described = Section("The effect at one look", [_ONE_LOOK, *effect.exhibits])
        cautions, appendix = analysis.cautions, [described, *analysis.with_holdings()]
        appendix.append(tests_section(appendix))
    else:
        data = data_notes(record, held_on(study, books))
        cautions = [*run_cautions(record, study.tasks), *data.cautions]
        outcomes = Section("Reliability", [failures_table(record, study.tasks)])
        appendix = [outcomes, *data.appendix, protocol_section(record)]
    costs = inference_costs(study, forward.effects.assign(supported=False, joint_low_bps=np.nan))
    return Report(
        run=record.run,
        simulated=record.simulated,
        headline=_headline(forward),
        answer=[
            f"Did reasoning pay? {_verdict(study, forward)}",
            *([f"Is it safe to stop? {_stopping(study, forward)}"] if study.contrasts else []),
            f"What counts so far? {_record(forward)}",
            f"What did it cost? {spending(study, costs)}",
        ],
        cautions=[*_cautions(forward), *cautions],
        sections=[forward_section(study, forward), summary.cost(study, costs)],
        appendix=appendix,
        trace=partial(trace, study),
    )


def _headline(forward: Forward) -> str:
    rows = forward.effects
    if not forward.chain.intact:
        return "The forward record was edited, so it decides nothing"
    if rows.empty:
        return "One effort for each model: nothing to compare"
    found = [
        f"{words} {listed(list(dict.fromkeys(models)), 3)}"
        for decision, words in _FINDINGS.items()
        if len(models := rows.loc[rows["decision"] == decision, "model"])
    ]
    if not found:
        return "Too early to say whether more reasoning pays"
    return f"{'More' if forward.safe_to_stop else 'So far, more'} reasoning {', and '.join(found)}"


def _verdict(study: Study, forward: Forward) -> str:
    rows = forward.effects
    if rows.empty:
        return "That needs two efforts of one model, and each model here runs at one."
    if not rows["return_dates"].any():
        return (
            "There is no return to compare yet. The first comes after the close of the session in "
            f"which cohort number {study.settings.holding_days} is formed."
        )
    sentences = [
        f"It {words} {listed([_bounded(row) for _, row in own.iterrows()], 3)}."
        for decision, words in _FINDINGS.items()
        if len(own := rows[rows["decision"] == decision])
    ]
    rest = rows[~rows["safe_to_stop"] & (rows["return_dates"] > 0)]
    if len(rest):
        ends = (number(end, 1, signed=True) for end in rest["mean_bps"].agg(["min", "max"]))
        sentences.append(
            f"{'Elsewhere it is not' if sentences else 'Not'} known yet. Over "
            f"{counted(int(rest['return_dates'].max()), 'trading day')}, the estimated change in "
            f"return is {' to '.join(dict.fromkeys(ends))} bps a day"
            f"{', which may be chance' if forward.chain.intact else ''}."
        )
    return " ".join([*sentences, "A basis point (bp) is 0.01%."])


def _bounded(row: pd.Series) -> str:
    low, high = (number(row[end], 1, signed=True) for end in ("low_bps", "high_bps"))
    return (
        f"{row['model']} ({row['effort']} effort against {row['baseline']}, {row['condition']} "
        f"input: {low} to {high} bps a day)"
    )


def _stopping(study: Study, forward: Forward) -> str:
    rows, threshold = forward.effects, f"{study.settings.threshold_bps:g} bps a day"
    if not forward.chain.intact:
        return "No decision can rest on an edited record. Restore the store from a backup."
    if forward.safe_to_stop:
        return (
            "Yes. Bounds that allow for daily looks put every effect clearly above or below "
            f"{threshold}, the smallest gain worth having."
        )
    rest = rows[~rows["safe_to_stop"]]
    decided = len(rows) - len(rest)
    start = f"Only for {decided} of {len(rows)} comparisons." if decided else "No."
    low, high = rest["low_bps"].min(), rest["high_bps"].max()
    if math.isinf(high):
        return f"{start} Bounds that allow for daily looks need more trading days than these."
    return (
        f"{start} Bounds that allow for daily looks still run from {number(low, 1, signed=True)} "
        f"to {number(high, 1, signed=True)}, on either side of {threshold}, the smallest gain "
        "worth having."
    )


def _record(forward: Forward) -> str:
    days = (forward.mornings["standing"] == "forward").groupby(forward.mornings["formation_date"])
    whole, dates = days.all(), days.all().index
    partly = int((days.any() & ~whole).sum())
    head = forward.chain.head
    return (
        f"Of {counted(len(whole), 'morning')} from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}, "
        f"{whole.sum()} had every score stored before the open and sealed"
        f"{f', and {partly} more count in part' if partly else ''}."
        f"{f' The head of the chain is {head}.' if head else ''}"
    )


def _cautions(forward: Forward) -> list[str]:
    sentences = {
        "edited": "Edited after sealing, and left out",
        "missed": "Missed, because no answer was stored before the open",
        "pending": "Not yet answered or sealed, and left out for now",
    }
    cautions = []
    if (broken_at := forward.chain.broken_at) is not None:
        cautions.append(f"The hash chain breaks at link {broken_at}. Nothing up to it counts.")
    for standing, sentence in sentences.items():
        own = forward.mornings.loc[forward.mornings["standing"] == standing, "formation_date"]
        if days := list(np.unique(own.dt.strftime("%Y-%m-%d"))[::-1]):
            cautions.append(
                f"{sentence}: {listed(days, 4)}. On such a date no effort of the model and "
                "condition concerned has a cohort."
            )
    if late := forward.mornings.loc[forward.mornings["sealed_late"], "formation_date"].nunique():
        cautions.append(
            f"On {counted(late, 'morning')}, scores were stored before the open but sealed only "
            "after it. They count, though the chain cannot show that they were unchanged between."
        )
    return cautions
