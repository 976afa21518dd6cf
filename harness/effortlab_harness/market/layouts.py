"""Turn one table of prices, in whatever layout, into rows of date, ticker and fields."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.rows import Origin
from effortlab_harness.market import crsp
from effortlab_harness.market.dates import Days
from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.settings import Basis, MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    Sheet,
    meanings,
    plain,
    ticker_in_name,
    without_footer,
)
from effortlab_harness.market.trading_days import trading_days
from effortlab_harness.market.vendors import spelled_out

FIELDS = {
    "open": "open openprice opnpric openprc dlyopen pxopen opening openingprice 1open prcod",
    "high": "high highprice hghpric askhi dlyhigh pxhigh 2high prchd",
    "low": "low lowprice lwpric bidlo dlylow pxlow 3low prcld",
    "close": "close closeprice closelast clspric prc dlyprc dlyclose closingprice closing pxlast "
    "4close prccd price lastprice last",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice "
    "adjusted adjprice 5adjustedclose",
    "volume": "volume vol dlyvol totaltradedquantity tottrdqty ttltradgvol ttltrdqnty sharestraded "
    "noofshares pxvolume 5volume 6volume cshtrd",
    "delisting_return": "delistingreturn dlret delret",
    "delisting_code": "delistingcode dlstcd",
}
VOCABULARY = {
    "date": "date dlycaldt tradedate tradingdate traddt date1 pricedate datadate timestamp "
    "datetime day dates time windowstart",
    "ticker": f"{TICKER_HEADERS} tickers symbols name security",
    **FIELDS,
    "previous_close": "prevclose previousclose prvsclsgpric",
    "series": "series sctysrs",
    "period": "per",
}
_INDEX_HEADERS = ("", "index", "indexlevel0", "unnamed0", "level0")
_ALSO_TICKERS = "CODE DAY HIGH LAST LOW NAME OPEN PER PRC SYM TIC TIME VOL"
_TICKER = r"[A-Z^][A-Z\d.=&-]*|\d{4,6}"
_UNITS = frozenset({"-", "$", "USD", "EUR", "GBP", "INR"})
_NSE_HEADERS = {"prevclose", "prvsclsgpric"}
_ADVICE = 'Name it in the manifest, as in columns = {{ {0} = "..." }} (--column {0}=... for read).'


@dataclass(frozen=True, slots=True)
class Bars:
    """The rows of one table. Arrays have one length, but `tickers`, which `ticker` indexes."""

    origin: Origin
    layout: str
    basis: Basis | None
    tickers: list[str]
    ticker: NDArray[np.intp]
    days: Days
    lines: NDArray[np.int64]
    fields: dict[str, NDArray[np.float64]]
    other_series: int = 0
    notes: int = 0
    """Titles, notes and totals, which are no bars."""


def is_price_header(names: Sequence[str], data: MarketData) -> bool:
    if _is_merged_row(names):
        return True
    found = meanings(_written_out(names, data), VOCABULARY, data.columns)
    if "date" not in found or len(names) < 2:
        return False
    if {"close", "adj_close"} & found.keys():
        return True
    others = [name for at, name in enumerate(names) if at != found["date"]]
    return all(re.fullmatch(_TICKER, name) for name in others)


def _written_out(names: Sequence[str], data: MarketData) -> list[str]:
    """Spell out one-letter fields, but for those that the manifest names."""
    pairs = zip(names, spelled_out(names), strict=True)
    return [name if name in data.columns.values() else full for name, full in pairs]


def _is_merged_row(names: Sequence[str]) -> bool:
    """Recognise yfinance's upper header row in a workbook, so sparse that it looks like a title."""
    filled = [at for at, name in enumerate(names) if at and name]
    return (
        plain(names[0]) in ("price", "ticker")
        and 1 < len(filled) <= len(names) // 2
        and filled == list(range(1, len(names), filled[1] - filled[0]))
    )


def read_bars(sheet: Sheet, data: MarketData) -> Bars:
    body = without_footer(replace(sheet, names=_written_out(sheet.names, data)))
    return replace(_any_layout(body, data), notes=sheet.left_out + len(sheet) - len(body))


