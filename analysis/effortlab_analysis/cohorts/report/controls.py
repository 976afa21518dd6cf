"""What the report says of the Fama-MacBeth regressions."""

from collections.abc import Sequence

import pandas as pd

from effortlab_analysis.cohorts.checks.controls import ALONE, BESIDE
from effortlab_analysis.report.cells import listed
from effortlab_analysis.report.document import Section, Table

QUESTION = "Is it new beyond known signals?"


def controls_section(
    rows: pd.DataFrame, controls: Sequence[str], name: str = "fama_macbeth"
) -> Section:
    """Show each score's slope alone and beside the controls."""
    table = Table(
        name,
        "Fama-MacBeth slopes, in bps for each day held",
        "On each formation date, the stocks' returns over the holding period are regressed on the "
        f"score: alone, and beside {listed(list(controls))}. A slope is what one standard "
        "deviation of the score earned, before costs, averaged over dates. Both "
        "regressions use the stocks that have every control. The file has the controls' slopes.",
        rows,
        {"arm": "Arm", "regression": "Regression", "formation_dates": "Dates", "slope_bps": "Slope"}
        | {"ci_low_bps..ci_high_bps": "95% interval", "p_holm": "Holm p", "reason": ""},
    )
    return Section(QUESTION, [table])


def novelty(rows: pd.DataFrame, controls: Sequence[str]) -> str:
    """Say whose scores still predict returns beside the controls."""
    rows = rows[~rows["arm"].isin(controls)] if set(rows["arm"]) - set(controls) else rows
    beside, known = rows[rows["regression"] == BESIDE], listed(list(controls))
    new, lost = _predicting(beside), not_new(rows)
    if beside["p"].isna().all() and not lost:
        return f"{QUESTION} That could not be tested ({beside['reason'].iloc[0]})."
    who = f"the scores of {listed(new, 3)}" if new else "no scores"
    words = f"{QUESTION} Beside {known}, {who} clearly predict returns."
    return f"{words} Those of {listed(lost, 3)} do so only without the controls." if lost else words


def not_new(rows: pd.DataFrame) -> list[str]:
    """The arms whose scores clearly predict returns alone, but not beside the controls."""
    alone, beside = (_predicting(rows[rows["regression"] == each]) for each in (ALONE, BESIDE))
    return [arm for arm in alone if arm not in beside]


def _predicting(rows: pd.DataFrame) -> list[str]:
    return list(rows.loc[(rows["p_holm"] < 0.05) & (rows["slope_bps"] > 0), "arm"])
