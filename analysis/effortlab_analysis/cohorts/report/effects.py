"""The sections that show the effects of effort (the paper's sections 4.3 and 5.1)."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.checks import figures
from effortlab_analysis.cohorts.data.study import Settings
from effortlab_analysis.cohorts.effects.pairs import (
    CONTRAST_HEADINGS,
    DECIDED,
    INTERVAL,
    with_contrast,
)
from effortlab_analysis.report.cells import counted
from effortlab_analysis.report.document import Figure, Section, Table

_UNCLEAR = dict.fromkeys(DECIDED, "could be chance") | {
    "no_material_benefit": "no gain worth having",
    "inconclusive": "could not tell",
}


def finding(rows: pd.DataFrame) -> str:
    """What a table of `effects` shows, so that one row's decision is not taken for a result."""
    if not (tested := int(rows["reason"].isna().sum())):
        return "No comparison could be tested."
    found = int(rows["supported"].sum()) or "none"
    return f"There is a clear gain or loss in {found} of {counted(tested, 'comparison')}."


def findings_column(rows: pd.DataFrame) -> pd.Series:
    clear = rows["decision"].map({"material_benefit": "gain", "harm": "loss"})
    return clear.where(rows["supported"], rows["decision"].map(_UNCLEAR))


def effects_section(settings: Settings, rows: pd.DataFrame) -> Section:
    """`rows` are the `effects`, with each arm's own net return."""
    threshold, page = f"{settings.threshold_bps:g}", with_contrast(rows)
    table = Table(
        "effects",
        "Each portfolio's net return and their difference, in bps a day",
        f"A gain must be clearly above {threshold}, and a gain or loss must survive the "
        "correction for the number of rows.",
        rows,
        CONTRAST_HEADINGS
        | {"baseline_net_bps": "Baseline earns", "net_bps": "Effort earns", "mean_bps": "Effect"}
        | {INTERVAL: "95% interval", "finding": "Finding", "reason": ""},
        page=page.assign(finding=findings_column(rows)),
    )
    if rows.empty:
        return Section("The effect", [table])
    introduction = (
        f"On each date a model scored the same stocks at each effort. Each effort's portfolio "
        f"{settings.described}, for {counted(settings.holding_days, 'day')}. The effect is the "
        f"daily difference between two such portfolios, after trading costs. {finding(rows)}"
    )
    forest = Figure(
        "forest",
        "The effect of reasoning on net return",
        "Bars are 95% intervals, and a filled marker is a clear gain or loss. The dashed line is "
        f"the smallest gain worth having, {threshold} bps a day.",
        partial(figures.forest, rows=page, threshold_bps=settings.threshold_bps),
        height_inches=0.6 + 0.2 * (len(rows) + 1.3 * rows["model"].nunique()),
    )
    return Section("The effect", [introduction, forest, table])


def paper_section(settings: Settings, rows: pd.DataFrame) -> Section:
    table = Table(
        "precision",
        "The effects by the paper's own rule, in bps a day",
        f"Newey-West errors with {settings.lags} lags, and Holm's method across the conditions of "
        "one model and effort. On few dates, or when cohorts share shocks, these intervals hold "
        "the truth less than 95% of the time. So the rest of this report takes the wider of this "
        "interval and the equal-weighted cosine (EWC) one, and the larger p-value, and corrects "
        "that across all rows.",
        rows,
        CONTRAST_HEADINGS
        | {"mean_bps": "Effect", "se_bps": "SE", "ci_low_bps..ci_high_bps": "Paper's interval"}
        | {"p_holm": "Paper's Holm p", "paper_decision": "Paper's decision"}
        | {"p_holm_all": "Calibrated Holm p", "reason": ""},
        page=with_contrast(rows),
    )
    return Section("The paper's own tests", [table])
