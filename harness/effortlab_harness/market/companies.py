"""The issuers' names, for identifiable packets and for masking."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.renames import spellings
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    find_files,
    meanings,
    plain,
    read_sheets,
    without_footer,
)

_VOCABULARY = {
    "ticker": TICKER_HEADERS,
    "symbol": "ticker symbol tradingsymbol",
    "name": "name companyname company security securityname issuer issuername comnam issuernm conm "
    "nameofcompany longname shortname title",
    "aliases": "aliases alias othernames",
    "sector": "sector gicssector industry",
}


def load_companies(data: MarketData, tickers: Collection[str] = ()) -> pd.DataFrame:
    """Read one row a ticker: ticker, symbol, name, aliases and sector.

    `symbol` is what articles call the stock; it differs from `ticker` only beside a PERMNO.
    A ticker's first name stands and its others become aliases, so that appending a row for a
    renamed company changes no earlier packet's name. So it is with the rows of a stock among
    `tickers` under its other tickers.
    """
    if data.companies is None:
        raise InputError(
            'The study has no companies file. Add companies = "..." with ticker and name.'
        )
    rows: dict[str, dict[str, str]] = {}
    aliases: dict[str, list[str]] = {}
    for sheet in map(
        without_footer, read_sheets(find_files(data.companies), _is_header, data.encoding)
    ):
        found = sheet.match(_VOCABULARY)
        if not _is_header(sheet.names):
            raise sheet.lacks("ticker and name", 'Call the two columns "ticker" and "name".')
        if plain(sheet.names[found["ticker"]]) != "permno":
            found.pop("symbol", None)
        for at, cells in enumerate(zip(*map(sheet.strings, found.values()), strict=True)):
            row = dict(zip(found, cells, strict=True))
            if not row["ticker"] and not row["name"]:
                continue
            for column in ("ticker", "name"):
                if not row[column]:
                    raise sheet.refuse(at, found[column], "is empty. Fill it in or remove the row.")
            rows.setdefault(row["ticker"], row)
            aliases.setdefault(row["ticker"], []).extend(
                [row["name"], *re.split("[;|]", row.get("aliases", ""))]
            )
    for other, ticker in spellings(data, tickers).items():
        if other in rows:
            rows.setdefault(ticker, rows[other])
            aliases.setdefault(ticker, []).extend(aliases[other])
    return pd.DataFrame(
        [
            (
                ticker,
                row.get("symbol") or ticker,
                row["name"],
                tuple(sorted({alias.strip() for alias in aliases[ticker]} - {"", row["name"]})),
                row.get("sector", ""),
            )
            for ticker, row in sorted(rows.items())
        ],
        columns=["ticker", "symbol", "name", "aliases", "sector"],
    )


def _is_header(names: Sequence[str]) -> bool:
    return {"ticker", "name"} <= meanings(names, _VOCABULARY).keys()
