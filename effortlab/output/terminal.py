"""Text for a terminal, in which words from models and files stay words."""

import re
import sys
from collections.abc import Iterable, Sequence

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def is_terminal() -> bool:
    return sys.stderr.isatty()


def escape_controls(text: str) -> str:
    """Control characters, spelled out, so that they cannot move the cursor or retitle a window."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def aligned(heads: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> str:
    """Columns of text, of which the first `left` are aligned left and the rest right."""
    lines = [heads, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(heads))]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )
