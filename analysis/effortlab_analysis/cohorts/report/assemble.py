"""Assembles a cohort study's report: a first screen, five short sections, and an appendix."""

from functools import cached_property, partial

import duckdb
import pandas as pd

from effortlab_analysis.cohorts.checks.curve import curve_section
from effortlab_analysis.cohorts.checks.drivers import drivers, drivers_section, with_evidence
from effortlab_analysis.cohorts.checks.factors import factor_table
from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers
from effortlab_analysis.cohorts.checks.periods import periods_section
from effortlab_analysis.cohorts.checks.robustness import robustness_section
from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.cohorts.effects import tables
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import Comparisons
from effortlab_analysis.cohorts.effects.power import pilots
from effortlab_analysis.cohorts.report import contrasts, summary
from effortlab_analysis.cohorts.report.answer import answer, headline, spending, study_cautions
from effortlab_analysis.cohorts.report.arms import (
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
from effortlab_analysis.cohorts.report.effects import effects_section, paper_section
from effortlab_analysis.cohorts.report.hindsight import hindsight
from effortlab_analysis.cohorts.report.precision import (
    placebo_section,
    power_section,
    sharp_section,
    size_needed,
)
from effortlab_analysis.cohorts.report.trace import trace
from effortlab_analysis.cohorts.report.variation import Variation, beside
from effortlab_analysis.report.document import Block, Part, Report, Section, Table, tables_of
from effortlab_analysis.report.inputs import data_notes
from effortlab_analysis.report.shared import protocol_section, run_cautions


class Analysis:
    """What every report on a cohort study draws on, whichever question leads it."""

    def __init__(self, study: Study, probes: ProbeAnswers | None, *, draws: bool) -> None:
        self.study, self.family = study, Family.of(study)
        portfolios, books = self.family.portfolios, open_books(study)
        comparisons = Comparisons(portfolios)
        # Tables take each effort minus the baseline. The words always speak of more reasoning.
        self.effects = tables.effects(comparisons, study.contrasts)
        self.upward = tables.effects(comparisons, [each.upward for each in study.contrasts])
        self.sharp = tables.sharp_effects(portfolios)
        self.costs = inference_costs(study, self.upward)
        self.sources = attribution(portfolios, self.sharp)
        # A forward score is sealed before its return exists, so it can owe nothing to memory.
        self.memory = Part() if study.chain else hindsight(portfolios, probes)
        counts, data = positions(study, books), data_notes(study.record, held_on(study, books))
        self.cautions = [
            *self.sources.cautions,
            *self.memory.cautions,
            *run_cautions(study.record, study.tasks),
            *data.cautions,
            *study_cautions(study, counts),
        ]
        self.appendix = [performance_section(study, books)]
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
            sharp_section(portfolios, self.sharp),
            power_section(portfolios, pilots(portfolios)),
            *self.sources.appendix,
            *self.memory.appendix,
            behaviour_section(study, counts),
            reliability_section(study),
            cost_section(study, self.costs),
            *data.appendix,
            design_section(study),
            protocol_section(study.record),
        ]
        self.tables = tables_of(self.appendix)

    @cached_property
    def of_efforts(self) -> tuple[Section, Section, Section]:
        """The effect of effort, what it cost, and how sure it is."""
        return (
            effects_section(self.study.settings, self.effects),
            summary.cost(self.study, self.costs),
            summary.certainty(self.effects, self.sharp, self.tables),
        )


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
    behind = drivers(family)
    if con and len(behind):
        behind = with_evidence(behind, family, con)
    lead = _pairs_lead if family.leads else _efforts_lead
    title, part = lead(analysis, rows, drivers_section(behind, rows))
    effect, earned, sure, steps = part.sections
    varied = beside(study, rows, variation) if variation else Part([Section("", [])])
    factors = [factor_table(family)] if study.own.factors is not None else []
    masking = contrasts.masking(family, rows) if len(rows) else []
    return Report(
        run=study.record.run,
        simulated=study.record.simulated,
        headline=title,
        answer=[*part.answer, *analysis.sources.answer],
        cautions=[*varied.cautions, *analysis.cautions],
        sections=[
            effect.followed_by(*varied.sections[0].blocks),
            earned,
            sure.followed_by(*factors),
            *(section.followed_by(*masking) for section in analysis.memory.sections),
            steps,
        ],
        appendix=[*varied.appendix, *part.appendix, *analysis.appendix],
        trace=partial(trace, study),
    )


def _efforts_lead(analysis: Analysis, rows: pd.DataFrame, behind: Section) -> tuple[str, Part]:
    """The headline and sections where the study asks the paper's question: what effort buys."""
    study, family, upward = analysis.study, analysis.family, analysis.upward
    found = zip(pilots(family.portfolios, ["book"]), upward["supported"], strict=True)
    size = size_needed([p for p, clear in found if not clear], study.settings.threshold_bps)
    appendix = [behind]
    if len(family.pairs) > len(study.contrasts):
        title = "Every arm against its neighbours"
        appendix.insert(0, contrasts.effect_section(family, rows, title))
    elif family.pairs:
        # The page has these very rows already.
        file = Table("contrasts", "Contrasts", "The effects, by arm.", rows)
        appendix.append(Section("", [file]))
    sections = [*analysis.of_efforts, summary.next_steps(study, upward, analysis.tables)]
    words = answer(study, upward, analysis.costs, size)
    return headline(upward), Part(sections, words, appendix=appendix)


def _pairs_lead(analysis: Analysis, rows: pd.DataFrame, behind: Section) -> tuple[str, Part]:
    """The headline and sections where the study compares models, prompts or declared pairs."""
    study, family = analysis.study, analysis.family
    levels = contrasts.levels_table(family, tables.levels(family))
    steps = [*contrasts.next_steps(rows), *summary.precautions(study, analysis.tables)]
    sections = [
        contrasts.effect_section(family, rows, "The effect"),
        Section("What each arm earned and cost", [levels, contrasts.paths_figure(family)]),
        contrasts.certainty_section(rows),
        Section("What to do next", steps),
    ]
    exhibits: list[Block] = [block for each in analysis.of_efforts for block in each.exhibits]
    efforts = Section("Efforts and tokens" if study.contrasts else "Tokens", exhibits)
    spent = f"What did it cost? {spending(study, analysis.costs[:0])}"
    words = [*contrasts.answer(family, rows), spent]
    return contrasts.headline(rows), Part(sections, words, appendix=[behind, efforts])