def _any_layout(sheet: Sheet, data: MarketData) -> Bars:
    if stacked := _stacked_header(sheet):
        return _wide(*stacked, 0, data, "wide, by field and ticker")
    found = sheet.match(VOCABULARY, data.columns)
    if not any(re.search(r"\d", str(column[0])) for column in sheet.columns) and len(sheet) > 1:
        # A row of units under the header.
        sheet = sheet.where(np.arange(len(sheet)) > 0)
    words = {meaning for meaning, at in found.items() if sheet.names[at] in _ALSO_TICKERS.split()}
    if len(sheet.names) > 2 * len(found) and found.keys() - words <= {"date"} and not data.columns:
        found = {meaning: at for meaning, at in found.items() if meaning not in words}
    if "close" in found or "adj_close" in found:
        return _long(sheet, found, data)
    if {"title", "headline"} & set(map(plain, sheet.names)):
        raise sheet.lacks("closing price", "If it holds news, use the news key (--news for read).")
    date_column = _date_column(sheet, found)
    others = [
        at
        for at, name in enumerate(sheet.names)
        if at != date_column and plain(name) not in _INDEX_HEADERS
    ]
    paired = {at: pair for at in others if (pair := _field_and_ticker(sheet.names[at]))}
    if any(field.endswith("close") for field, _ in paired.values()):
        return _wide(sheet, paired, date_column, data, "wide, by field and ticker")
    others = [at for at in others if not _holds_words(sheet, at)]
    names = [sheet.names[at] for at in others]
    if not names or "ticker" in found or len(found.keys() & FIELDS) > 2 or not _are_tickers(names):
        raise sheet.lacks("closing price", _ADVICE.format("close"))
    stem = sheet.origin.sheet or sheet.origin.name.stem
    named = (_field(word.removesuffix("s")) for word in [stem, *re.split(r"[\W_]", stem)])
    field = next(filter(None, named), "close")
    if field == "close" and "adj" in stem.casefold():
        field = "adj_close"
    pairs = {at: (field, sheet.names[at]) for at in others}
    bars = _wide(sheet, pairs, date_column, data, "wide, by ticker")
    if field != "volume" and _are_fields(bars.fields[field].reshape(len(names), -1), names):
        raise sheet.lacks(
            "closing price",
            f"Their values look like one stock's open, high, low, close or volume. "
            f"{_ADVICE.format('close')}",
        )
    return bars


def _are_fields(columns: NDArray[np.float64], names: list[str]) -> bool:
    """Whether a volume stands beside prices, or four prices lie within a day's high and low."""
    columns = columns[:, (columns > 0).all(axis=0)]
    if columns.shape[1] < 2 or len(columns) > 12:
        return False
    spelled_as_tickers = all(re.fullmatch(_TICKER, name) for name in names)
    if spelled_as_tickers and columns.shape[1] < 20:
        return False
    steps = np.median(np.abs(np.diff(np.log(columns))), axis=1)
    is_count = (columns % 1 == 0).all(axis=1) & (columns.min(axis=1) > 100)
    is_volume = is_count & (steps > (0.1 if spelled_as_tickers else 3 * steps.min()))
    prices = columns[~is_volume]
    if is_volume.any() or len(prices) < 4:
        return 0 < len(prices) < len(columns) and (not spelled_as_tickers or steps.min() < 0.05)
    high, low = prices.max(axis=0), prices.min(axis=0)
    bounded = all((prices == edge).all(axis=1).any() for edge in (high, low))
    return bounded and bool(np.median(np.log(high / low)) < 5 * np.median(steps))


def _holds_words(sheet: Sheet, column: int) -> bool:
    """Recognise remarks beside the prices: some text, and never a digit."""
    text = sheet.text(column)
    has_digits, has_words = (
        pc.any(pc.match_substring_regex(text, p)).as_py() for p in (r"\d", r"\pL{2}")
    )
    return bool(has_words and not has_digits)


def _are_tickers(names: list[str]) -> bool:
    """Tell tickers from words like Kurs or Last Px, which are more likely unknown fields."""
    words = [name for name in names if re.search("[A-Z][a-z]{2}", name) and " Equity" not in name]
    return len(words) <= len(names) / 2


