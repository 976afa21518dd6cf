"""Bootstrap checks of the paired effects (section 4.3, appendix D)."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.effects.pairs import (
    CONTRAST_HEADINGS,
    Comparisons,
    Difference,
    pivoted,
)
from effortlab_analysis.report.document import Table
from effortlab_analysis.stats.bootstrap import (
    moving_block_means,
    resampled_sums,
    summarise,
)
from effortlab_analysis.stats.means import Floats, Interval
from effortlab_analysis.stats.paired import decide
from effortlab_analysis.threads import in_threads

FEWEST_BLOCKS = 3


def resample(
    comparisons: Comparisons, differences: Sequence[Difference], block: int | None
) -> list[Floats | str]:
    """Bootstrap each difference's effect, or say why not. With no block, cohorts are drawn."""
    study, charge = comparisons.study, comparisons.charge_bps
    options = {"seed": study.settings.bootstrap_seed, "resamples": study.settings.bootstrap_draws}
    results: dict[int, Floats | str] = {}
    by_length: defaultdict[int, dict[int, Floats]] = defaultdict(dict)
    for position, of in enumerate(differences):
        daily = of.net_bps(charge)
        if reason := study.effect(daily).reason:
            results[position] = reason
        elif block and len(daily) < FEWEST_BLOCKS * block:
            results[position] = f"blocks of {block} need {FEWEST_BLOCKS * block} return dates"
        else:
            values = daily if block else of.cohort_net_bps(charge) / len(daily)
            by_length[len(values)][position] = values
    for alike in by_length.values():
        stacked = np.array(list(alike.values()))
        if block:
            draws = moving_block_means(stacked, block, **options)
        else:
            draws = resampled_sums(stacked, **options)
        results.update(zip(alike, draws, strict=True))
    return [results[position] for position in range(len(differences))]


def resampled_row(comparisons: Comparisons, of: Difference, draws: Floats | str) -> dict[str, Any]:
    """Summarise one difference's bootstrap draws as a row of a table."""
    mean = comparisons.study.effect(of.net_bps(comparisons.charge_bps)).mean_bps
    summary = Interval() if isinstance(draws, str) else summarise(draws, mean)
    return {
        "mean_bps": mean,
        "ci_low_bps": summary.ci_low,
        "ci_high_bps": summary.ci_high,
        "p": summary.p,
        "paper_decision": decide(summary, comparisons.study.settings.threshold_bps),
        "reason": draws if isinstance(draws, str) else None,
    }


def bootstrap_tables(comparisons: Comparisons, *, keep_draws: bool) -> list[Table]:
    """Tabulate the paper's bootstrap intervals, by blocks of dates and by cohorts."""
    settings = comparisons.study.settings
    cases = [(c, sample) for sample in comparisons.samples for c in comparisons.study.contrasts]
    differences = [comparisons.difference(*case) for case in cases]
    methods: dict[str, int | None] = {f"blocks of {n}": n for n in settings.bootstrap_blocks}
    methods["cohorts"] = None
    rows: list[dict[str, Any]] = []
    kept = {}
    each = in_threads(partial(resample, comparisons, differences), methods.values(), threads=2)
    for method, drawn in zip(methods, each, strict=True):
        for (contrast, sample), of, draws in zip(cases, differences, drawn, strict=True):
            series = f"series_{len(rows) + 1}"
            labels = {"sample": sample, "method": method, "series": series}
            rows.append(contrast._asdict() | labels | resampled_row(comparisons, of, draws))
            if keep_draws and not isinstance(draws, str):
                kept[series] = draws
    table = pd.DataFrame(rows).assign(draws=settings.bootstrap_draws, seed=settings.bootstrap_seed)
    tables = [
        Table(
            "bootstrap",
            "The paper's bootstrap intervals, in bps a day",
            f"Percentiles 2.5 and 97.5 of {settings.bootstrap_draws:,} seeded resamples, of blocks "
            "of consecutive return dates or of whole cohorts. They hold the truth less than 95% "
            "of the time, so no finding rests on them. The file has p-values and decisions.",
            table,
            ({"sample": "Sample"} if len(comparisons.samples) > 1 else {})
            | CONTRAST_HEADINGS
            | {f"{method} low..{method} high": method.capitalize() for method in methods}
            | {"reason": ""},
            page=pivoted(table, "method", {"ci_low_bps": "{} low", "ci_high_bps": "{} high"}),
        )
    ]
    if keep_draws:
        how = "One column for each series of bootstrap.csv, in bps a day."
        tables.append(Table("bootstrap_draws", "Bootstrap draws", how, pd.DataFrame(kept)))
    return tables
