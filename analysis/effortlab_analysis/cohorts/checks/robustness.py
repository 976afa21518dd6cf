"""The effects under other costs, widths and treatments of failure (appendices C, E and F)."""

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.resampling import bootstrap_tables, resample, resampled_row
from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.study import Contrast, Study
from effortlab_analysis.cohorts.effects.pairs import (
    CONTRAST_HEADINGS,
    Comparisons,
    difference,
    effect_row,
    holm_within,
    pivoted,
    primary_scores,
    without,
)
from effortlab_analysis.report.cells import number
from effortlab_analysis.report.document import Block, Section, Table
from effortlab_analysis.report.shared import FAILED

MARKED = "An asterisk marks material benefit or harm before any correction for their number"


def cost_sweep(comparisons: Comparisons) -> pd.DataFrame:
    """Test each effect again at each of the study's other trading costs."""
    study = comparisons.study
    return pd.DataFrame(
        effect_row(
            contrast,
            study.effect(comparisons.difference(contrast).net_bps(study.settings.charge_bps(cost))),
            cost_bps=float(cost),
        )
        for contrast in study.contrasts
        for cost in study.settings.sensitivity_costs_bps
    )


def width_sweep(comparisons: Comparisons) -> pd.DataFrame:
    """Test each effect again with other numbers of names on each side.

    Holm's family is every width of every primary contrast; higher efforts form another.
    """
    study = comparisons.study
    cases = [(c, width) for c in study.contrasts for width in sorted(set(study.settings.widths))]
    differences = [difference(study, *primary_scores(study, c), width) for c, width in cases]
    drawn = resample(comparisons, differences, study.settings.holding_days)
    most_active = (study.chunks >= 0).sum(axis=1).max(initial=0)
    rows = []
    for (contrast, width), of, draws in zip(cases, differences, drawn, strict=True):
        primary = comparisons.is_primary(contrast)
        row = comparisons.row(contrast, of, names_per_side=width, primary=primary)
        if 2 * width > most_active:
            row["reason"] = f"{width} names a side need {2 * width} active names"
        block = resampled_row(comparisons, of, draws)
        rows.append(row | {f"block_{k}": block[k] for k in ("ci_low_bps", "ci_high_bps", "p")})
    sweep = pd.DataFrame(rows)
    return sweep.assign(
        p_holm=holm_within(sweep, ["primary"]),
        block_p_holm=holm_within(sweep, ["primary"], "block_p"),
    )


def failure_analyses(comparisons: Comparisons) -> pd.DataFrame:
    """Test each effect again without the dates, or the chunks, on which a task failed."""
    study, rows = comparisons.study, []
    failed_tasks = study.tasks[study.tasks["state"].isin(FAILED) & (study.tasks["generation"] == 1)]
    for contrast in study.contrasts:
        failed = _failed_cells(study, failed_tasks, contrast)
        removals = {
            "intention to treat": np.zeros_like(failed),
            "complete dates": failed.any(axis=1, keepdims=True) & (study.chunks >= 0),
            "matched chunks": failed,
        }
        for analysis, removed in removals.items():
            pair = [without(scores, removed) for scores in primary_scores(study, contrast)]
            of = (
                difference(study, pair[0], pair[1])
                if removed.any()
                else comparisons.difference(contrast)
            )
            counts = {"cohorts": len(of.cohort_traded), "scores_removed": int(removed.sum())}
            rows.append(comparisons.row(contrast, of, analysis=analysis, **counts))
    return pd.DataFrame(rows)


def robustness_section(comparisons: Comparisons, *, keep_draws: bool) -> Section:
    settings = comparisons.study.settings
    blocks: list[Block] = [
        "These checks reuse the stored scores. None of them replaces the primary estimate.",
        *bootstrap_tables(comparisons, keep_draws=keep_draws),
    ]
    if settings.sensitivity_costs_bps:
        blocks.append(_costs_table(cost_sweep(comparisons)))
    if settings.widths:
        blocks.append(_widths_table(width_sweep(comparisons)))
    return Section(
        "Other costs, widths and resamples",
        [*blocks, _failures_table(failure_analyses(comparisons))],
    )


