"""CRSP's daily stock files, in the legacy (SIZ) and the current (CIZ) format."""

import numpy as np
from numpy.typing import NDArray

from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.sheets import Sheet

_NUMBERS = {
    "reported_return": "ret dlyret",
    "price_factor": "cfacpr dlycumfacpr",
    "share_code": "shrcd",
    "exchange_code": "exchcd",
}
# Ordinary common shares on the NYSE, AMEX or Nasdaq (Chen and Wang, appendix A), in each format.
_LEGACY_ELIGIBLE = {"share_code": [10, 11], "exchange_code": [1, 2, 3]}
_CIZ_ELIGIBLE = {
    "sharetype": ["NS"],
    "securitytype": ["EQTY"],
    "securitysubtype": ["COM"],
    "usincflg": ["Y"],
    "issuertype": ["ACOR", "CORP"],
    "primaryexch": ["N", "A", "Q"],
}


def read_fields(
    sheet: Sheet, columns: dict[str, int], decimal: str | None
) -> dict[str, NDArray[np.float64]]:
    """Read the usual fields, and `reported_return`, `price_factor` and `eligible` where given."""
    columns = columns | sheet.match(_NUMBERS)
    numbers = read_numbers(sheet, columns.values(), decimal, letters_are_missing=True)
    fields = {field: numbers[at] for field, at in columns.items()}
    # A minus sign marks the midpoint of bid and ask on a day without a closing trade.
    for field in fields.keys() & {"open", "high", "low", "close"}:
        fields[field] = np.abs(fields[field])
    # Codes like -66 and -99 stand for missing values.
    for field in fields.keys() & {"reported_return", "delisting_return", "volume"}:
        fields[field][fields[field] < -1] = np.nan

    flags = sheet.match({name: name for name in [*_CIZ_ELIGIBLE, "dlydelflg"]})
    tests = [
        np.isin(fields.pop(code), allowed)
        for code, allowed in _LEGACY_ELIGIBLE.items()
        if code in fields
    ]
    tests += [
        np.isin(sheet.strings(flags[name]), allowed)
        for name, allowed in _CIZ_ELIGIBLE.items()
        if name in flags
    ]
    if tests:
        fields["eligible"] = np.all(tests, axis=0).astype(float)

    if "dlydelflg" in flags and "reported_return" in fields:
        # CIZ gives the delisting return a row of its own, on which nobody could trade.
        delisted = sheet.strings(flags["dlydelflg"]) == "Y"
        fields["delisting_return"] = np.where(delisted, fields["reported_return"], np.nan)
        fields["delisted"] = np.where(delisted, 1.0, np.nan)
        for field in fields.keys() & {"open", "high", "low", "close", "volume", "reported_return"}:
            fields[field][delisted] = np.nan
    return fields
