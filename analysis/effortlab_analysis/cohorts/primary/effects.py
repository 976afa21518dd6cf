"""The headline effects, and which of them the report may claim (sections 4.3 and 5.1)."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.primary import figures
from effortlab_analysis.cohorts.primary.data import Contrast
from effortlab_analysis.cohorts.primary.pairs import (
    AUDIT,
    CONTRAST_HEADINGS,
    WHOLE,
    Comparisons,
    holm_within,
    with_contrast,
)
from effortlab_analysis.report.cells import counted
from effortlab_analysis.report.document import Figure, Section, Table
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import PairedEffect

LEADING = [
    *Contrast._fields,
    *("return_dates", "mean_bps", "se_bps", "ci_low_bps", "ci_high_bps", "p", "p_holm", "decision"),
]


def effects(
    comparisons: Comparisons, contrasts: Sequence[Contrast], sample: str = WHOLE
) -> pd.DataFrame:
    """Each effort against its baseline.

    `p_holm` is the paper's, across conditions. The headline speaks for the whole study, so a claim
    must survive `p_holm_all`, which counts every model and effort too.
    """
    rows = pd.DataFrame(
        [
            comparisons.row(c, comparisons.difference(c, sample), primary=comparisons.is_primary(c))
            for c in contrasts
        ],
        columns=[*Contrast._fields, "primary", *(field.name for field in fields(PairedEffect))],
    )
    rows["p_holm"] = holm_within(rows, ["model", "effort"])
    # On the audit's few dates Newey-West's smallest p-values are far too small for Holm to mend.
    tests = ["p", "ewc_p"] if sample == AUDIT else ["p"]
    rows["p_holm_all"] = holm(rows[tests].max(axis="columns"))
    threshold = comparisons.study.settings.threshold_bps
    benefit = (rows["decision"] == "material_benefit") & (rows["ewc_low_bps"] > threshold)
    harm = (rows["decision"] == "harm") & (rows["ewc_high_bps"] < 0)
    rows["supported"] = (benefit | harm) & (rows["p_holm_all"] < 0.05)
    return rows[[*LEADING, *(name for name in rows if name not in LEADING)]]


def finding(rows: pd.DataFrame) -> str:
    """What a table of `effects` shows, so that one row's decision is not taken for a result."""
    tested = int(rows["reason"].isna().sum())
    if not tested:
        return "No comparison could be tested."
    apparent = int(rows["decision"].isin(["material_benefit", "harm"]).sum())
    shown = (
        "The paper's rule finds material benefit or harm in "
        f"{apparent or 'none'} of {counted(tested, 'comparison')}"
    )
    if not apparent:
        return f"{shown}."
    return f"{shown}, and the stricter checks support {int(rows['supported'].sum()) or 'none'}."


def effects_section(comparisons: Comparisons) -> Section:
    settings, rows = comparisons.study.settings, effects(comparisons, comparisons.study.contrasts)
    threshold = f"{settings.threshold_bps:g}"
    page = with_contrast(rows)
    table = Table(
        "effects",
        "The effect of reasoning on net return, in bps a day",
        f"The decision is material benefit if the interval lies above {threshold}, harm if it "
        f"lies below 0, no material benefit if the one-sided upper bound is below {threshold}, "
        "and otherwise inconclusive. Holm's method adjusts p across the conditions of one model "
        "and effort.",
        rows,
        CONTRAST_HEADINGS
        | {
            "return_dates": "Dates",
            "mean_bps": "Effect",
            "se_bps": "SE",
            "ci_low_bps..ci_high_bps": "95% interval",
            "p": "p",
            "p_holm": "Holm p",
            "decision": "Decision",
            "reason": "",
        },
        page=page,
    )
    if rows.empty:
        return Section("The effect of reasoning", ["No model has two efforts to compare.", table])
    forest = Figure(
        "forest",
        "The effect of reasoning on net return",
        f"Thick bars are 95% Newey-West intervals with {settings.lags} lags; the thin bars "
        "under them are cosine (EWC) intervals, which allow for longer dependence. The dashed "
        "line is the smallest gain worth having, "
        f"{threshold} bps a day. A filled marker is a supported benefit or harm.",
        partial(figures.forest, rows=page, threshold_bps=settings.threshold_bps),
        height_inches=0.9 + 0.2 * (len(rows) + 1.3 * rows["model"].nunique()),
    )
    precision = Table(
        "precision",
        "Precision, and what survives the stricter checks, in bps a day",
        "The bounds are one-sided, at 95%. The detectable effect is the smallest true effect that "
        "this study would find four times in five. Newey-West intervals are too narrow when "
        "cohorts share shocks, so a benefit or harm is supported only if the EWC interval agrees "
        "and p stays below 0.05 after Holm's method across all the rows.",
        rows[[*Contrast._fields, *(name for name in rows if name not in LEADING)]],
        CONTRAST_HEADINGS
        | {
            "lower_bound_bps": "Lower bound",
            "upper_bound_bps": "Upper bound",
            "mde_bps": "Detectable effect",
            "ewc_low_bps..ewc_high_bps": "EWC interval",
            "p_holm_all": "Holm p, all rows",
            "supported": "Supported",
            "reason": "",
        },
        page=page,
    )
    introduction = (
        "Each effect is the mean daily difference in net return between two portfolios that "
        "differ only in how hard the model was asked to reason. Inconclusive does not mean zero: "
        f"it means that these dates cannot tell. {finding(rows)}"
    )
    return Section("The effect of reasoning", [introduction, forest, table, precision])