def _failed_cells(study: Study, failed_tasks: pd.DataFrame, contrast: Contrast) -> Flags:
    """The assets of each task that failed in either arm."""
    ours = failed_tasks[
        (failed_tasks["model"] == contrast.model)
        & (failed_tasks["condition"] == contrast.condition)
        & failed_tasks["effort"].isin([contrast.effort, contrast.baseline])
    ]
    cells = np.zeros(study.chunks.shape, dtype=np.bool_)
    days = study.formation_dates.get_indexer(pd.Index(ours["formation_date"]))
    for day, chunk in zip(days, ours["chunk"], strict=True):
        cells[day] |= (study.chunks[day] == chunk) & (day >= 0)
    return cells


def _starred(rows: pd.DataFrame) -> pd.DataFrame:
    """Add `cell`, the effect with its standard error and its marks."""
    decided = rows["decision"].isin(["material_benefit", "harm"])
    survives = rows["p_holm"] < 0.05 if "p_holm" in rows else False
    stars = decided.astype(int) + (decided & survives)
    cells = zip(rows["mean_bps"], rows["se_bps"], stars, strict=True)
    return rows.assign(
        cell=[
            number(mean, 1) + "*" * n + ("" if pd.isna(se) else f" ({number(se, 1)})")
            for mean, se, n in cells
        ]
    )


def _costs_table(rows: pd.DataFrame) -> Table:
    return Table(
        "cost_sensitivity",
        "The effect at other one-way trading costs, in bps a day",
        f"Standard errors are in brackets. {MARKED}. The effect moves with cost only as far as the "
        "two arms trade different amounts.",
        rows,
        CONTRAST_HEADINGS
        | {f"at {cost}": f"{cost:g} bps" for cost in rows["cost_bps"]}
        | {"reason": ""},
        page=pivoted(_starred(rows), "cost_bps", {"cell": "at {}"}),
    )


def _widths_table(rows: pd.DataFrame) -> Table:
    cells, higher = int(rows["primary"].sum()), int((~rows["primary"]).sum())
    others = f" (higher efforts are a family of their own, of {higher})" if higher else ""
    return Table(
        "widths",
        "The effect at other portfolio widths, in bps a day",
        f"Standard errors are in brackets. {MARKED}, and two mark one that survives Holm's method "
        f"across the {cells} cells{others}. The file adds block-bootstrap intervals.",
        rows,
        CONTRAST_HEADINGS
        | {f"at {width}": f"{width} a side" for width in rows["names_per_side"]}
        | {"reason": ""},
        page=pivoted(_starred(rows), "names_per_side", {"cell": "at {}"}),
    )


def _failures_table(rows: pd.DataFrame) -> Table:
    columns = CONTRAST_HEADINGS | {
        "intention to treat": "Intention to treat",
        "complete dates": "Complete dates",
        "complete dates cohorts": "Cohorts kept",
        "matched chunks": "Matched chunks",
        "matched chunks removed": "Scores removed",
        "reason": "",
    }
    how = (
        "Complete dates drops each formation date on which either arm had a failed task. Matched "
        f"chunks drops only that task's names, from both arms. Standard errors are in brackets. "
        f"{MARKED}."
    )
    title = "The effect without failed tasks, in bps a day"
    if not rows["scores_removed"].any():
        how = "No primary task failed, so leaving out failed dates or chunks changes no effect."
        return Table("failure_analyses", "The effect without failed tasks", how, rows)
    values = {"cell": "{}", "cohorts": "{} cohorts", "scores_removed": "{} removed"}
    page = pivoted(_starred(rows), "analysis", values)
    return Table("failure_analyses", title, how, rows, columns, page=page)
