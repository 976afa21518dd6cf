"""Reliability, tokens and dollars (section 6), and inference cost in bps (equation 3)."""

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.study import Contrast, Study
from effortlab_analysis.cohorts.effects.pairs import CONTRAST_HEADINGS, with_contrast
from effortlab_analysis.report.cells import counted, roughly
from effortlab_analysis.report.document import Block, Section, Table
from effortlab_analysis.report.shared import (
    FAILED,
    TAKEN_DECIMALS,
    TAKEN_HEADINGS,
    failures_table,
    repairs_block,
    taken_by,
)


def inference_costs(study: Study, effects: pd.DataFrame) -> pd.DataFrame:
    """What each contrast's extra reasoning cost, in the primary generation."""
    tasks = study.tasks[(study.tasks["generation"] == 1) & (study.tasks["state"] != "missed")]
    by_arm = tasks.groupby(["model", "condition", "effort"])
    spent = by_arm["cost_usd"].sum(min_count=1).to_dict()
    dates = by_arm["formation_date"].nunique().to_dict()
    rows = effects[[*Contrast._fields, "mean_bps"]].copy()
    contrasts = [Contrast(*row[:-1]) for row in rows.itertuples(index=False)]
    for position, prefix in enumerate(("", "baseline_")):
        arms = [contrast.arms[position] for contrast in contrasts]
        rows[f"{prefix}cost_usd"] = np.array([spent.get(arm, np.nan) for arm in arms])
        rows[f"{prefix}dates"] = np.array([dates.get(arm, np.nan) for arm in arms])
    rows["extra_usd"] = rows["cost_usd"] - rows["baseline_cost_usd"]
    a_day = rows["cost_usd"] / rows["dates"] - rows["baseline_cost_usd"] / rows["baseline_dates"]
    a_day /= study.settings.period
    capital = study.settings.capital_usd
    gained = effects["supported"] & (effects["mean_bps"] > 0)
    return rows.assign(
        extra_usd_a_day=a_day,
        capital_usd=capital,
        inference_bps=1e4 * rows["extra_usd"] / capital,
        inference_bps_a_day=1e4 * a_day / capital,
        break_even_usd=1e4 * a_day.clip(lower=0) / effects["mean_bps"].where(gained),
        break_even_cautious_usd=1e4 * a_day.clip(lower=0) / effects["joint_low_bps"].where(gained),
    )


def compute(study: Study) -> pd.DataFrame:
    """Total each model's tasks, tokens and dollars, with its rate of failure."""
    primary = study.tasks[study.tasks["generation"] == 1]
    failed = primary["state"].isin(FAILED).groupby(primary["model"]).mean()
    rows = taken_by(study.record, study.tasks, ["model"])
    return rows.assign(primary_failure_rate=rows["model"].map(failed))


def reliability_section(study: Study) -> Section:
    record, tasks = study.record, study.tasks
    primary = tasks["generation"] == 1
    imputed = sum(int(scores.imputed.sum()) for scores in study.scores.values())
    scored = sum(int((~np.isnan(scores.signal)).sum()) for scores in study.scores.values())
    blocks: list[Block] = [
        f"Of {counted(scored, 'score')} in {counted(len(tasks), 'task')}, {imputed:,} were imputed "
        "as neutral, because the task failed or its reply left the asset out. Reliability is a "
        "matter apart from return: an effort can follow the format better and earn no more.",
        failures_table(record, tasks[primary], title="Task outcomes in the primary generation"),
    ]
    if not primary.all():
        later = failures_table(record, tasks[~primary]).rows
        how = f"Of {counted(int(later['tasks'].sum()), 'task')}, {later['failed'].sum():,} failed."
        blocks.append(Table("audit_failures", "Task outcomes in later generations", how, later))
    return Section("Reliability", [*blocks, repairs_block(record)])


def cost_section(study: Study, costs: pd.DataFrame) -> Section:
    totals = Table(
        "compute",
        "Compute, cost and reliability by model, over the whole run",
        "All generations and efforts. Models that ran more efforts did more work, so these totals "
        "do not compare efficiency.",
        compute(study),
        {"model": "Model", "tasks": "Tasks"}
        | TAKEN_HEADINGS
        | {"primary_failure_rate": "Primary tasks failed"},
        decimals=TAKEN_DECIMALS,
        percent=["primary_failure_rate"],
    )
    blocks: list[Block] = [
        "The same answers can run any amount of capital, so dollars are kept apart from returns.",
        totals,
    ]
    if len(costs):
        break_even = "break_even_usd", "break_even_cautious_usd"
        blocks.append(
            Table(
                "inference_costs",
                "What the extra reasoning cost",
                f"The primary generation, against a capital of ${study.settings.capital_usd:,.0f}. "
                "Every effect is before this cost. Only a supported gain has a break-even "
                "capital, above which it covers the extra inference; the cautious one takes the "
                "gain at the low end of its interval.",
                costs,
                CONTRAST_HEADINGS
                | {
                    "extra_usd": "Extra in all ($)",
                    "extra_usd_a_day": "Extra a day ($)",
                    "mean_bps": "Effect (bps a day)",
                    "break_even_usd": "Break-even capital ($)",
                    "break_even_cautious_usd": "Cautious ($)",
                },
                decimals={"extra_usd_a_day": 4} | dict.fromkeys(break_even, 0),
                page=with_contrast(costs).assign(**{c: costs[c].map(roughly) for c in break_even}),
            )
        )
    return Section("Tokens and dollars", blocks)
