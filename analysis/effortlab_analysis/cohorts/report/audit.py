"""Whether scores, portfolios and effects repeat when asked again (sections 4.4 and 5.3)."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks import figures
from effortlab_analysis.cohorts.data.study import Scores, Study
from effortlab_analysis.cohorts.effects.pairs import (
    AUDIT,
    CONTRAST_HEADINGS,
    JOINT,
    Comparisons,
    audit_scores,
    difference,
    ensemble,
    pivoted,
    with_contrast,
)
from effortlab_analysis.cohorts.effects.tables import paper_effects
from effortlab_analysis.cohorts.report.effects import finding
from effortlab_analysis.report.cells import counted, headed
from effortlab_analysis.report.document import Block, Figure, Section, Table
from effortlab_analysis.stats.association import spearman

MEASURES = ("spearman", "spearman_pooled", "tail_jaccard", "same_side_jaccard", "identical_tails")


def agreement(study: Study, a: Scores, b: Scores) -> dict[str, float]:
    """Measure how alike two sets of scores are, and the portfolios that they make.

    Means over the dates on which both formed a cohort. Constant signals have no Spearman.
    """
    first, second = study.legs(a), study.legs(b)
    dates = first.formed & second.formed
    if not dates.any():
        return dict.fromkeys(MEASURES, np.nan)
    x, y = first.weights[dates], second.weights[dates]
    shared, same_side = (x * y != 0).sum(axis=1), (x * y > 0).sum(axis=1)
    held = (np.count_nonzero(x, axis=1) + np.count_nonzero(y, axis=1)) / 2
    signals = a.signal[dates].round(12), b.signal[dates].round(12)
    return {
        "spearman": float(pd.Series(spearman(*signals)).mean()),
        "spearman_pooled": float(spearman(*(signal.ravel() for signal in signals))),
        "tail_jaccard": float(np.mean(shared / (2 * held - shared))),
        "same_side_jaccard": float(np.mean(same_side / (2 * held - same_side))),
        "identical_tails": float(np.mean(same_side == held)),
    }


def generation_agreement(study: Study) -> pd.DataFrame:
    """Measure how well each arm agrees with itself when it is asked again."""
    rows = []
    for arm in study.arms:
        (generations,) = audit_scores(study, arm)
        pairs = pd.DataFrame(agreement(study, a, b) for a, b in combinations(generations, 2))
        rows.append(arm._asdict() | {"pairs": len(pairs)} | pairs.mean().to_dict())
    return pd.DataFrame(rows)


def generation_effects(comparisons: Comparisons) -> pd.DataFrame:
    """Test each effect in each generation, on their average, and on averaged scores."""
    study, rows = comparisons.study, []
    for contrast in study.contrasts:
        each = comparisons.generations(contrast)
        estimates = {f"generation {g}": d for g, d in zip(study.generations, each, strict=True)}
        estimates["average"] = comparisons.difference(contrast, AUDIT)
        treated, baseline = map(ensemble, audit_scores(study, *contrast.arms))
        estimates["ensemble"] = difference(study, treated, baseline)
        rows += [comparisons.row(contrast, of, estimate=name) for name, of in estimates.items()]
    return pd.DataFrame(rows)


def audit_section(comparisons: Comparisons) -> Section:
    study, title = comparisons.study, "Asking again"
    if AUDIT not in comparisons.samples:
        return Section(title, [])
    blocks: list[Block] = [
        f"On {counted(int(study.audit.sum()), 'formation date')}, chosen without regard to "
        f"returns, every question was asked {len(study.generations)} times. The first generation "
        "is the primary run's. Asking again adds no market observations, so generations are "
        "averaged within each return date."
    ]
    if study.contrasts:
        blocks += _effect_blocks(comparisons)
    blocks.append(
        Table(
            "agreement",
            "Agreement between generations",
            "Means over pairs of generations. Spearman compares the ordering of all names, within "
            "each date or pooled over dates. Tail Jaccard is the share of held names that both "
            "hold; the same-side figure also needs them on the same side. Identical tails is the "
            "share of dates with exactly the same portfolio.",
            generation_agreement(study),
            headed("model", "condition", "effort", "spearman")
            | {
                "spearman_pooled": "Pooled",
                "tail_jaccard": "Tail Jaccard",
                "same_side_jaccard": "Same side",
            }
            | {"identical_tails": "Identical tails"},
            decimals={"identical_tails": 0},
            percent=["identical_tails"],
        )
    )
    return Section(title, blocks)


def _effect_blocks(comparisons: Comparisons) -> list[Block]:
    study = comparisons.study
    averaged, rows = paper_effects(comparisons, AUDIT), generation_effects(comparisons)
    page = pivoted(
        rows,
        "estimate",
        {"mean_bps": "{}", "calibrated_low_bps": "{} low", "calibrated_high_bps": "{} high"},
    )
    each = page[[f"generation {g}" for g in study.generations]]
    flips = int(((each.min(axis=1) < 0) & (each.max(axis=1) > 0)).sum())
    return [
        f"The effect changed sign between generations in {flips} of "
        f"{counted(len(page), 'comparison')}. {finding(averaged)}",
        Figure(
            "generations",
            "The effect in each generation, on the audit dates",
            "Small open circles are single generations. The diamond is their average within each "
            "return date, with its 95% interval. Circles on both sides of zero mean "
            "that the sign of the effect did not repeat.",
            partial(figures.generations, rows=figures.by_model(with_contrast(rows))),
            height_inches=0.9 + 0.2 * (len(page) + 1.3 * page["model"].nunique()),
        ),
        Table(
            "audit_effects",
            "The effect averaged over generations, in bps a day",
            "Read as the main text's effects, on the audit's "
            f"{counted(int(averaged['return_dates'].max()), 'return date')} alone.",
            averaged,
            CONTRAST_HEADINGS
            | {"mean_bps": "Effect"}
            | JOINT
            | {"finding": "Finding", "reason": ""},
            page=with_contrast(averaged),
        ),
        Table(
            "generation_effects",
            "The effect by generation and from ensemble scores, in bps a day",
            "The ensemble averages the generations' signals before ranking, so its effect need not "
            "equal the average of theirs.",
            rows,
            CONTRAST_HEADINGS
            | {f"generation {g}": f"Gen. {g}" for g in study.generations}
            | {
                "average": "Average",
                "ensemble": "Ensemble",
                "ensemble low..ensemble high": "Its 95% interval",
                "reason": "",
            },
            page=page,
        ),
    ]
