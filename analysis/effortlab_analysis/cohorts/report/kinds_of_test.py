"""Tells the reader which test stands behind `p` and the intervals in each CSV file."""

from collections.abc import Sequence

import pandas as pd

from effortlab_analysis.report.cells import headed
from effortlab_analysis.report.document import Section, Table, tables_of

_TESTS = {
    "The calibrated test: the more cautious of Newey-West and EWC": (
        *("contrasts", "arms", "rival_effects", "worth_calling", "variation", "variation_arms"),
    ),
    "The paper's Newey-West test. The columns named calibrated hold the main text's": (
        *("effects", "precision", "curve", "chain", "adjacent", "cost_sensitivity", "widths"),
        *("failure_analyses", "periods", "audit_effects", "generation_effects", "cutoff_effects"),
    ),
    "The equal-weighted cosine (EWC) test": (
        *("sharp_effects", "sharp_contrasts", "rank_ic_effects", "placebo", "tilts", "leak_flags"),
        *("skill_by_day", "factors", "variation_factors", "ic", "quantile_returns"),
    ),
    "The calibrated test of the mean slope": ("fama_macbeth", "variation_fama_macbeth"),
    "The paper's bootstrap": ("bootstrap",),
    "Welch's test of equal means": ("heterogeneity",),
    "A one-sided t test for memory": ("cutoff_skill", "recall", "unmasking", "skill_concentration"),
}


def tests_section(sections: Sequence[Section]) -> Section:
    """List the test of each of these sections' files."""
    names = tables_of(sections)
    rows = pd.DataFrame(
        [
            (f"{name}.csv", test)
            for test, files in _TESTS.items()
            for name in files
            if name in names
        ],
        columns=["file", "test"],
    )
    table = Table(
        "tests",
        "What the columns p, ci_low and ci_high hold in each file",
        "Their names are alike, but their tests are not. A column whose name has holm is corrected "
        "for several rows, and so is an interval that is called joint. No other one is.",
        rows,
        headed("test", "file"),
        page=rows.groupby("test", sort=False, as_index=False).agg(", ".join),
    )
    return Section("Which test each file holds", [table])
