"""Long tables as arrays of dates by assets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from effortlab_analysis.stats.means import Floats


def wide(
    long: pd.DataFrame, on: str, dates: pd.Index, tickers: pd.Index, columns: Sequence[str]
) -> dict[str, Floats]:
    row = dates.get_indexer(pd.Index(long[on]))
    column = tickers.get_indexer(pd.Index(long["ticker"]))
    known = (row >= 0) & (column >= 0)
    grids = {name: np.full((len(dates), len(tickers)), np.nan) for name in columns}
    for name, grid in grids.items():
        grid[row[known], column[known]] = long[name].to_numpy(np.float64, na_value=np.nan)[known]
    return grids


@dataclass(frozen=True, slots=True)
class OwnValues:
    """What the user's files add to the portfolio's rules."""

    stocks: Mapping[str, Floats] = field(default_factory=dict)
    """`cost_bps`, `borrow_bps` and `market_value`, as formation dates by assets."""
    benchmark: pd.DataFrame | None = None
    """An index's `open_to_close` and `close_to_close`, by date."""
    factors: pd.DataFrame | None = None
    """Fractions by date; if `monthly`, by each month's first day."""
    monthly: bool = False
    features: Mapping[str, Floats] = field(default_factory=dict)
    """The user's features as written, as formation dates by assets."""

    @classmethod
    def of(cls, long: pd.DataFrame, dates: pd.Index, tickers: pd.Index) -> "OwnValues":
        """Build these from rows of the view `own_values`."""
        long = long.astype({"date": "datetime64[s]", "value": float})

        def series(*kinds: str) -> pd.DataFrame | None:
            rows = long[long["kind"].isin(kinds)]
            return rows.pivot(index="date", columns="name", values="value") if len(rows) else None

        def grids(kind: str) -> dict[str, Floats]:
            return {
                str(name): wide(rows, "date", dates, tickers, ["value"])["value"]
                for name, rows in long[long["kind"] == kind].groupby("name")
            }

        monthly = bool((long["kind"] == "monthly_factor").any())
        return cls(
            grids("stock"),
            series("benchmark"),
            series("factor", "monthly_factor"),
            monthly,
            grids("feature"),
        )
