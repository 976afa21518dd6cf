"""A cohort study's report, section by section."""

from effortlab_analysis.cohorts.attribution.sections import attribution
from effortlab_analysis.cohorts.hindsight.probes import ProbeAnswers
from effortlab_analysis.cohorts.hindsight.section import hindsight
from effortlab_analysis.cohorts.precision.portfolios import Portfolios
from effortlab_analysis.cohorts.precision.sections import (
    placebo_section,
    power_section,
    sharp_section,
)
from effortlab_analysis.cohorts.precision.sharp import sharp_effects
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
from effortlab_analysis.report.document import Part, Report
from effortlab_analysis.report.shared import protocol_section, run_cautions


def report(study: Study, *, draws: bool = False, further: Part | None = None) -> Report:
    """The paper's results, then any `further` part, then the design and the protocol."""
    further = further or Part()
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
        *further.sections,
        design_section(study),
        protocol_section(study.record),
    ]
    return Report(
        run=study.record.run,
        simulated=study.record.simulated,
        headline=headline(primary),
        answer=[*answer(study, primary, audited, costs), *further.answer],
        cautions=[
            *further.cautions,
            *run_cautions(study.record, study.tasks),
            *study_cautions(study, counts),
        ],
        sections=sections,
    )


def diagnostics(study: Study, probes: ProbeAnswers | None = None) -> Part:
    """What the paper does not ask: how precise the effects are, and where they came from."""
    books = Portfolios(study)
    sharp, book = sharp_effects(books), effects(Comparisons(study), study.contrasts)
    precision = [
        sharp_section(books, sharp, book),
        placebo_section(books, sharp, book),
        power_section(books),
    ]
    # A forward score is sealed before its return exists, so it can owe nothing to memory.
    memory = Part() if study.chain else hindsight(books, probes)
    return Part(precision) + attribution(books, sharp) + memory
