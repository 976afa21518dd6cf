"""Removing the secrets that a server echoes, whole or in part, however it spells them."""

import base64
import html
import re
from collections.abc import Sequence

MARK = b"[API key]"
SHORTEST_SECRET = 12
"""A placeholder such as "EMPTY" is no secret, and could well be a word of an answer."""
LONGEST_REMNANT = 15

# A printable character as JSON, a URL or HTML may escape it, once or several times over.
_ESCAPE = (
    rb"\\{1,8}u00[2-7][0-9a-f]|\\{1,8}/|%(?:25){0,3}[2-7][0-9a-f]|&#x?[0-9a-f]{2,4};|&[a-z]{2,6};"
)
_ESCAPES = re.compile(_ESCAPE, re.I)
_CHARACTERS = re.compile(_ESCAPE + rb"|.", re.I | re.S)
_ESCAPE_OPENINGS = (b"%", b"&", b"\\/", b"\\u00")


class Redactor:
    def __init__(self, secrets: Sequence[str]) -> None:
        plain = [secret.encode() for secret in secrets if len(secret) >= SHORTEST_SECRET]
        self._spellings = [s.lower() for secret in plain for s in (secret, *_in_base64(secret))]
        self._samples = _samples(plain)
        self._all_samples = _samples(self._spellings)

    def redact(self, body: bytes, *, is_error: bool = True) -> bytes:
        """Answers are many and long, so they are not searched for other cases or for base64."""
        if not self._samples:
            return body
        has_escapes = any(map(body.__contains__, _ESCAPE_OPENINGS))
        text = _ESCAPES.sub(_unescape, body) if has_escapes else body
        searched, samples = (text.lower(), self._all_samples) if is_error else (text, self._samples)
        if not any(map(searched.__contains__, samples)):
            return body
        hidden = self._places(text.lower())
        pieces = (
            (b"" if place - 1 in hidden else MARK) if place in hidden else character[0]
            for place, character in enumerate(_CHARACTERS.finditer(body))
        )
        return b"".join(pieces) if hidden else body

    def _places(self, text: bytes) -> set[int]:
        places: set[int] = set()
        for spelling in self._spellings:
            size = min(len(spelling), LONGEST_REMNANT + 1)
            for start in range(len(spelling) - size + 1):
                at = -1
                while (at := text.find(spelling[start : start + size], at + 1)) >= 0:
                    places.update(range(at, at + size))
        return places


def _samples(secrets: Sequence[bytes]) -> list[bytes]:
    """Any stretch that must go holds one of these whole."""
    size = (LONGEST_REMNANT + 1) // 2
    return [s[at : at + size] for s in secrets for at in range(0, len(s) - size + 1, size)]


def _in_base64(secret: bytes) -> list[bytes]:
    """At each of the three offsets, without the ends that depend on what is beside it."""
    parts = (secret[skip : len(secret) - (len(secret) - skip) % 3] for skip in range(3))
    return [base64.b64encode(part) for part in parts]


def _unescape(match: re.Match[bytes]) -> bytes:
    """Always one byte, so that places in the result count the body's characters."""
    escape = match[0]
    if escape.startswith(b"&"):
        return html.unescape(escape.decode()).encode()[:1] or b"?"
    return b"/" if escape.endswith(b"/") else bytes.fromhex(escape[-2:].decode())
