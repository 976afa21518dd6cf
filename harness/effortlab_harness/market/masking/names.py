"""Every way that news writes an issuer's name, and how surely each one means the issuer."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from effortlab_harness.market.masking.words import (
    EVERYDAY,
    GENERIC,
    LEGAL,
    OTHER_NAMES,
    SHORT_WORDS,
    STRUCTURAL,
    english,
)

# Words split where their case changes, so that ExxonMobil meets Exxon Mobil, and a name is found
# in scraped text that lost its spaces.
PIECE = re.compile(r"[A-Z]{2,}(?=s\b)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+")
_NOT_NAME = re.compile(
    r"(?i)\(the\)|^the |/\w+/?$|\(?\b(?:(?:class|cl|series) [a-z]\b|common stock|ordinary shares).*"
)
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_RARE, _UNCOMMON = 60, 1000
_ONE_FOR_ONE = {
    code: base
    for code in range(0xC0, 0x250)
    if (base := unicodedata.normalize("NFKD", chr(code))[0]).isascii()
} | {0x2018: "'", 0x2019: "'", 0xA0: " ", 0x2010: "-", 0x2011: "-"}


class Sureness(IntEnum):
    """How surely a spelling means its issuer, and so how much evidence masking it needs."""

    GENERIC = 0
    """American, Texas: only as a name, in the issuer's own story."""
    WORD = 1
    """Target, Delta: only where the context shows a name."""
    SURNAME = 2
    """Ford, Disney: unless part of some longer name."""
    CAPITALS = 3
    """Apple, Home Depot: whenever capitalised."""
    COINED = 4
    """Nvidia: always."""


@dataclass(slots=True)
class Form:
    """One spelling of a name, with the stocks that it can mean."""

    sureness: Sureness
    pieces: int
    whole: bool
    """The whole name, not a short form."""
    tickers: set[str] = field(default_factory=set)


def fold(text: str) -> str:
    """Take accents and curly quotes out of a text, without changing its length."""
    return text if text.isascii() else _NOT_ASCII.sub(lambda m: m[0].translate(_ONE_FOR_ONE), text)


def name_forms(names: Iterable[tuple[str, str]]) -> dict[str, Form]:
    """Spell each (ticker, name) in every way. Keys are lower case letters, without `and`."""
    forms: dict[str, Form] = {}
    for ticker, name in names:
        words = _words(name)
        others = [_words(other) for other in OTHER_NAMES.get(_key(_core(words)), ())]
        for listed in [words, *others]:
            for written, whole in _spellings(listed, "&" in name):
                key = _key(written)
                if len(key) < 2 and key.isascii():
                    continue
                form = Form(_sureness(written, whole), len(PIECE.findall(" ".join(written))), whole)
                known = forms.setdefault(key, form)
                known.sureness, known.whole = (
                    max(known.sureness, form.sureness),
                    known.whole or whole,
                )
                known.tickers.add(ticker)
    return forms


def _words(name: str) -> list[str]:
    name = _NOT_NAME.sub("", fold(unicodedata.normalize("NFC", name)))
    # Lilly (Eli)
    name = re.sub(r"^(.+?) \((\w+)\)", r"\2 \1", name)
    return [word for word in re.findall(r"[^\W_]+(?:'s\b)?", name) if word.lower() != "and"]


def _key(words: Iterable[str]) -> str:
    return "".join(words).lower().replace("'", "")


def _core(words: list[str]) -> list[str]:
    end = len(words)
    while end > 1 and words[end - 1].lower() in STRUCTURAL | {"of"}:
        end -= 1
    return words[:end]


def _spellings(words: list[str], ampersand: bool) -> Iterator[tuple[list[str], bool]]:
    if not words:
        return
    core = _core(words)
    for end in range(1, len(words) + 1):
        if end >= len(core) or (
            words[end - 1].lower() not in SHORT_WORDS and len(_key(words[:end])) > 2
        ):
            yield words[:end], end >= len(core)
    if core[-1].endswith("'s"):
        yield [*core[:-1], core[-1][:-2]], False
    if len(core) > 1:
        # Disney, Schwab, Smucker; Rowe Price.
        first = core[0].lower()
        if len(first) == 1 or first in ("walt", "eli", "charles"):
            yield [word for word in core[1:] if len(word) > 1] or core, False
        if ampersand and len(core) == 2 and min(map(len, core)) > 2:
            yield [core[0][0], core[1][0]], False
    pieces = PIECE.findall(core[0])
    opening = pieces[0].lower() if len(pieces) > 1 else ""
    if len(opening) > 4 and opening not in GENERIC and english().get(opening, 0) < _UNCOMMON / 2:
        # Exxon, Pepsi.
        yield pieces[:1], False


def _sureness(words: list[str], whole: bool) -> Sureness:
    lower = [word.lower().removesuffix("'s") for word in words]
    counts = [english().get(word, 0) for word in lower]
    if len(words) > 1:
        if whole or lower[-1] in LEGAL or all(len(word) == 1 for word in words):
            return Sureness.CAPITALS
        if " ".join(lower) in ("las vegas", "new york"):
            return Sureness.GENERIC
        if all(word in GENERIC for word in lower):
            return Sureness.WORD
        return Sureness.CAPITALS if min(counts) < _UNCOMMON * 3 else Sureness.WORD
    word, count = lower[0], counts[0]
    if word in EVERYDAY:
        return Sureness.WORD
    if word == "news":
        return Sureness.GENERIC
    if word in GENERIC:
        return Sureness.WORD if whole else Sureness.GENERIC
    if count == 0 and len(word) > 3:
        return Sureness.COINED
    if whole:
        return Sureness.CAPITALS if count < _UNCOMMON * 30 else Sureness.WORD
    if count < _RARE:
        return Sureness.CAPITALS
    return Sureness.SURNAME if count < _UNCOMMON else Sureness.WORD
