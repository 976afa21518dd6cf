"""The comparisons that a report answers for: of efforts, or of any pairs of arms."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from effortlab_analysis.cohorts.data.study import Pair
from effortlab_analysis.cohorts.effects import tables
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import Comparisons
from effortlab_analysis.cohorts.effects.power import Pilot, pilots
from effortlab_analysis.report.cells import listed


@dataclass(frozen=True, slots=True)
class Lead:
    """The one family of tests that the main text rests on."""

    family: Family
    rows: pd.DataFrame
    """As in `effects.csv` or `contrasts.csv`, with each row's `pair`."""
    pilots: Mapping[Pair, Pilot]
    of_efforts: bool

    @classmethod
    def efforts(cls, family: Family) -> "Lead":
        """More reasoning minus less, whichever effort is the baseline."""
        named = {each.upward.arms: each.upward for each in family.study.contrasts}
        rows = tables.effects(Comparisons(family.portfolios), list(named.values()))
        found = dict(zip(named, pilots(family.portfolios, ["book"], named), strict=True))
        return cls(family, rows.assign(pair=pd.Series(list(named), dtype=object)), found, True)

    @classmethod
    def pairs(cls, family: Family, rows: pd.DataFrame) -> "Lead":
        """Every pair of the family, from the rows of `contrasts.csv`."""
        rows = rows.assign(return_dates=rows["rows"], pair=pd.Series(family.pairs, dtype=object))
        return cls(family, rows, family.pilots(), False)

    def found(self, *findings: str) -> pd.DataFrame:
        """The rows with any of these findings."""
        return self.rows[self.rows["finding"].isin(findings)]

    @property
    def winners(self) -> pd.DataFrame:
        """The clear differences, largest first, each turned so that its first arm did better."""
        losses = self.found("loss")
        turned = losses.assign(
            pair=pd.Series([Pair(*pair[::-1]) for pair in losses["pair"]], losses.index, object),
            mean_bps=-losses["mean_bps"],
            joint_low_bps=-losses["joint_high_bps"],
            joint_high_bps=-losses["joint_low_bps"],
        )
        swaps = {"net_bps": "baseline_net_bps"}
        if not self.of_efforts:
            swaps |= {"arm": "baseline", "cost_usd": "baseline_cost_usd"}
        turned = turned.rename(columns=swaps | {b: a for a, b in swaps.items()})
        both = pd.concat([self.found("gain"), turned])
        return both.sort_values("mean_bps", ascending=False, kind="stable")

    def names(self, rows: pd.DataFrame) -> str:
        """Name some of the rows, as in "gpt (low against none; masked input)"."""
        if not self.of_efforts:
            return listed(list(rows["arm"] + " against " + rows["baseline"]), 4)
        by_model = rows.sort_index().groupby("model", sort=False)
        return listed([f"{model} ({efforts_of(own)})" for model, own in by_model])


def efforts_of(rows: pd.DataFrame) -> str:
    """Name one model's contrasts, as in "low against none; masked input"."""
    efforts, baselines, conditions = (
        listed(list(dict.fromkeys(rows[name]))) for name in ("effort", "baseline", "condition")
    )
    return f"{efforts} against {baselines}; {conditions} input"


def arms_of(rows: pd.DataFrame) -> str:
    """Name each model and effort once, with its one condition or the number of them."""
    names = []
    for (model, effort), group in rows.groupby(["model", "effort"], sort=False):
        where = group["condition"].iloc[0] if len(group) == 1 else f"{len(group)} conditions"
        names.append(f"{model} {effort} ({where})")
    return listed(names, most=3)
