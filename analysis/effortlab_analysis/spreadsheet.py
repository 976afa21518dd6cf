"""Text that stays text when a CSV file is opened in a spreadsheet."""

import re

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def inert(text: str) -> str:
    """A cell that would be run as a formula gets a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