def _field(header: str) -> str | None:
    return next((f for f, headers in FIELDS.items() if plain(header) in headers.split()), None)


def _field_and_ticker(name: str) -> tuple[str, str] | None:
    """Split a header such as `('Close', 'AAPL')`, `Close_AAPL` or `AAPL.Close`."""
    if pair := re.fullmatch(r"\('(.*)', '(.*)'\)", name):
        splits = [(pair[1], pair[2])]
    else:
        splits = [(name[: mark.start()], name[mark.end() :]) for mark in re.finditer("[_. ]", name)]
    options = [(a, b) for split in splits for a, b in (split, split[::-1]) if b and _field(a)]
    if not options:
        return None
    header, ticker = max(options, key=lambda pair: (len(pair[0]), not pair[0].isupper()))
    return str(_field(header)), ticker


def _stacked_header(sheet: Sheet) -> tuple[Sheet, dict[int, tuple[str, str]]] | None:
    """Read yfinance's header: a row of fields and a row of tickers, in either order."""
    if (
        len(sheet) < 2
        or len(sheet.names) < 2
        or plain(sheet.names[0]) not in ("", "price", "ticker", "date", "attributes")
    ):
        return None
    second = [str(column[0].as_py() or "").strip() for column in sheet.columns]
    if plain(second[0]) not in ("", "ticker", "price", "date", "symbols"):
        return None
    # A workbook merges the repeated cells of the upper row.
    first = list(sheet.names)
    for at in range(2, len(first)):
        first[at] = first[at] or first[at - 1]
    fields, tickers = sorted((first, second), key=lambda row: -sum(map(bool, map(_field, row[1:]))))
    pairs = {
        at: (field, tickers[at])
        for at in range(1, len(first))
        if (field := _field(fields[at])) and tickers[at]
    }
    # A row of units (USD, USD, shares) or of prices does not give every name a close.
    closed = {ticker for field, ticker in pairs.values() if field.endswith("close")}
    if not closed or any(re.fullmatch(r"[\d,]*\.\d+", name) for name in closed):
        return None
    if closed != {ticker for _, ticker in pairs.values()} or closed & _UNITS:
        return None
    skipped = 2 if plain(str(sheet.columns[0][1].as_py())) in ("date", "datetime") else 1
    names = ["Date", *(f"{a} {b}" for a, b in zip(fields[1:], tickers[1:], strict=True))]
    return replace(sheet, names=names).where(np.arange(len(sheet)) >= skipped), pairs


def _date_column(sheet: Sheet, found: dict[str, int]) -> int:
    if "date" in found:
        return found["date"]
    for at, name in enumerate(sheet.names):
        if plain(name) in _INDEX_HEADERS or name.startswith("('Date'"):
            return at
    raise sheet.lacks("date", _ADVICE.format("date"))


def _dated(sheet: Sheet, column: int, days: Days, priced: NDArray[np.bool_]) -> NDArray[np.bool_]:
    undated = np.isnat(days)
    problem = "is no date, yet the row has a price. Fill it in or remove the row."
    sheet.refuse_any(undated & priced, column, problem)
    return ~undated


def _wide(
    sheet: Sheet, pairs: dict[int, tuple[str, str]], column: int, data: MarketData, layout: str
) -> Bars:
    (field, ticker), count = Counter(pairs.values()).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{sheet.origin.label}: two columns hold the {field} of {ticker}. Remove one."
        )
    days = trading_days(sheet, column, data)
    volumes = [at for at, (field, _) in pairs.items() if field == "volume"]
    numbers = read_numbers(sheet, pairs, data.decimal, counts=volumes)
    keep = _dated(sheet, column, days, np.asarray(~np.isnan(list(numbers.values())).all(axis=0)))
    tickers = {ticker: at for at, ticker in enumerate(dict.fromkeys(t for _, t in pairs.values()))}
    grids = {
        field: np.full((len(tickers), keep.sum()), np.nan)
        for field in {f for f, _ in pairs.values()}
    }
    for at, (field, ticker) in pairs.items():
        grids[field][tickers[ticker]] = numbers[at][keep]
    return Bars(
        sheet.origin,
        layout,
        data.basis,
        list(tickers),
        np.repeat(np.arange(len(tickers)), keep.sum()),
        np.tile(days[keep], len(tickers)),
        np.tile(sheet.lines[keep], len(tickers)),
        {field: grid.ravel() for field, grid in grids.items()},
    )


