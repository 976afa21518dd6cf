"""Storing a raw reply without a second copy of its text and its reasoning.

Those two have columns of their own, and are most of a reply. Where the body spells one as a plain
JSON string, that string is cut out and a control character marks its place. The view
`whole_attempts` puts it back, and `body_crc` shows that the result is the body that arrived.
"""

import base64
import zlib
from typing import Any

import orjson

_TEXT_MARK, _REASONING_MARK = 1, 2
_WORTH_CUTTING = 200
_SPELLED_TWO_WAYS = "\x0b\x0e\x0f\x1a\x1b\x1c\x1d\x1e\x1f"
"""Their escapes have a hexadecimal letter, which the view would write in another case."""
_OPENING_BYTES = 64
"""Searching for a whole string takes several times as long as for its opening."""


def reply_columns(body: bytes | None, text: str | None, reasoning: str | None) -> dict[str, Any]:
    """Give the columns of `log_attempts` that hold a reply, ready for the journal."""
    columns: dict[str, Any] = {"text": text, "reasoning": reasoning}
    if body is None:
        return columns
    outline = body
    if _TEXT_MARK not in body and _REASONING_MARK not in body:
        for name, mark in ("text", _TEXT_MARK), ("reasoning", _REASONING_MARK):
            value = columns[name] or ""
            if len(value) >= _WORTH_CUTTING and not any(map(value.__contains__, _SPELLED_TWO_WAYS)):
                spelled = orjson.dumps(value)
                columns[name] = orjson.Fragment(spelled)
                outline = _without(outline, spelled, mark)
    try:
        columns["body"] = outline.decode()
    except UnicodeDecodeError:
        columns["body"] = body.decode(errors="replace")
        columns["body_base64"] = base64.b64encode(body).decode()
    else:
        if outline is not body:
            columns["body_crc"] = zlib.crc32(body)
    return columns


def is_intact(body: bytes, body_crc: int | None) -> bool:
    """Tell whether a body that was put together again is the one that arrived."""
    return body_crc is None or zlib.crc32(body) == body_crc


def _without(body: bytes, spelled: bytes, mark: int) -> bytes:
    start = body.find(spelled[:_OPENING_BYTES])
    if start < 0 or not body.startswith(spelled, start):
        return body
    return b"%b%c%b" % (body[:start], mark, body[start + len(spelled) :])
