"""News: one row for each story and ticker, with the moment at which it became available."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from effortlab_harness.errors import InputError
from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.dates import read_moments
from effortlab_harness.market.membership import split_tickers
from effortlab_harness.market.renames import spellings
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    Sheet,
    find_files,
    loosely,
    meanings,
    read_sheets,
    ticker_in_name,
    without_footer,
)

COLUMNS = ["ticker", "published_at", "publisher", "title", "text"]
_PART_ROWS = 4096
_VOCABULARY = {
    "ticker": f"{TICKER_HEADERS} tickers symbols stocks related",
    "published_at": "publishedat published publishedutc timepublished publisheddate pubdate "
    "publishdate publicationdate providerpublishtime datetime timestamp createdat date time",
    "clock": "time",
    "publisher": "publisher source sourcename provider site outlet",
    "title": "title headline headlines articletitle heading",
    "text": "text content body article fulltext articletext story summary description",
}
_COUNTED = {
    "duplicates": "News rows that repeat a ticker, title and text, merged into the earliest",
    "empty": "News rows with no ticker, or with neither title nor text, left out",
    "unlinked": "News rows on tickers that have no prices, left out",
    "date_only": "News rows with no time of day, or stamped midnight, counted from the day's end",
}
_END_OF_DAY = time(23, 59, 59)
_ADVICE = (
    'Name it in the manifest, as in news_columns = {{ {0} = "..." }} (--column {0}=... for read).'
)


@dataclass(frozen=True, slots=True)
class News:
    """The stories that were read, with counts of the rows that were merged or left out."""

    rows: pd.DataFrame
    stories: int
    duplicates: int
    empty: int
    """Rows with no ticker, or with neither title nor text."""
    date_only: int
    unlinked: int

    def notes(self) -> dict[str, str]:
        """Say what reading did, as sentences with their kinds."""
        counts = {name: getattr(self, name) for name in _COUNTED}
        return {f"{_COUNTED[n]}: {count:,}.": f"news_{n}" for n, count in counts.items() if count}


def load_news(data: MarketData, tickers: Collection[str] | None = None) -> News:
    """Read rows of `COLUMNS` and `available_at`, in UTC and oldest first; absent text is empty.

    Stories are linked to `tickers`, or else to the companies file: `AAPL.US` finds `AAPL`, and a
    symbol finds its PERMNO.
    """
    if data.news is None:
        raise InputError('The study has no news file. Add news = "..." to the manifest.')
    companies = (
        load_companies(data) if data.companies else pd.DataFrame(columns=["ticker", "symbol"])
    )
    known = set(companies["ticker"] if tickers is None else tickers)
    symbols = companies[companies["ticker"].isin(known)].drop_duplicates("symbol", keep=False)
    links = dict(zip(symbols["symbol"], symbols["ticker"], strict=True)) | {t: t for t in known}
    links = spellings(data, known) | links
    return read_news(find_files(data.news), data, links)


def read_news(files: Sequence[Path], data: MarketData, links: dict[str, str] | None = None) -> News:
    """Read news files into one row for each story and ticker, with repeats merged."""

    def is_header(names: Sequence[str]) -> bool:
        found = meanings(names, _VOCABULARY, data.news_columns)
        return "published_at" in found and bool(found.keys() & {"title", "text"})

    parts, footers = list[pd.DataFrame](), 0
    for sheet in read_sheets(files, is_header, data.encoding):
        body = without_footer(sheet)
        footers += sheet.left_out + len(sheet) - len(body)
        parts += _stories(body, data, among_several=len(files) > 1)
    rows = pd.concat(parts, ignore_index=True)
    date_only = int(rows.pop("date_only").sum())
    exact = links or {}
    # A story on RELIANCE is about RELIANCE.NS, unless two listings share that symbol.
    stems = {symbol: re.sub(r"\.[A-Z]{2,}$", "", _bare(symbol)) for symbol in exact}
    shared = Counter(stems.values())
    loose = {stem: exact[symbol] for symbol, stem in stems.items() if shared[stem] == 1}
    loose |= {_bare(symbol): ticker for symbol, ticker in sorted(exact.items())}
    linked = {
        cell: [exact.get(t) or loose.get(_bare(t), t) for t in split_tickers(cell)]
        for cell in rows["ticker"].unique()
    }
    # Articles are long, so they are sorted and compared by digest, and copied once.
    keys = (
        rows.drop(columns="text")
        .assign(ticker=rows["ticker"].astype(object).map(linked))
        .explode("ticker")
    )
    usable = keys["ticker"].notna() & (keys["digest"] != _digest("", ""))
    if not usable.any():
        raise InputError(
            f"{files[0]}: no row has both a ticker and a title or text. Check the file."
        )
    # Each ticker keeps its earliest copy, so a later one changes nothing that was already known.
    merged = (
        keys[usable]
        .astype({"ticker": str})
        .sort_values(["published_at", "ticker", "title", "digest", "publisher"])
        .drop_duplicates(["ticker", "digest"])
    )
    stories, text = merged["digest"].nunique(), rows["text"].array.take(merged.index.to_numpy())
    merged = merged.drop(columns="digest").reset_index(drop=True).assign(text=text)
    merged.insert(
        2, "available_at", merged["published_at"] + pd.Timedelta(hours=data.news_delay_hours)
    )
    unlinked = int((~merged["ticker"].isin(set(exact.values()))).sum()) if exact else 0
    duplicates, empty = int(usable.sum()) - len(merged), int((~usable).sum()) + footers
    return News(merged, stories, duplicates, empty, date_only, unlinked)


def _bare(ticker: str) -> str:
    """Reduce a ticker to what vendors agree on: they differ over `.US`, and BRK.B or BRK-B."""
    return loosely(ticker).removesuffix(".US").replace("-", ".")


def _digest(title: str, text: str) -> str:
    return hashlib.blake2b(f"{title}\0{text}".encode(), digest_size=16).hexdigest()


def _stories(sheet: Sheet, data: MarketData, among_several: bool) -> Iterator[pd.DataFrame]:
    found = sheet.match(_VOCABULARY, data.news_columns)
    for column in ("published_at", "title"):
        if column not in found and (column != "title" or "text" not in found):
            raise sheet.lacks(column, _ADVICE.format(column))
    blanks = dict.fromkeys(("ticker", "publisher", "title", "text"), "")
    if "ticker" not in found:
        blanks["ticker"] = ticker_in_name(sheet.origin)
        if not _is_ticker(blanks["ticker"], among_several):
            advice = f"{_ADVICE.format('ticker')} Or name each file for its stock, as in AAPL.csv."
            raise sheet.lacks("ticker", advice)
    published, date_only = _published(sheet, found, data)
    for start in range(0, len(sheet), _PART_ROWS):
        span = slice(start, start + _PART_ROWS)
        part = replace(sheet, columns=[c[span] for c in sheet.columns], lines=sheet.lines[span])
        cells = {
            name: [_tidy(cell) for cell in part.strings(found[name])]
            if name in found
            else [blank] * len(part)
            for name, blank in blanks.items()
        }
        rows = pd.DataFrame(cells).assign(digest=list(map(_digest, cells["title"], cells["text"])))
        rows.insert(1, "published_at", published[span])
        yield rows.assign(date_only=date_only[span])


def _is_ticker(name: str, among_several: bool) -> bool:
    """Tell whether a file is named for a stock, as `news.csv` and `2024.csv` are not."""
    if re.fullmatch(r"(?i)news|data|feed|all|part.*|(19|20)\d\d.*", name) and name != "ALL":
        return False
    spelled = name.upper() if among_several and len(name.partition(".")[0]) <= 5 else name
    return bool(re.fullmatch(r"[A-Z\d][A-Z\d.&-]*", spelled))


def _tidy(cell: str) -> str:
    """Normalise a story's text, so that it is the same whichever system saved it."""
    return unicodedata.normalize("NFC", cell).replace("\r\n", "\n")


def _published(
    sheet: Sheet, found: dict[str, int], data: MarketData
) -> tuple[pd.DatetimeIndex, NDArray[np.bool_]]:
    """Each row's instant, and whether only its date is known."""
    column = found["published_at"]
    if "clock" in found and not any(":" in cell for cell in sheet.strings(column)):
        joined = pa.array(
            sheet.strings(column) + " " + sheet.strings(found["clock"]), pa.large_string()
        )
        sheet, column = Sheet(sheet.origin, [sheet.names[column]], [joined], sheet.lines), 0
    moments, rows = read_moments(sheet, column, data.date_order)
    zone = ZoneInfo(data.news_time_zone) if data.news_time_zone else None
    # Times that all fall on midnight are dates that some program padded.
    padded = len(moments) > 2 and all(
        isinstance(m, datetime) and m.time() == time() for m in moments
    )
    mostly_timed = sum(isinstance(m, datetime) for m in moments) > len(moments) / 2
    instants, date_only = [], []
    for at, written in enumerate(moments):
        moment = written
        if moment and not isinstance(moment, datetime) and mostly_timed and zone:
            moment = datetime.combine(moment, _END_OF_DAY)
        elif data.news_midnight == "end-of-day":
            moment = _past_midnight(moment, data)
        date_only.append(moment is not written)
        if not isinstance(moment, datetime) or padded:
            raise sheet.refuse(
                int(np.argmax(rows == at)),
                column,
                "gives no time of day, so the story may have come out after a decision. Give the "
                "time of publication, or 23:59 on its date.",
            )
        if moment.tzinfo is None and zone is None:
            raise sheet.refuse(
                int(np.argmax(rows == at)),
                column,
                "names no time zone. Set news_time_zone in the manifest, such as "
                '"America/New_York" or "UTC" (--time-zone for read).',
            )
        # When clocks change, the later of the two readings cannot leak.
        readings = (
            [moment]
            if moment.tzinfo
            else [moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
        )
        instants.append(max(reading.astimezone(UTC) for reading in readings))
    published = pd.DatetimeIndex(instants, dtype="datetime64[us, UTC]")
    return published[rows], np.array(date_only)[rows]


def _past_midnight(moment: date | None, data: MarketData) -> date | None:
    """The day's end, for a date that a feed padded with 00:00 and then perhaps turned into UTC."""
    if not isinstance(moment, datetime) or moment.second or moment.minute % 15:
        return moment
    zones = filter(None, (data.news_time_zone, data.time_zone)) if moment.tzinfo else ()
    for local in moment, *(moment.astimezone(ZoneInfo(zone)) for zone in zones):
        if local.time() == time():
            return datetime.combine(local, _END_OF_DAY, local.tzinfo)
    return moment
