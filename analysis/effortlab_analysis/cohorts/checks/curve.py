"""The response across effort levels, and the confirmatory chain (section 5.2, appendix B)."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import pandas as pd

from effortlab_analysis.cohorts.checks import figures
from effortlab_analysis.cohorts.data.study import Contrast, Study
from effortlab_analysis.cohorts.effects.pairs import (
    CONTRAST_HEADINGS,
    EFFECT_HEADINGS,
    Comparisons,
    holm_within,
    with_contrast,
)
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.document import Block, Figure, Section, Table


def curve(comparisons: Comparisons) -> pd.DataFrame:
    """Test each effort against its baseline, on each sample."""
    return pd.DataFrame(
        comparisons.row(contrast, comparisons.difference(contrast, sample), sample=sample)
        for contrast in comparisons.study.contrasts
        for sample in comparisons.samples
    )


def adjacent(comparisons: Comparisons) -> pd.DataFrame:
    """Test each effort against the next lower one, for models with three or more."""
    study = comparisons.study
    contrasts = [
        Contrast(model, condition, higher, lower)
        for model, efforts in study.record.efforts.items()
        if len(efforts) > 2
        for condition in study.settings.conditions
        for lower, higher in pairwise(efforts)
    ]
    rows = pd.DataFrame(
        comparisons.row(contrast, comparisons.difference(contrast, sample), sample=sample)
        for sample in comparisons.samples
        for contrast in contrasts
    )
    return rows.assign(p_holm=holm_within(rows, ["model", "sample"])) if contrasts else rows


def chain(comparisons: Comparisons) -> pd.DataFrame:
    """Test the declared steps of effort in order, on the audit dates if there are any.

    A step from above the baseline is confirmatory only while the step before it is unresolved.
    """
    study, sample = comparisons.study, comparisons.samples[-1]
    rows = []
    for model, efforts in study.record.efforts.items():
        for condition in study.settings.conditions:
            unresolved = True
            for step, (lower, higher) in enumerate(_steps(study, model), start=1):
                contrast = Contrast(model, condition, higher, lower)
                reached = unresolved or lower == efforts[0]
                of = comparisons.difference(contrast, sample)
                rows.append(
                    comparisons.row(contrast, of, sample=sample, step=step, reached=reached)
                )
                unresolved = reached and rows[-1]["decision"] == "inconclusive"
    return pd.DataFrame(rows)


def curve_section(comparisons: Comparisons) -> Section:
    levels, neighbours = curve(comparisons), adjacent(comparisons)
    matrix = Figure(
        "effect_matrix",
        "Effects against the baseline, in bps a day",
        "Blue is a gain and orange a loss. The cells are point estimates, with no claim of "
        "significance. On the audit dates, if there are any, generations are averaged. Levels are "
        "each provider's own labels, and not equal amounts of computation.",
        partial(figures.effect_matrix, rows=levels),
        height_inches=0.7 + 0.3 * len(levels.drop_duplicates(["model", "effort"])),
    )
    blocks: list[Block] = [
        # With two efforts there is no curve, and the matrix would only repeat the forest.
        *([matrix] if len(neighbours) else []),
        Table("curve", "Effort curve", "Each effect on each sample, with its interval.", levels),
    ]
    if len(steps := chain(comparisons)):
        blocks.append(
            Table(
                "chain",
                f"The confirmatory chain on the {comparisons.samples[-1]}, in bps a day",
                "The steps are fixed in advance and taken in order. One that starts above the "
                "baseline is reached only if the step before it was inconclusive; otherwise its "
                "row is descriptive. Nothing here is adjusted for the number of rows.",
                steps,
                CONTRAST_HEADINGS
                | {"reached": "Reached", "return_dates": "Dates"}
                | EFFECT_HEADINGS,
                page=with_contrast(steps),
            )
        )
    if len(neighbours):
        blocks.append(
            Table(
                "adjacent",
                "From each level to the next, in bps a day",
                "A good step does not show that the higher level beats the baseline. Decisions "
                "are not adjusted for the number of rows. The file has the paper's Holm p-values.",
                neighbours,
                {"sample": "Sample"} | CONTRAST_HEADINGS | EFFECT_HEADINGS,
                page=with_contrast(neighbours),
            )
        )
    return Section("Across levels of effort", blocks)


def _steps(study: Study, model: str) -> Sequence[Sequence[str]]:
    efforts = study.record.efforts[model]
    if declared := study.settings.confirmatory_chain.get(model):
        if unknown := sorted({effort for step in declared for effort in step} - set(efforts)):
            raise AnalysisError(
                f'study.confirmatory_chain names the effort "{unknown[0]}", which {model} was not '
                f"run at. Use its efforts ({', '.join(efforts)}), then `effortlab run` again."
            )
        return declared
    if len(efforts) < 3:
        return []
    first, second, last = efforts[0], efforts[1], efforts[-1]
    return [(first, second), (second, last), (first, last)]
