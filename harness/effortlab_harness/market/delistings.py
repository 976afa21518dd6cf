"""Delisting returns: the data's own, or Chen and Wang's -30% for a delisting for cause."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.dates import read_days
from effortlab_harness.market.layouts import FIELDS
from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import TICKER_HEADERS, meanings, read_sheets, without_footer

IMPUTED_RETURN = -0.30
FOR_CAUSE = (500, 599)
_STILL_LISTED = 100
_VOCABULARY = {
    "date": "delistingdate dlstdt delistingdt date",
    "code": f"{FIELDS['delisting_code']} code",
    "delisting_return": f"{FIELDS['delisting_return']} return",
    "ticker": TICKER_HEADERS,
}


def find_delistings(
    fields: dict[str, pd.DataFrame],
    files: Sequence[Input],
    data: MarketData,
    renamed: Mapping[str, str],
) -> pd.DataFrame:
    """List delistings as ticker, date, code, delisting_return and imputed. The prices' own win."""
    close = fields["close"]
    none = pd.DataFrame(np.nan, close.index, close.columns)
    codes, returns, flags = (
        fields.get(name, none).to_numpy()
        for name in ("delisting_code", "delisting_return", "delisted")
    )
    day, at = np.nonzero(~np.isnan(codes) | ~np.isnan(returns) | (flags == 1))
    rows = pd.DataFrame(
        {
            "ticker": close.columns[at],
            "date": close.index[day],
            "code": codes[day, at],
            "delisting_return": returns[day, at],
        }
    )
    if files:
        listed = pd.concat(_listed(files, data))
        listed["ticker"] = [renamed.get(ticker.upper(), ticker) for ticker in listed["ticker"]]
        if not listed["ticker"].isin(close.columns).any():
            raise InputError(
                f"{data.delistings}: none of its tickers has prices. They look like "
                f"{', '.join(listed['ticker'][:3])}, and the prices' like "
                f"{', '.join(close.columns[:3])}. Spell them alike in both."
            )
        # CIZ has the same event in both places, a day apart.
        told = rows.loc[rows["delisting_return"].notna(), "ticker"]
        listed = listed[listed["ticker"].isin(close.columns) & ~listed["ticker"].isin(told)]
        rows = pd.concat([rows[~rows["ticker"].isin(listed["ticker"])], listed.drop_duplicates()])
    rows = rows[
        (rows["code"] != _STILL_LISTED) & rows["date"].between(close.index[0], close.index[-1])
    ]
    for row in rows[rows["delisting_return"] < -1].head(1).to_dict("records"):
        raise InputError(
            f"{data.delistings or data.prices}: {row['ticker']} has a delisting return of "
            f"{row['delisting_return']:g}. Write returns as fractions, such as -0.3."
        )
    imputed = rows["delisting_return"].isna() & rows["code"].between(*FOR_CAUSE)
    rows = rows.assign(
        delisting_return=rows["delisting_return"].mask(imputed, IMPUTED_RETURN), imputed=imputed
    )
    return rows.sort_values(["date", "ticker"], ignore_index=True)


def _listed(files: Sequence[Input], data: MarketData) -> Iterator[pd.DataFrame]:
    for sheet in read_sheets(
        files, lambda names: len(meanings(names, _VOCABULARY)) > 2, data.encoding
    ):
        sheet = without_footer(sheet)
        found = sheet.match(_VOCABULARY)
        if not {"ticker", "date"} < found.keys():
            raise sheet.lacks(
                "delistings", "Give ticker, date, and delisting_return or delisting_code."
            )
        days = read_days(sheet, found["date"], data.date_order, data.stated_zone)
        tickers = sheet.strings(found["ticker"])
        sheet.refuse_any(np.isnat(days), found["date"], "is no date. Fill it in.")
        sheet.refuse_any(tickers == "", found["ticker"], "is no ticker. Fill it in.")
        columns = {name: found[name] for name in ("code", "delisting_return") if name in found}
        numbers = read_numbers(sheet, columns.values(), data.decimal, letters_are_missing=True)
        rows = pd.DataFrame({"ticker": tickers, "date": days.astype("datetime64[ns]")})
        for name in ("code", "delisting_return"):
            rows[name] = numbers[columns[name]] if name in columns else np.nan
        if sheet.names[found["ticker"]].casefold() == "permno":
            rows["delisting_return"] = rows["delisting_return"].replace(
                [-55, -66, -88, -99], np.nan
            )
        yield rows
