"""The sections that show the effects: in the main text, and by the paper's own tests."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.checks import figures
from effortlab_analysis.cohorts.data.study import Settings
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import CONTRAST_HEADINGS, JOINT, with_contrast
from effortlab_analysis.report.cells import MINUS, counted
from effortlab_analysis.report.document import Block, Figure, Section, Table

PAIR = {"arm": "Arm", "baseline": "Baseline"}
MOST_DRAWN = 40
_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month"}


def finding(rows: pd.DataFrame) -> str:
    """Count the clear effects in a table, so that one row is not taken for the result."""
    if not (tested := int(rows["reason"].isna().sum())):
        return "No comparison could be tested."
    if not (found := int(rows["supported"].sum())):
        return "No comparison shows a clear gain or loss."
    return f"There is a clear gain or loss in {found} of {counted(tested, 'comparison')}."


def effect_section(
    family: Family, rows: pd.DataFrame, title: str = "The effect", skipped: int = 0
) -> Section:
    """Show `effects.csv` or `contrasts.csv` in words, a forest plot and a table.

    The first `skipped` rows are on the page elsewhere, and so only in the file.
    """
    settings, page = family.study.settings, rows[skipped:]
    if "effort" in rows:
        name, drawing, headings, which = "effects", "forest", CONTRAST_HEADINGS, ""
        page = figures.by_model(with_contrast(page))
    else:
        name, drawing, headings = "contrasts", "contrast_forest", PAIR
        pairs = "the manifest declared" if family.declared else "differ in one thing"
        which = f"These are the pairs that {pairs}. "
        label = page["arm"] + f" {MINUS} " + page["baseline"]
        page = page.assign(group=page["kind"], label=label, shade=page["kind"].factorize()[0])
    threshold = f"{settings.threshold_bps:g}"
    table = Table(
        name,
        f"Mean net returns and their difference, in bps a day{_period(family)}",
        f"With 95% confidence, all the intervals hold together. A gain lies wholly above "
        f"{threshold}, and a loss wholly below zero.",
        rows,
        headings
        | {"net_bps": "Arm earns", "baseline_net_bps": "Baseline earns", "mean_bps": "Effect"}
        | JOINT
        | {"finding": "Finding", "reason": ""},
        page=page,
    )
    if page.empty:
        return Section(title, [table])
    blocks: list[Block] = [
        f"Each {_PERIODS[settings.formation]}, every arm scores the same stocks, and its portfolio "
        f"{settings.described}. An effect is the mean daily difference between two such "
        f"portfolios, after trading costs. {which}{finding(page)}"
    ]
    if len(page) <= MOST_DRAWN:
        blocks.append(
            Figure(
                drawing,
                "Each arm's net return less its baseline's",
                "Bars are the table's intervals, and a filled marker is a clear gain or loss. The "
                f"dashed line is the smallest gain worth having, {threshold} bps a day.",
                partial(figures.forest, rows=page, threshold_bps=settings.threshold_bps),
                figures.forest_inches(page),
            )
        )
    return Section(title, [*blocks, table])


def _period(family: Family) -> str:
    """The first and last return dates of any pair, to follow a title."""
    days = [index for pair in family.pairs if len(index := family.net(*pair).index)]
    if not days:
        return ""
    return f", from {min(d[0] for d in days):%Y-%m-%d} to {max(d[-1] for d in days):%Y-%m-%d}"


def paper_section(settings: Settings, rows: pd.DataFrame) -> Section:
    table = Table(
        "precision",
        "The effects by the paper's own rule, in bps a day",
        f"Newey-West errors with {settings.lags} lags, and Holm's method across the conditions of "
        "one model and effort. On few dates, or when cohorts share shocks, these intervals hold "
        "the truth less than 95% of the time. So the main text takes the wider of this "
        "interval and the equal-weighted cosine (EWC) one, and widens it for the number of rows.",
        rows,
        CONTRAST_HEADINGS
        | {"mean_bps": "Effect", "se_bps": "SE", "ci_low_bps..ci_high_bps": "Paper's interval"}
        | {"p_holm": "Paper's Holm p", "paper_decision": "Paper's decision"}
        | {"reason": ""},
        page=with_contrast(rows),
    )
    return Section("The paper's own tests", [table])
