"""Masked news: no issuer names, tickers, dates, years or publisher, and all else as written."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from effortlab_harness.market.masking.context import (
    COMPANY,
    PUBLISHER,
    REACH,
    TICKER,
    Context,
    is_name,
)
from effortlab_harness.market.masking.dates import mask_dates
from effortlab_harness.market.masking.names import PIECE, Form, Sureness, fold, name_forms
from effortlab_harness.market.masking.tickers import Tickers, mask_quoted
from effortlab_harness.market.masking.words import LEGAL, TRADES, english

VERSION = "2"
"""Raise it when a rule changes: masked requests then change too."""

_CAPITALISED = re.compile(r"[A-Z](?:[a-z]+|[A-Z]+(?=s\b)|[A-Z]*(?![a-z]))")
_ONLY_LETTERS = bytes(code if chr(code).isalnum() and code < 128 else 32 for code in range(256))
_JOINT = re.compile(r" (?i:and) | ?&(?:amp;)? ?|[.!,] |[ .'!-]")
_LEGAL = rf",? (?:& |and )?(?=[A-Z]|plc)(?i:{'|'.join(sorted(LEGAL - {'companies'}))})\b(?!-)"
# What may follow a name as part of it: "Campbell Soup Co.", though the list says "Campbell's".
_ENDING = re.compile(
    rf"(?:[. ]com\b)?(?:(?: (?:{'|'.join(sorted(TRADES))})){{1,3}}(?={_LEGAL}| \())?"
    r"(?: (?:Group|Holdings?|Industries|Pharmaceuticals|Systems|Technologies|Wholesale)\b)*"
    rf"(?:\.?{_LEGAL})*"
)
_ABBREVIATION_POINT = re.compile(r"(?<=\b(?:Inc|Ltd))\.|(?<=\bCo)\.|(?<=\bCorp)\.")


@dataclass(frozen=True, slots=True)
class _Mention:
    start: int
    end: int
    form: Form


class Masker:
    """Replaces names, tickers, dates and publishers in a text by placeholders.

    `companies` has ticker and name, and may have symbol and aliases.
    """

    def __init__(self, companies: pd.DataFrame, tickers: Iterable[str] = ()) -> None:
        rows = companies.to_dict("records")
        self._forms = name_forms(
            (row["ticker"], name) for row in rows for name in (row["name"], *row.get("aliases", ()))
        )
        self._prefixes = {key[:end] for key in self._forms for end in range(1, len(key) + 1)}
        self._may_open = lru_cache(maxsize=1 << 16)(self._opens_a_name)
        # Names that a search for capitals would miss: nvidia, eBay, 3M.
        written = {
            word
            for row in rows
            for word in fold(row["name"]).encode().translate(_ONLY_LETTERS).split()[:1]
        }
        self._uncapitalised = {word for word in written if not word[:1].isupper()} | {
            key.encode() for key, form in self._forms.items() if form.sureness == Sureness.COINED
        }
        symbols = [(row["ticker"], row.get("symbol", row["ticker"])) for row in rows]
        self._tickers = Tickers([*symbols, *((ticker, ticker) for ticker in tickers)])
        self._remembered = lru_cache(maxsize=1 << 14)(self._mask)

    def mask(self, text: str, publisher: str = "", ticker: str = "") -> str:
        """Mask one text. `ticker` is the stock that it is filed under, which settles Delta."""
        return self._remembered(text, publisher, ticker)

    def _mask(self, text: str, publisher: str, ticker: str) -> str:
        text = unicodedata.normalize("NFC", text)
        if publisher.strip():
            text = _publisher_pattern(publisher.strip()).sub(_publisher_or_word, text)
        text = mask_quoted(text)
        mentions = list(self._mentions(fold(text)))
        named = {ticker}.union(
            *(m.form.tickers for m in mentions if m.form.sureness >= Sureness.CAPITALS)
        )
        if mentions:
            text = self._mask_names(text, mentions, named)
        return mask_dates(self._tickers.mask(text, named))

    def _mentions(self, text: str) -> Iterator[_Mention]:
        """The longest form of a name at each place where one may start, left to right."""
        starts = [
            found.start() for found in _CAPITALISED.finditer(text) if self._may_open(found[0])
        ]
        for word in self._uncapitalised.intersection(
            text.encode().translate(_ONLY_LETTERS).split()
        ):
            starts += [found.start() for found in re.finditer(rf"\b{word.decode()}\b", text)]
        resume = 0
        for start in sorted(starts):
            if start >= resume and (mention := self._longest(text, start)):
                resume = mention.end
                yield mention

    def _opens_a_name(self, piece: str) -> bool:
        key = piece.lower()
        return key in self._prefixes or (key.endswith("s") and key[:-1] in self._forms)

    def _longest(self, text: str, start: int) -> _Mention | None:
        pieces: list[re.Match[str]] = []
        best, key = None, ""
        while piece := PIECE.match(text, start):
            if not pieces:
                best = self._without_apostrophe(piece)
            key += piece[0].lower()
            if key not in self._prefixes:
                break
            pieces.append(piece)
            if (form := self._forms.get(key)) and _is_written_as(form, text, pieces):
                best = _Mention(pieces[0].start(), piece.end(), form)
            joint = _JOINT.match(text, piece.end())
            start = joint.end() if joint else piece.end()
        return best

    def _without_apostrophe(self, piece: re.Match[str]) -> _Mention | None:
        """Recognise a possessive with no apostrophe, such as `Nvidias` in scraped text."""
        word = piece[0]
        form = self._forms.get(word[:-1].lower()) if word.endswith("s") and word.istitle() else None
        if form and form.sureness >= Sureness.SURNAME and len(word) > 4:
            return _Mention(piece.start(), piece.end() - 1, form)
        return None

    def _mask_names(self, text: str, mentions: list[_Mention], named: Set[str]) -> str:
        folded, parts, done = fold(text), [], 0
        for at, mention in enumerate(mentions):
            if mention.start < done:
                continue
            form, written = mention.form, folded[mention.start : mention.end]
            ending = _ENDING.match(folded, mention.end)
            end = ending.end() if ending else mention.end
            is_own = not named.isdisjoint(form.tickers)
            has_ending = end > mention.end and (
                is_own or form.whole or form.sureness > Sureness.WORD
            )
            is_sure = has_ending or form.sureness == Sureness.COINED
            if is_sure or is_name(form, written, _context(folded, mentions, at, end), is_own):
                is_symbol = written in self._tickers and folded.endswith(
                    ("(", "$"), 0, mention.start
                )
                parts += [text[done : mention.start], TICKER if is_symbol else COMPANY]
                done = end + _takes_the_point(folded, end)
        return "".join(parts) + text[done:]


def _takes_the_point(text: str, end: int) -> bool:
    """The point of `Inc.` goes with the name, unless it may also end the sentence."""
    return bool(
        _ABBREVIATION_POINT.match(text, end) and re.match(r"[,':]| [a-z(]", text[end + 1 : end + 3])
    )


def _context(text: str, mentions: list[_Mention], at: int, end: int) -> Context:
    """Sure neighbours appear as they will read, so that a list of companies shows."""
    start = mentions[at].start
    context = Context.around(text, start, end)
    before, after = context.before, context.after
    for other in mentions[max(0, at - 1) : at + 2]:
        if other.form.sureness < Sureness.SURNAME:
            continue
        if 0 <= start - other.end < REACH:
            before = (
                before[: max(0, other.start - start + len(before))]
                + COMPANY
                + text[other.end : start]
            )
        elif 0 <= other.start - end < REACH:
            after = text[end : other.start] + COMPANY + after[other.end - end :]
    return Context(before, after)


def _is_written_as(form: Form, text: str, pieces: list[re.Match[str]]) -> bool:
    """Whether these pieces, whose letters spell a name, are capitalised and spaced like one."""
    written = text[pieces[0].start() : pieces[-1].end()]
    words = [piece[0].lower() for piece in pieces]
    if f"[{written}]" in (COMPANY, TICKER, PUBLISHER) or text.startswith(
        f":{TICKER}", pieces[-1].end()
    ):
        return False
    if form.sureness == Sureness.COINED and len(pieces) == 1:
        return True
    if written.islower() or (", " in written and words[-1] not in LEGAL):
        return False
    if max(map(len, words)) == 1 or len(written) < 3:
        return written.isupper() and (len(pieces) == 1 or "&" in written or form.whole)
    if " " not in written:
        return True
    if max(map(len, words)) == 2:
        # "At T-Mobile" is not AT&T.
        return written.isupper() or words[-1] in LEGAL
    # Exxon Mobil is ExxonMobil, but All State is not Allstate.
    is_split = len(pieces) > form.pieces and not {"and", "s"} & set(words)
    if is_split and all(english().get(word, 0) > 10_000 for word in words):
        return False
    # "Best buy" opens a sentence.
    first, *_, last = written.split()
    return not first.islower() and (not last.islower() or last in LEGAL)


@lru_cache(maxsize=1024)
def _publisher_pattern(name: str) -> re.Pattern[str]:
    short = re.sub(
        r"(?i)^(?:the |www\.)|\.(?:com|net|org|co\.uk)$|\s(?:newswires?|news)$", "", name
    )
    spellings = [re.escape(name), re.escape(name.upper())]
    for form in (name, short):
        # Fortune and Time are publishers only with their capitals. SeekingAlpha is Seeking Alpha.
        if (
            english().get(form.lower(), 0) < 200
            and len(form) > 2
            and (pieces := PIECE.findall(form))
        ):
            spellings.append("(?i:" + r"[\W_]{0,3}".join(pieces) + ")")
    spellings.sort(key=len, reverse=True)
    initials = re.escape(
        "".join({c for form in (name, short) for c in form[:1] + form[:1].swapcase()})
    )
    return re.compile(rf"(?=[{initials}])(?:{'|'.join(spellings)})(?![a-z])")


def _publisher_or_word(found: re.Match[str]) -> str:
    """Letters just before it make it the end of another word, unless the case changes."""
    before = found.string[max(0, found.start() - 1) : found.start()]
    return (
        found[0] if before.isupper() or (before.islower() and found[0][0].islower()) else PUBLISHER
    )
