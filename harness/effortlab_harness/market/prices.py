"""Join any number of price tables into one grid of dates and tickers, values as written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.layouts import Bars, is_price_header, read_bars
from effortlab_harness.market.settings import Basis, MarketData
from effortlab_harness.market.sheets import read_sheets
from effortlab_harness.market.trading_days import refuse_sparse
from effortlab_harness.market.vendors import bars_in

COLUMNS = ("open", "high", "low", "close", "adj_close", "volume")
MAX_CELLS = 100_000_000
_NAMED_BY_FILE = (
    " The ticker was taken from the file's name. If a column holds it, give it in the manifest, "
    'as in columns = { ticker = "..." } (--column ticker=... for read).'
)


@dataclass(frozen=True, slots=True)
class Prices:
    """Prices as the files wrote them, before any cleaning."""

    fields: dict[str, pd.DataFrame]
    """Date by ticker. `close` is always there; the rest only if some file has values for them."""
    basis: Basis | None
    layouts: tuple[str, ...]
    files: tuple[Input, ...]
    counts: dict[str, int]
    """Rows that were merged or left out, by cause."""
    unadjusted: frozenset[str] = frozenset()
    """Tickers without an adjusted close, where others have one."""

    def rows(self) -> pd.DataFrame:
        """The long layout, by ticker and date."""
        close = self.fields["close"]
        ticker, day = np.nonzero(close.notna().to_numpy().T)
        rows = pd.DataFrame({"date": close.index[day], "ticker": close.columns[ticker]})
        for name in COLUMNS:
            rows[name] = (
                self.fields[name].to_numpy()[day, ticker] if name in self.fields else np.nan
            )
        return rows


def read_prices(files: Sequence[Input], data: MarketData) -> Prices:
    """Read every price table, and join them into one grid for each field."""
    sheets = read_sheets(
        files, lambda names: is_price_header(names, data), data.encoding, find=bars_in
    )
    tables = [read_bars(sheet, data) for sheet in sheets]
    days = np.unique(np.concatenate([np.unique(table.days) for table in tables]))
    refuse_sparse(days, data.prices)
    tickers = pd.Index(sorted({t for table in tables for t in table.tickers if t}), name="ticker")
    if len(days) * len(tickers) > MAX_CELLS:
        raise InputError(
            f"{data.prices}: {len(days):,} dates by {len(tickers):,} tickers is more than "
            f"{MAX_CELLS:,} cells. Keep only the years that the study needs."
        )
    cells = [
        days.searchsorted(t.days) * len(tickers)
        + tickers.get_indexer(pd.Index(t.tickers))[t.ticker]
        for t in tables
    ]
    index = pd.DatetimeIndex(days.astype("datetime64[ns]"), name="date")
    fields, counts = {}, Counter({"other_series": sum(table.other_series for table in tables)})
    counts["closing_notes"] = sum(table.notes for table in tables)
    counts["empty_files"] = len(set(files) - {table.origin.file for table in tables})
    for name in dict.fromkeys(name for table in tables for name in table.fields):
        grid, repeats = _grid(name, tables, cells, len(days) * len(tickers))
        if name in COLUMNS[:5]:
            # Vendors write a zero where they have no price.
            counts["zero_prices"] += int((grid == 0).sum()) if name == "close" else 0
            grid[grid == 0] = np.nan
        counts["repeated_rows"] = max(counts["repeated_rows"], repeats)
        if not np.isnan(grid).all():
            fields[name] = pd.DataFrame(grid.reshape(len(days), -1), index, tickers, copy=False)
    bases = {table.basis for table in tables}
    if "close" not in fields and "adj_close" in fields:
        fields["close"], bases = fields["adj_close"], {"adjusted"}
    if "close" not in fields:
        raise InputError(f"{data.prices}: no row has a closing price. Check the file.")
    unadjusted: frozenset[str] = frozenset()
    if "adj_close" in fields:
        _refuse_mixed_bases(tables)
        unadjusted = frozenset(tickers[fields["adj_close"].isna().all()])
        # A ticker whose file has one price column has it as both.
        for name, other in (("close", "adj_close"), ("adj_close", "close")):
            lacking = fields[name].isna().all() & fields[other].notna().any()
            if lacking.any():
                counts["one_price_column"] += int(lacking.sum())
                fields[name].loc[:, lacking] = fields[other].loc[:, lacking]
    priced = fields["close"].notna().any()
    counts["empty_tickers"] = int((~priced).sum())
    if not priced.all():
        fields = {name: frame.loc[:, priced] for name, frame in fields.items()}
    layouts = tuple(sorted({table.layout for table in tables}))
    basis = bases.pop() if len(bases) == 1 else None
    return Prices(fields, basis, layouts, tuple(files), dict(+counts), unadjusted)


def _grid(
    name: str, tables: list[Bars], cells: list[NDArray[np.intp]], size: int
) -> tuple[NDArray[np.float64], int]:
    """One field's values in place, and how many of them repeated another."""
    given = [
        (table, at, ~np.isnan(table.fields[name]))
        for table, at in zip(tables, cells, strict=True)
        if name in table.fields
    ]
    grid = np.full(size, np.nan)
    for table, at, known in given:
        # Of two values that differ only by rounding the greater stays, whatever the row order.
        np.fmax.at(grid, at[known], table.fields[name][known])
    for table, at, known in given:
        clash = known & ~np.isclose(grid[at], table.fields[name], rtol=1e-9, atol=0)
        if clash.any():
            row = int(clash.argmax())
            rival, other = next(
                (rival, int(same.argmax()))
                for rival, where, _ in given
                if (same := (where == at[row]) & (rival.fields[name] == grid[at[row]])).any()
            )
            raise InputError(
                f"{table.origin.place(table.lines[row])}: conflicting duplicate. "
                f"{table.tickers[table.ticker[row]]} has {name} {table.fields[name][row]:.12g} on "
                f"{table.days[row]}, but {grid[at[row]]:.12g} in "
                f"{rival.origin.place(rival.lines[other])}. "
                "Keep one daily bar for each ticker and date; intraday bars cannot be used."
                + (_NAMED_BY_FILE if table.layout == "one ticker a file" else "")
            )
    return grid, sum(int(known.sum()) for _, _, known in given) - int((~np.isnan(grid)).sum())


def _refuse_mixed_bases(tables: list[Bars]) -> None:
    both = {
        t: table
        for table in tables
        if {"close", "adj_close"} <= table.fields.keys()
        for t in table.tickers
    }
    for table in tables:
        if len(table.fields.keys() & {"close", "adj_close"}) == 1:
            for ticker in sorted(both.keys() & set(table.tickers)):
                raise InputError(
                    f"{table.origin.label}: {ticker} has one closing price here, but a close and "
                    f"an adjusted close in {both[ticker].origin.label}. Joining them would mix "
                    "price bases. Download its whole history one way."
                )
