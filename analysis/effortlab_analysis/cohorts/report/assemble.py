"""Assembles a cohort study's report: a first screen, five short sections, and an appendix."""

from functools import partial

import duckdb
import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.controls import fama_macbeth
from effortlab_analysis.cohorts.checks.curve import curve_section
from effortlab_analysis.cohorts.checks.drivers import drivers, drivers_section, with_evidence
from effortlab_analysis.cohorts.checks.factors import factor_table
from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers
from effortlab_analysis.cohorts.checks.periods import periods_section
from effortlab_analysis.cohorts.checks.robustness import robustness_section
from effortlab_analysis.cohorts.data.study import Study, release_memory
from effortlab_analysis.cohorts.effects import tables
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import Comparisons
from effortlab_analysis.cohorts.effects.power import pilots
from effortlab_analysis.cohorts.report import contrasts, summary
from effortlab_analysis.cohorts.report.advice import next_steps
from effortlab_analysis.cohorts.report.answer import answer, headline, spending, study_cautions
from effortlab_analysis.cohorts.report.arms import (
    behaviour_section,
    held_on,
    holdings_table,
    open_books,
    performance_section,
    positions,
)
from effortlab_analysis.cohorts.report.attribution import attribution
from effortlab_analysis.cohorts.report.audit import audit_section
from effortlab_analysis.cohorts.report.controls import controls_section
from effortlab_analysis.cohorts.report.design import design_section
from effortlab_analysis.cohorts.report.economics import (
    cost_section,
    inference_costs,
    reliability_section,
)
from effortlab_analysis.cohorts.report.effects import effect_section, paper_section
from effortlab_analysis.cohorts.report.hindsight import hindsight, masking
from effortlab_analysis.cohorts.report.kinds_of_test import tests_section
from effortlab_analysis.cohorts.report.lead import Lead
from effortlab_analysis.cohorts.report.precision import (
    placebo_section,
    power_section,
    sharp_section,
)
from effortlab_analysis.cohorts.report.rivals import champion, rivals
from effortlab_analysis.cohorts.report.trace import trace
from effortlab_analysis.cohorts.report.variation import Variation, beside
from effortlab_analysis.report.document import Part, Report, Section, tables_of
from effortlab_analysis.report.inputs import data_notes
from effortlab_analysis.report.shared import protocol_section, run_cautions, usage_table


class Analysis:
    """What every report on a cohort study draws on, whichever question leads it."""

    def __init__(self, study: Study, probes: ProbeAnswers | None, *, draws: bool) -> None:
        performance, behaviour, data, of_rules = _each_arm(study)
        self.family = Family.of(study)
        portfolios = self.family.portfolios
        comparisons = Comparisons(portfolios)
        # Tables take each effort minus the baseline. The words always speak of more reasoning.
        self.effects = tables.effects(comparisons, study.contrasts)
        self.efforts = Lead.efforts(self.family)
        self.costs = inference_costs(study, self.efforts.rows)
        sharp = tables.sharp_effects(portfolios)
        sources, self.rivals = attribution(portfolios, sharp), rivals(portfolios)
        # A forward score is sealed before its return exists, so it can owe nothing to memory.
        self.memory = Part() if study.chain else hindsight(portfolios, probes)
        self.cautions = [
            *sources.cautions,
            *self.rivals.cautions,
            *self.memory.cautions,
            *run_cautions(study.record, study.tasks),
            *data.cautions,
            *of_rules,
        ]
        self.appendix = [performance, *self.rivals.appendix]
        if controls := study.settings.controls:
            self.appendix.append(controls_section(fama_macbeth(self.family), controls))
        if study.contrasts:
            self.appendix += [
                paper_section(study.settings, self.effects),
                curve_section(comparisons),
                robustness_section(comparisons, keep_draws=draws),
                periods_section(comparisons),
            ]
        self.appendix += [
            audit_section(comparisons),
            placebo_section(portfolios),
            sharp_section(portfolios, sharp),
            power_section(portfolios, pilots(portfolios)),
            *sources.appendix,
            *self.memory.appendix,
            behaviour,
            reliability_section(study),
            cost_section(study, self.costs),
            *data.appendix,
            design_section(study),
            protocol_section(study.record, "treatment" if self.family.leads else "arms"),
        ]

    def with_holdings(self) -> list[Section]:
        """Give the appendix its largest table. Call it last, since it frees what tests share."""
        self.family.portfolios.forget()
        performance, *rest = self.appendix
        return [performance.followed_by(holdings_table(self.family.study)), *rest]


