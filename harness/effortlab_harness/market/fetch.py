"""Download daily prices through yfinance, into the long layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd

from effortlab_harness.atomic import replacing
from effortlab_harness.errors import InputError
from effortlab_harness.market.prices import COLUMNS
from effortlab_harness.market.sheets import TICKER_HEADERS, meanings, read_sheets
from effortlab_harness.source import read_text, table_suffix

_YAHOO_NAMES = dict(
    zip(("Open", "High", "Low", "Close", "Adj Close", "Volume"), COLUMNS, strict=True)
)


@dataclass(frozen=True, slots=True)
class Download:
    """The bars that were downloaded, and the tickers that came back short or empty."""

    rows: pd.DataFrame
    missing: list[str]
    """Tickers for which nothing came."""
    short: list[str]
    """Tickers whose prices stop before the others' do."""


def download(tickers: Sequence[str], start: date, end: date | None = None) -> Download:
    """Download daily bars up to and including `end`, but never today's, which may be unfinished."""
    try:
        import yfinance
    except ImportError:
        raise InputError(
            'fetch needs yfinance. Install it with: pip install "effortlab[fetch]"'
        ) from None

    # Every exchange has closed a day by 22:00 UTC.
    finished = (datetime.now(UTC) - timedelta(hours=22)).date()
    last = min(end or finished, finished)
    if start > last:
        raise InputError(f"--start {start} is after the last day to fetch, {last}. Start earlier.")
    tickers = list(dict.fromkeys(tickers))
    try:
        reply = yfinance.download(
            tickers,
            start=start.isoformat(),
            end=(last + timedelta(days=1)).isoformat(),
            interval="1d",
            auto_adjust=False,
            group_by="ticker",
            multi_level_index=True,
            ignore_tz=True,
            progress=False,
        )
    except (OSError, yfinance.exceptions.YFException) as error:
        raise InputError(f"Yahoo could not be reached ({error}). Try again later.") from None
    histories = {}
    for ticker in tickers:
        # yfinance turns symbols into capitals.
        if reply is not None and not reply.empty and ticker.upper() in reply.columns.levels[0]:
            bars = reply[ticker.upper()].rename(columns=_YAHOO_NAMES).reindex(columns=COLUMNS)
            bars = bars.dropna(subset="close").loc[start.isoformat() : last.isoformat()]
            if not bars.empty:
                histories[ticker] = bars.set_axis(bars.index.date)
    if not histories:
        raise InputError(
            f"Yahoo returned no prices from {start} to {last}, so nothing was written. Check the "
            "connection and the symbols (BRK-B, RELIANCE.NS), or wait if it is limiting requests."
        )
    rows = pd.concat(histories, names=["ticker", "date"]).reset_index().rename_axis(columns=None)
    latest = rows["date"].max()
    return Download(
        rows[["date", "ticker", *COLUMNS]],
        [ticker for ticker in tickers if ticker not in histories],
        [
            ticker
            for ticker, bars in histories.items()
            if bars.index[-1] < latest - timedelta(days=5)
        ],
    )


def tickers_in(path: Path) -> list[str]:
    """Read the ticker column of a table, or the words of a `.txt` file."""
    if table_suffix(path) == ".txt":
        return read_text(path, 10_000_000, "a list of tickers").replace(",", " ").split()
    vocabulary, tickers = {"ticker": f"{TICKER_HEADERS} tickers symbols"}, list[str]()
    for sheet in read_sheets([path], lambda names: bool(meanings(names, vocabulary))):
        if not (found := sheet.match(vocabulary)):
            raise sheet.lacks("ticker", 'Call the column "ticker", or list them in a .txt file.')
        tickers += filter(None, sheet.strings(found["ticker"]))
    return tickers


def save(rows: pd.DataFrame, path: Path) -> None:
    """Replace the file in one step, so that a study never reads half of it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            if path.suffix.lower() == ".parquet":
                rows.to_parquet(draft, index=False)
            else:
                rows.to_csv(draft, index=False, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error}). Choose another --out.") from None