def _long(sheet: Sheet, found: dict[str, int], data: MarketData) -> Bars:
    headers = {plain(name) for name in sheet.names}
    layout, basis = _vendor(headers, found)
    rows = len(sheet)
    if "series" in found and layout == "NSE":
        sheet = _chosen_series(sheet, found, data.series)
    if "period" in found and "openint" in headers:
        daily = np.isin(sheet.strings(found["period"]), ["D", "d", ""])
        sheet.refuse_any(~daily, found["period"], "marks bars that are not daily. Use daily bars.")
    column = _date_column(sheet, found)
    days = trading_days(sheet, column, data, found.get("ticker"))
    columns = {field: found[field] for field in [*FIELDS, "previous_close"] if field in found}
    if layout == "CRSP":
        fields = crsp.read_fields(sheet, columns, data.decimal)
    else:
        volumes = [found["volume"]] if "volume" in found else []
        numbers = read_numbers(sheet, columns.values(), data.decimal, counts=volumes)
        fields = {field: numbers[at] for field, at in columns.items()}
        for field in fields.keys() - {"delisting_return"}:
            sheet.refuse_any(fields[field] < 0, columns[field], "is negative. Correct or empty it.")
    priced = ~np.isnan(fields["close" if "close" in fields else "adj_close"])
    keep = _dated(sheet, column, days, priced)
    if "ticker" in found:
        encoded = sheet.text(found["ticker"]).dictionary_encode()
        tickers, ticker = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        if "" in tickers:
            blank = ticker == tickers.index("")
            sheet.refuse_any(blank & priced, found["ticker"], "is empty. Fill in the ticker.")
            keep &= ~blank
    else:
        tickers, ticker = [ticker_in_name(sheet.origin)], np.zeros(len(sheet), np.intp)
        if len(sheet) > 3 and len(np.unique(days)) < 0.4 * len(sheet):
            raise sheet.lacks(
                "ticker",
                "Yet dates repeat: if the bars are daily, not intraday, one column must tell "
                f"the stocks apart. {_ADVICE.format('ticker')}",
            )
    fields = {field: values[keep] for field, values in fields.items()}
    return Bars(
        sheet.origin,
        layout,
        data.basis or basis,
        tickers,
        ticker[keep],
        days[keep],
        sheet.lines[keep],
        fields,
        rows - len(sheet),
    )


def _vendor(headers: set[str], found: dict[str, int]) -> tuple[str, Basis | None]:
    """Name the layout. Only one that no adjusted file shares vouches for as-traded prices."""
    if "permno" in headers and headers & {"prc", "dlyprc", "dlyclose"}:
        return "CRSP", "as-traded"
    if "series" in found and headers & _NSE_HEADERS:
        return "NSE", "as-traded"
    if "closelast" in headers:
        return "Nasdaq", "split-adjusted"
    return ("long" if "ticker" in found else "one ticker a file"), None


def _chosen_series(sheet: Sheet, found: dict[str, int], wanted: Sequence[str]) -> Sheet:
    """Keep the wanted series, since bonds and block deals share a symbol with the share."""
    series = [name.upper() for name in sheet.strings(found["series"])]
    keys = list(
        zip(*(sheet.strings(found[k]) for k in ("ticker", "date") if k in found), strict=True)
    )
    best: dict[object, str] = {}
    for name in reversed(wanted):
        best.update({key: s for key, s in zip(keys, series, strict=True) if s == name.upper()})
    if not best:
        raise InputError(
            f"{sheet.origin.label}: has the series {', '.join(sorted(set(series)))}, and none of "
            f"{', '.join(wanted)}. Set series in the manifest."
        )
    return sheet.where(np.array([best.get(key) == s for key, s in zip(keys, series, strict=True)]))
