"""A cohort study's report: a first screen, five short sections, and the rest as an appendix."""

import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pandas as pd

from effortlab_analysis.cohorts.checks.curve import curve_section
from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers
from effortlab_analysis.cohorts.checks.periods import periods_section
from effortlab_analysis.cohorts.checks.robustness import robustness_section
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Contrast, Study
from effortlab_analysis.cohorts.effects.pairs import Comparisons
from effortlab_analysis.cohorts.effects.power import Pilot, pilots
from effortlab_analysis.cohorts.effects.sharp import sharp_effects
from effortlab_analysis.cohorts.report import summary
from effortlab_analysis.cohorts.report.answer import answer, headline, spending, study_cautions
from effortlab_analysis.cohorts.report.arms import (
    Book,
    behaviour_section,
    held_on,
    open_books,
    performance_section,
    positions,
)
from effortlab_analysis.cohorts.report.attribution import attribution
from effortlab_analysis.cohorts.report.audit import audit_section
from effortlab_analysis.cohorts.report.design import design_section
from effortlab_analysis.cohorts.report.economics import (
    cost_section,
    inference_costs,
    reliability_section,
)
from effortlab_analysis.cohorts.report.effects import effects, effects_section, paper_section
from effortlab_analysis.cohorts.report.hindsight import hindsight
from effortlab_analysis.cohorts.report.precision import (
    placebo_section,
    power_section,
    sharp_section,
    size_needed,
)
from effortlab_analysis.cohorts.report.variation import Variation
from effortlab_analysis.cohorts.report.with_contrasts import with_contrasts
from effortlab_analysis.report.document import Part, Report, Section, tables_of
from effortlab_analysis.report.inputs import data_notes
from effortlab_analysis.report.shared import protocol_section, run_cautions


def report(
    study: Study,
    probes: ProbeAnswers | None = None,
    *,
    draws: bool = False,
    con: duckdb.DuckDBPyConnection | None = None,
    variation: Variation | None = None,
) -> Report:
    """With `con`, the positions behind a difference come with what each arm saw and said."""
    comparisons = Comparisons(_unshared(study))
    books, portfolios = open_books(study), Portfolios(study)
    # The paper's checks need none of the sharp estimator's work, and numpy lets both go at once.
    with ThreadPoolExecutor(1) as beside:
        checks = beside.submit(_checks, comparisons, draws)
        found, sharp = pilots(portfolios), sharp_effects(portfolios)
        sources, placebo = attribution(portfolios, sharp), placebo_section(portfolios)
        sharpened = sharp_section(portfolios, sharp)
        # A forward score is sealed before its return exists, so it can owe nothing to memory.
        memory = Part() if study.chain else hindsight(portfolios, probes)
    counts, data = positions(study, books), data_notes(study.record, held_on(study, books))
    paper = [pilot for pilot in found if pilot.estimator == "book"]
    # Tables take each effort minus the baseline. The words always speak of more reasoning.
    tabled = _effects(comparisons, study.contrasts, books, paper)
    upward = _effects(comparisons, [contrast.upward for contrast in study.contrasts], books, paper)
    costs = inference_costs(study, upward)

    appendix = [performance_section(study, books)]
    if study.contrasts:
        appendix.append(paper_section(study.settings, tabled))
    appendix += [
        *checks.result(),
        placebo,
        sharpened,
        power_section(portfolios, found),
        *sources.appendix,
        *memory.appendix,
        behaviour_section(study, counts),
        reliability_section(study),
        cost_section(study, costs),
        *data.appendix,
        design_section(study),
        protocol_section(study.record),
    ]
    tables = tables_of(appendix)
    untold = [p for p, clear in zip(paper, upward["supported"], strict=True) if not clear]
    size = size_needed(untold, study.settings.threshold_bps)
    of_efforts = Report(
        run=study.record.run,
        simulated=study.record.simulated,
        headline=headline(upward),
        answer=[*answer(study, upward, costs, size), *sources.answer],
        cautions=[
            *sources.cautions,
            *memory.cautions,
            *run_cautions(study.record, study.tasks),
            *data.cautions,
            *study_cautions(study, counts),
        ],
        sections=[
            effects_section(study.settings, tabled),
            summary.cost(study, costs),
            summary.certainty(tabled, sharp, tables),
            *memory.sections,
            summary.next_steps(study, upward, tables),
        ],
        appendix=appendix,
    )
    if study.chain:
        return of_efforts
    shared = Part(
        memory.sections, [f"What did it cost? {spending(study, costs[:0])}", *sources.answer]
    )
    return with_contrasts(
        of_efforts, portfolios, shared, summary.precautions(study, tables), con, variation
    )


def _unshared(study: Study) -> Study:
    """For another thread. pandas fills an index on first use, and even its deep copies share it."""
    copy: Study = pickle.loads(pickle.dumps(replace(study, scores={})))
    return replace(copy, scores=study.scores)


def _checks(comparisons: Comparisons, draws: bool) -> list[Section]:
    if not comparisons.study.contrasts:
        return [audit_section(comparisons)]
    return [
        curve_section(comparisons),
        robustness_section(comparisons, keep_draws=draws),
        periods_section(comparisons),
        audit_section(comparisons),
    ]


def _effects(
    comparisons: Comparisons, contrasts: Sequence[Contrast], books: list[Book], found: list[Pilot]
) -> pd.DataFrame:
    """With what each arm earned, and the effect that `power` says these dates can detect."""
    rows, charge = effects(comparisons, contrasts), comparisons.charge_bps
    nets = {book.arm: pd.Series(book.ledger.net_bps(charge)).mean() for book in books}
    return rows.assign(
        paper_mde_bps=rows["mde_bps"],
        mde_bps=[pilot.detectable for pilot in found],
        net_bps=[nets[contrast.arms[0]] for contrast in contrasts],
        baseline_net_bps=[nets[contrast.arms[1]] for contrast in contrasts],
    )
