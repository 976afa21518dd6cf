"""Decide from its surroundings whether a word like Target or Delta names an issuer."""

import re
from dataclasses import dataclass

from effortlab_harness.market.masking.names import Form, Sureness
from effortlab_harness.market.masking.words import (
    AFTER_A_NAME,
    AFTER_A_WORD,
    BEFORE_A_WORD,
    GENERIC,
)

COMPANY, TICKER, PUBLISHER = "[COMPANY]", "[TICKER]", "[PUBLISHER]"
REACH = 60

_COMMA_OR_AND = r"(?:,? (?:and|And|&|or|vs\.?|Vs\.?) |, ?)"
_LIST_BEFORE = re.compile(rf"\[COMPANY\]{_COMMA_OR_AND}$")
_LIST_AFTER = re.compile(rf"{_COMMA_OR_AND}\[COMPANY\]")
_MARK = re.compile(r"'[sS]\b| ?\((?:[A-Z]{1,5}\)|\w+ ?: ?\[)")


@dataclass(frozen=True, slots=True)
class Context:
    """The text just before and after a word that may be a company's name."""

    before: str
    after: str

    @classmethod
    def around(cls, text: str, start: int, end: int) -> "Context":
        return cls(text[max(0, start - REACH) : start], text[end : end + REACH])

    @property
    def previous(self) -> str:
        """The word just before, or nothing if punctuation comes between."""
        word = self.before[:-1].rpartition(" ")[2] if self.before.endswith(" ") else ""
        return word if word[-1:].isalnum() else ""

    @property
    def following(self) -> str:
        found = re.match(r" ([A-Za-z]+)", self.after)
        return found[1] if found else ""

    @property
    def opens_a_sentence(self) -> bool:
        return not re.search(r"[\w,\]] $", self.before)

    @property
    def in_sentence_case(self) -> bool:
        """Whether the text is written as a sentence. In a title, a capital tells nothing."""
        initials = re.findall(r"\b([A-Za-z])[a-z]{3,}", f"{self.before} {self.after}")
        return sum(map(str.islower, initials)) > len(initials) / 4

    @property
    def in_a_longer_name(self) -> bool:
        """Whether the word is part of another name, as in Harrison Ford or Delta Dental."""
        opener = Context(self.before[: -len(self.previous) - 1], "").opens_a_sentence
        return self.in_sentence_case and (
            self.following.istitle() or (self.previous.istitle() and not opener)
        )

    @property
    def marks_a_name(self) -> bool:
        """Whether a possessive, a ticker in brackets, or a word like `shares` follows."""
        return bool(_MARK.match(self.after)) or self.following.lower() in AFTER_A_NAME

    @property
    def lists_companies(self) -> bool:
        return bool(_LIST_BEFORE.search(self.before) or _LIST_AFTER.match(self.after))

    @property
    def precedes_a_verb(self) -> bool:
        return bool(re.fullmatch(r"\w{2,}(?:s|ed)|is|to", self.following.lower()))


def is_name(form: Form, written: str, context: Context, is_own: bool) -> bool:
    """Decide whether the word names the issuer here.

    `is_own`: the story is filed under this issuer, or names it beyond doubt elsewhere.
    """
    is_tail = context.before[-1:].islower() and not is_own
    is_head = len(written) < 4 and context.after[:1].isalpha()
    if (is_tail or is_head) and not form.whole:
        # BorgWarner is not Warner, nor BioNTech Bio-Rad.
        return False
    word, previous = written.lower(), context.previous.lower()
    if form.sureness == Sureness.CAPITALS:
        return word != "best buy" or previous not in ("the", "a") or context.in_sentence_case
    if form.sureness == Sureness.SURNAME:
        return (
            is_own
            or context.marks_a_name
            or context.lists_companies
            or not context.in_a_longer_name
        )
    if context.after.lower().startswith(" price target") and context.opens_a_sentence:
        return is_own or form.whole
    if word in ("dow", "nasdaq") and (not is_own or previous == "the"):
        return False
    if context.following.lower() in AFTER_A_WORD and context.following[0].isupper() == (
        not context.in_sentence_case
    ):
        return False
    if re.match("-[a-z]|[a-z]", context.after) and not is_own:
        return False
    is_own_name = is_own and form.whole and form.sureness == Sureness.WORD
    if is_own_name and (context.opens_a_sentence or word in GENERIC):
        # Waters Non-GAAP EPS; The Hartford.
        return True
    return _is_used_as_a_name(form, context, is_own)


def _is_used_as_a_name(form: Form, context: Context, is_own: bool) -> bool:
    previous, marked = context.previous.lower(), context.marks_a_name
    sentence, opens = context.in_sentence_case, context.opens_a_sentence
    if not sentence and (previous in BEFORE_A_WORD or previous[-1:].isdigit()):
        return marked and previous not in ("price", "stock", "the", "a")
    if context.in_a_longer_name and not marked:
        return False
    evident = marked or context.lists_companies
    if form.sureness == Sureness.GENERIC:
        return is_own and (evident or (sentence and opens and context.precedes_a_verb))
    if is_own:
        return evident or sentence or previous != "to" or not context.following
    if form.whole:
        evident |= context.before.endswith(", ") and context.after.startswith(", ")
        paired = bool(re.match(r" and [A-Z]", context.after)) and sentence
        return evident or (context.precedes_a_verb or paired if opens else sentence)
    return context.lists_companies or (marked and (sentence or opens))
