"""Numbers as people write them: currency signs, decimal commas and thousands separators."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from effortlab_harness.market.sheets import Sheet

_DASHES = ("-", "--", ".", "\u2013", "\u2014")
_MISSING = pa.array(["", *_DASHES, "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nil"])
_DECORATION = r"[\p{Sc}\p{Z}'\x{2019}]|^(?:rs\.?|us\$|usd|inr|eur|gbp)|(?:usd|inr|eur|gbp)$"
_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "%": 0.01}


def _written_with(decimal: str) -> str:
    """The pattern of a number. Digits are grouped by three, or as in India: 1,23,456.70."""
    group = "," if decimal == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}"
    return rf"^[+-]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?[kmb%]?$"


def read_numbers(
    sheet: Sheet,
    columns: Iterable[int],
    decimal: str | None,
    *,
    counts: Iterable[int] = (),
    letters_are_missing: bool = False,
) -> dict[int, NDArray[np.float64]]:
    """Read floats by column, NaN where missing. One decimal mark must fit the whole table.

    `counts` are columns of whole numbers, where 1,234 can only be a thousand and more.
    """
    values: dict[int, NDArray[np.float64]] = {}
    texts: dict[int, pa.Array] = {}
    for column in columns:
        kind = sheet.columns[column].type
        if any(is_kind(kind) for is_kind in _NUMERIC):
            values[column] = _floats(sheet.columns[column])
        else:
            texts[column] = sheet.text(column)
    # Semicolons come from spreadsheets that may group thousands with a point.
    point_is_usual = decimal == "." or (decimal is None and sheet.origin.separator != ";")
    if not (point_is_usual and (bare := _bare(texts)) is not None):
        texts = {column: _cleaned(text, letters_are_missing) for column, text in texts.items()}
        mark = _decimal_mark(sheet, texts, decimal, set(counts))
        bare = {column: _parsed(text, mark) for column, text in texts.items()}
    for column, numbers in (values := values | bare).items():
        sheet.refuse_any(np.isinf(numbers), column, "is not finite. Correct or empty it.")
    return values


def _floats(cells: pa.Array) -> NDArray[np.float64]:
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _bare(texts: dict[int, pa.Array]) -> dict[int, NDArray[np.float64]] | None:
    """Convert a table of nothing but plain numbers, or return None."""
    try:
        return {c: _floats(pc.if_else(pc.equal(text, ""), None, text)) for c, text in texts.items()}
    except pa.ArrowInvalid:
        return None


def _cleaned(text: pa.Array, letters_are_missing: bool) -> pa.Array:
    text = pc.replace_substring_regex(
        pc.utf8_lower(pc.utf8_normalize(text, "NFKC")), _DECORATION, ""
    )
    text = pc.replace_substring(text, "\u2212", "-")
    text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.*\d)-$", r"-\1\2")
    missing = pc.is_in(text, _MISSING)
    if letters_are_missing:
        missing = pc.or_(missing, pc.match_substring_regex(text, r"^\.?[a-z]$"))
    return pc.if_else(missing, None, text)


def _decimal_mark(
    sheet: Sheet, texts: dict[int, pa.Array], given: str | None, counts: set[int]
) -> str:
    against: dict[str, tuple[int, int]] = {}
    open_cells: dict[str, tuple[int, int]] = {}
    for column, text in texts.items():
        fits = {mark: pc.match_substring_regex(text, _written_with(mark)) for mark in ".,"}
        if (row := pc.index(pc.or_(*fits.values()), False).as_py()) >= 0:
            raise sheet.refuse(row, column, "is not a number. Correct or empty it.")
        for mark in ".,":
            if (row := pc.index(fits[mark], False).as_py()) >= 0:
                against.setdefault(mark, (row, column))
            if (row := pc.index(pc.match_substring(text, mark), True).as_py()) >= 0:
                open_cells.setdefault(f"count{mark}" if column in counts else mark, (row, column))
    if given in against:
        raise sheet.refuse(
            *against[given], f'does not fit decimal = "{given}". Correct one of them.'
        )
    if len(against) == 2:
        line = sheet.lines[against[","][0]]
        raise sheet.refuse(
            *against["."],
            f"has a decimal comma, but {sheet.origin.unit} {line} has a decimal point. Use one "
            "throughout.",
        )
    if given or against:
        return given or ("," if "." in against else ".")
    if "count," in open_cells or "count." in open_cells:
        return "." if "count," in open_cells else ","
    doubt = open_cells.get(",") or (open_cells.get(".") if sheet.origin.separator == ";" else None)
    if doubt:
        raise sheet.refuse(
            *doubt,
            'is ambiguous: the mark may set off decimals or thousands. Set decimal = "." or '
            'decimal = "," in the manifest (--decimal for read).',
        )
    return "."


def _parsed(text: pa.Array, decimal: str) -> NDArray[np.float64]:
    text = pc.replace_substring(text, "," if decimal == "." else ".", "")
    numbers = _floats(pc.utf8_rtrim(pc.replace_substring(text, ",", "."), "".join(_SCALES)))
    for suffix, scale in _SCALES.items():
        numbers[pc.ends_with(text, suffix).fill_null(False).to_numpy(zero_copy_only=False)] *= scale
    return numbers
