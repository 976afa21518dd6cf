"""Text that stays text when a CSV file is opened in a spreadsheet."""

import re

# The spaces are spelled out, since DuckDB's \s has only the ASCII ones.
_FORMULA = re.compile(
    "[\t\r]|[\\s\v\x1c-\x1f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*[=+\\-@]"
)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def escape_formula(text: str) -> str:
    """A cell that would be run as a formula gets a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def escape_formula_in_sql(text: str) -> str:
    """The same, as a DuckDB expression."""
    return (
        f"CASE WHEN regexp_matches({text}, '^(?:{_FORMULA.pattern})') "
        f"AND NOT regexp_full_match({text}, '{_NUMBER.pattern}') "
        f"THEN '''' || {text} ELSE {text} END"
    )
