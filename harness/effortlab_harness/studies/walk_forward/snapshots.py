"""The study's inputs as the tables of `walk_forward.sql`, a month to a part."""

from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa

from effortlab_harness.job import Snapshot
from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.walk_forward.windows import Window


def snapshots(
    panel: Panel,
    unscaled: pd.DataFrame,
    windows: Sequence[Window],
    moments: Sequence[tuple[pd.DataFrame, pd.DataFrame]],
    horizon: int,
) -> Iterator[Snapshot]:
    """Yield the study's inputs for the store, so that the analysis needs no file."""
    yield from _by_month("walk_unscaled", unscaled)

    tickers = sorted(unscaled.index.unique("ticker"))
    first, last = panel.dates.searchsorted([windows[0].train[0], windows[-1].test[-1]])
    returns = {
        name: frame[tickers].iloc[first : last + horizon + 1].stack()
        for name, frame in (
            ("close_to_close", panel.close_to_close),
            ("open_to_close", panel.open_to_close),
        )
    }
    yield from _by_month("walk_returns", pd.DataFrame(returns).rename_axis(["date", "ticker"]))

    for window, (mean, sd) in zip(windows, moments, strict=True):
        universe = pd.DataFrame(
            {
                "month": window.month,
                "train_start": window.train[0],
                "train_end": window.train[-1],
                "test_start": window.test[0],
                "test_end": window.test[-1],
                "ticker": window.liquidity.index,
                "rank": range(1, len(window.liquidity) + 1),
                "liquidity": window.liquidity.to_numpy(),
            }
        )
        yield _snapshot("walk_universes", window.month, universe)
        both = pd.concat({"mean": mean, "sd": sd}, names=["statistic"]).reset_index()
        yield _snapshot("walk_moments", window.month, both.assign(month=window.month))


def _by_month(name: str, rows: pd.DataFrame) -> Iterator[Snapshot]:
    flat = rows.reset_index()
    for _, part in flat.groupby(flat["date"].dt.to_period("M")):
        yield _snapshot(name, part["date"].iloc[0], part)


def _snapshot(name: str, month: pd.Timestamp, rows: pd.DataFrame) -> Snapshot:
    table = pa.Table.from_pandas(rows, preserve_index=False)
    fields = [
        field.with_type(pa.date32()) if pa.types.is_timestamp(field.type) else field
        for field in table.schema
    ]
    return Snapshot(name, f"{month:%Y-%m}", table.cast(pa.schema(fields)))
