"""A cohort study's report, section by section."""

from collections.abc import Sequence

from effortlab_analysis.cohorts.primary.answer import answer, headline, study_cautions
from effortlab_analysis.cohorts.primary.audit import audit_section
from effortlab_analysis.cohorts.primary.books import (
    behaviour_section,
    open_books,
    performance_section,
    positions,
)
from effortlab_analysis.cohorts.primary.curve import curve_section
from effortlab_analysis.cohorts.primary.data import Study
from effortlab_analysis.cohorts.primary.design import design_section
from effortlab_analysis.cohorts.primary.economics import (
    cost_section,
    inference_costs,
    reliability_section,
)
from effortlab_analysis.cohorts.primary.effects import effects, effects_section
from effortlab_analysis.cohorts.primary.pairs import AUDIT, Comparisons
from effortlab_analysis.cohorts.primary.periods import periods_section
from effortlab_analysis.cohorts.primary.robustness import robustness_section
from effortlab_analysis.report.document import Report, Section
from effortlab_analysis.report.shared import protocol_section, run_cautions


def report(study: Study, *, draws: bool = False, further: Sequence[Section] = ()) -> Report:
    """The paper's results, then any `further` sections, then the design and the protocol."""
    comparisons, books = Comparisons(study), open_books(study)
    # Tables take each effort minus the baseline. The words always speak of more reasoning.
    upward = [contrast.upward for contrast in study.contrasts]
    primary = effects(comparisons, upward)
    audited = effects(comparisons, upward, AUDIT) if AUDIT in comparisons.samples else None
    costs, counts = inference_costs(study, primary), positions(study, books)
    sections = [effects_section(comparisons)]
    if study.contrasts:
        sections.append(curve_section(comparisons))
    sections += [audit_section(comparisons), performance_section(study, books)]
    if study.contrasts:
        sections += [
            robustness_section(comparisons, keep_draws=draws),
            periods_section(comparisons),
        ]
    sections += [
        behaviour_section(study, counts),
        reliability_section(study),
        cost_section(study, costs),
        *further,
        design_section(study),
        protocol_section(study.record),
    ]
    return Report(
        run=study.record.run,
        simulated=study.record.simulated,
        headline=headline(primary),
        answer=answer(study, primary, audited, costs),
        cautions=[*run_cautions(study.record, study.tasks), *study_cautions(study, counts)],
        sections=sections,
    )