def report(
    study: Study,
    probes: ProbeAnswers | None = None,
    *,
    draws: bool = False,
    con: duckdb.DuckDBPyConnection | None = None,
    variation: Variation | None = None,
) -> Report:
    """Analyse a study that has ended.

    With `con`, the positions behind a difference come with what each arm saw and said.
    """
    analysis = Analysis(study, probes, draws=draws)
    family = analysis.family
    rows = tables.contrasts(family)
    lead = Lead.pairs(family, rows) if family.leads else analysis.efforts
    (effect, earned), displaced = _opening(analysis, rows)
    behind = drivers(family)
    varied = beside(study, rows, variation) if variation else Part([Section("", [])])
    factors = [factor_table(family)] if study.own.factors is not None else []
    found = tables_of([effect, *displaced, *analysis.appendix])
    masked, needs_names = masking(family, rows)
    sections = [
        effect.followed_by(*varied.sections[0].blocks),
        earned,
        summary.certainty(lead, found),
        *(section.followed_by(*masked) for section in analysis.memory.sections),
        next_steps(lead, found, needs_names),
    ]
    if con and len(behind):
        # Reading prompts fills the store's buffers, so the ledgers make room first.
        family.portfolios.forget()
        release_memory(con)
        behind = with_evidence(behind, family, con)
        release_memory(con)
    appendix = [
        *varied.appendix,
        Section("Beyond known factors", factors),
        drivers_section(behind, rows),
        *displaced,
        *analysis.with_holdings(),
    ]
    costs = analysis.costs if lead.of_efforts else analysis.costs[:0]
    title, words = headline(lead), [*answer(lead), f"What did it cost? {spending(study, costs)}"]
    if (best := champion(found["rival_effects"])) and best.clearly:
        words = [*analysis.rivals.answer, *words]
        if best.clearly == best.arms:
            title = f'The free score "{best.name}" beat every arm. {title}'
        else:
            title += f". But {best.words}"
    else:
        words += analysis.rivals.answer
    return Report(
        run=study.record.run,
        simulated=study.record.simulated,
        headline=title,
        answer=words,
        cautions=[*varied.cautions, *analysis.cautions],
        sections=sections,
        appendix=[*appendix, tests_section([*sections, *appendix])],
        trace=partial(trace, study),
    )


def _each_arm(study: Study) -> tuple[Section, Section, Part, list[str]]:
    """What each arm earned, what it held, the data that it met, and the cautions on its rules.

    These come first, so that the arms' ledgers are freed before the comparisons take memory.
    """
    books = open_books(study)
    counts, data = positions(study, books), data_notes(study.record, held_on(study, books))
    stranded = np.any([book.ledger.stranded for book in books], axis=0)
    cautions = study_cautions(study, counts, stranded)
    return performance_section(study, books), behaviour_section(study, counts), data, cautions


def _opening(analysis: Analysis, rows: pd.DataFrame) -> tuple[list[Section], list[Section]]:
    """The first two sections, and those that the other question gets in the appendix.

    No effect is on the page twice, since it would be corrected in two families.
    """
    family, study = analysis.family, analysis.family.study
    if not family.leads:
        title, shown = "Every arm against its neighbours", len(study.contrasts)
        others = [effect_section(family, rows, title, skipped=shown)] if family.pairs else []
        effect = effect_section(family, analysis.effects)
        return [effect, summary.cost(study, analysis.costs)], others
    levels = contrasts.levels_table(family, tables.levels(family))
    earned = Section("What each arm earned and cost", [levels, contrasts.paths_figure(family)])
    efforts = effect_section(family, analysis.effects, skipped=len(analysis.effects))
    tokens = Section("Tokens", [*efforts.blocks, usage_table(study.record, study.tasks)])
    return [effect_section(family, rows), earned], [contrasts.sharp_pairs_section(rows), tokens]
