"""What `effortlab power` prints for a cohort study."""

import pandas as pd

from effortlab_analysis.cohorts import Power, side_by_side
from effortlab_analysis.report import counted, dollars, number, places, trading_days

_WIDER = (
    "Sharp can exceed book where the arms differ by a lasting lean on features that paid in this\n"
    "period, because its interval allows for that being luck."
)
_ONE_GENERATION = (
    "Only one generation is shown. To judge more, the pilot must reach dates that\n"
    "[study.audit] asks again, at least as many as a cohort is held."
)


def power_lines(found: Power, max_generations: int) -> list[str]:
    key = ["model", "condition", "effort", "baseline"]
    lines = [
        *(["Simulated: these figures say nothing about a real model."] if found.simulated else []),
        "The smallest effect on net return, in bps a day, that the report would find 80% of the",
        "time, allowing for the number of its comparisons. Costs are for both arms.",
        "book is the paper's estimate, all_scores measures the same gain from every score, and",
        "sharp is that on hedged returns: the stock-specific gain.",
        f"A year has about 250 dates, and the manifest has {found.planned_dates:,}.",
    ]
    if (found.designs["generations"] > 1).any():
        lines.append(
            "A column xN is the estimate before it with N generations, at N times the cost."
        )
    grids = dict(iter(found.designs.groupby(key)))
    for name, cheapest in found.cheapest.groupby(key, sort=False):
        where = ", ".join(filter(None, map(str, name[:2])))
        heading = "{}: {} against {}".format(where, *name[2:])
        lines += ["", f"{heading}, from {cheapest['pilot_dates'].iloc[0]:,} complete dates"]
        if name in grids:
            lines.append(_grid(grids[name]))
        lines += [f"  {row['estimator']}: {_verdict(row)}" for _, row in cheapest.iterrows()]
    if len(found.designs) and not found.cheapest["reached"].any():
        lines += ["", "No design reaches the target. Try a larger --target, or wider limits."]
    both = side_by_side(found.designs, "dates", "generations")
    if (both["se_bps"] > both["se_bps_book"]).any():
        lines += ["", _WIDER]
    if max_generations > 1 and set(found.designs["generations"]) == {1}:
        lines += ["", _ONE_GENERATION]
    return lines


def _grid(designs: pd.DataFrame) -> str:
    """One row for each length, and one column for each estimator and number of generations."""
    once = designs[designs["generations"] == 1].groupby("dates")[["requests", "cost_usd"]].first()
    table = once.rename(columns={"cost_usd": "dollars"})
    for (estimator, generations), rows in designs.groupby(["estimator", "generations"], sort=False):
        name = f"{estimator}" if generations == 1 else f"x{generations}"
        sizes = rows.set_index("dates")["mde_bps"]
        table.insert(len(table.columns), name, sizes, allow_duplicates=True)
    whole = "{:,.0f}".format
    return table.reset_index().to_string(
        index=False,
        na_rep="-",
        col_space=5,
        float_format=_bps,
        formatters={"dates": whole, "requests": whole, "dollars": "{:,.2f}".format},
    )


def _bps(value: float) -> str:
    """A projection is good to two digits."""
    return number(value, places(value))


def _verdict(row: pd.Series) -> str:
    if pd.isna(row["dates"]):
        return f"{row['reason']}."
    cost = "at an unknown price" if pd.isna(row["cost_usd"]) else f"for {dollars(row['cost_usd'])}"
    design = f"{counted(row['dates'], 'date')} x {counted(row['generations'], 'generation')} {cost}"
    if row["reached"]:
        return f"the cheapest design to detect {row['target_bps']:g} is {design}."
    best, needed = f"{_bps(row['mde_bps'])}, from {design}", trading_days(row["dates_needed"])
    return f"{row['target_bps']:g} is out of reach; at best {best}. It would take about {needed}."
