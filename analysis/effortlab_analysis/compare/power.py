"""From a pilot: what more rows of a comparison could detect, and what they would cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
from scipy.optimize import brentq

from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.decision import choice_of
from effortlab_analysis.compare.race import ALPHA
from effortlab_analysis.compare.study import require_rows
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import dollars

SIZES = (100, 300, 1000, 3000, 10_000, 30_000)


@dataclass(frozen=True, slots=True)
class Power:
    """What more rows could detect, for each arm against the pilot's best, as fractions."""

    simulated: bool
    target: float
    pilot_rows: int
    designs: pd.DataFrame
    """arm, baseline, rows, detectable, and the cost_usd of both arms."""
    cheapest: pd.DataFrame
    """The rows that detect the target, their cost_usd, and whether the budget is `reached`."""

    def __str__(self) -> str:
        lines = [
            *(["Simulated: these figures say nothing about a real model."] * self.simulated),
            f"From {self.pilot_rows:,} rows: the smallest difference, in points, that a 5% test of "
            "one pair detects\n80% of the time. Dollars are for both arms.",
        ]
        for need in self.cheapest.to_dict("records"):
            own = self.designs[self.designs["arm"] == need["arm"]]
            grid = own[["rows", "cost_usd"]].assign(points=100 * own["detectable"])
            grid = grid.rename(columns={"cost_usd": "dollars"})
            cost = "" if math.isnan(need["cost_usd"]) else f", for {dollars(need['cost_usd'])}"
            lines += [
                f"\n{need['arm']} against {need['baseline']}",
                grid.to_string(index=False, na_rep="-", col_space=9, float_format="{:,.2f}".format),
                f"  A difference of {100 * self.target:g} takes {need['rows']:,} rows{cost}"
                f"{'' if need['reached'] else ', which the budget may not cover'}.",
            ]
        return "\n".join(lines)


def power_of(
    comparison: Comparison, target: float | None = None, budget_usd: float | None = None
) -> Power:
    """Find the rows at which a two-sided 5% test of one pair detects `target` 80% of the time."""
    # A race's first rows are a random sample like any other.
    comparison = replace(comparison, settings={**comparison.settings, "race": False})
    if not comparison.is_scored or len(comparison.arms) < 2:
        raise AnalysisError(
            f'Run "{comparison.record.run}" has no difference in score to detect. It needs two '
            "arms, and a truth or a judge under [compare]."
        )
    target = comparison.settings["margin"] if target is None else target
    if not 0 < target < 1:
        raise AnalysisError("The target is a difference in score, such as 0.02 for two points.")
    require_rows(comparison)
    choice, names = choice_of(comparison), comparison.names
    if math.isnan(choice.variance(1, 0)):
        raise AnalysisError("The pilot's rows are all in one cluster. Run one with --sample.")
    costs = comparison.counted.groupby("arm")["price_usd"]
    per_row = costs.agg(lambda arm: arm.sum(skipna=False)) / choice.rows
    sizes = sorted({*SIZES, int(comparison.labelled.sum())})
    designs, cheapest = [], []
    for arm in (arm for arm in range(len(names)) if arm != choice.best):
        pair, usd = (names[arm], names[choice.best]), per_row[arm] + per_row[choice.best]
        needed = partial(
            choice.rows_to_detect, arm=arm, other=choice.best, one_sided_alpha=ALPHA / 2
        )
        designs += [(*pair, n, _detectable(needed, n), n * usd) for n in sizes]
        rows = math.ceil(needed(target))
        cheapest.append((*pair, rows, rows * usd, budget_usd is None or rows * usd <= budget_usd))
    return Power(
        comparison.record.simulated,
        target,
        choice.rows,
        pd.DataFrame(designs, columns=["arm", "baseline", "rows", "detectable", "cost_usd"]),
        pd.DataFrame(cheapest, columns=["arm", "baseline", "rows", "cost_usd", "reached"]),
    )


def _detectable(needed: Callable[[float], float], rows: int) -> float:
    if needed(1.0) > rows:
        return math.nan
    return float(brentq(lambda gap: needed(gap) - rows, 1e-12, 1.0))
