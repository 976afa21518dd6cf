"""Read the letter of the option that a reply chooses."""

import re

from effortlab_analysis.compare.reading.marks import LONGEST, Stated, stated

_LONE = re.compile(r"[\W_]*(?i:option |choice )?[\W_]*([A-Za-z])(?![+#])[\W_]*")
_LATEX_STYLE = re.compile(r"\\(?:text|math)\w*|\\[()\[\]]")
# A bare capital before any other word may be the pronoun, the article, or part of "B cells".
_LETTER = (
    r"[ *_`(\[{\"'$]{0,9}(?i:option |choice |letter )?[ *_`(\[{\"'$]{0,9}"
    r"([A-Z](?![\w+#'\N{RIGHT SINGLE QUOTATION MARK}]|[-+/.]\w)"
    r"(?! +(?!(?:because|since|as|which|is|here|given|for)\b)\w)|[a-z](?=[)*]|\.?$))"
)
_OPENING_LETTER = re.compile(_LETTER, re.MULTILINE)
_SECOND_LETTER = re.compile(
    r"[\W_]*?(?:[,/&]|\b(?:or|and)\b)[\W_]*(?:(?:or|and|maybe|perhaps|possibly|option) )*[\W_]*"
    r"(?!I [a-z]|A (?!or\b|and\b)[a-z])[A-Z]\b(?!')"
)
_IMPLIED = re.compile(
    r"(?i:\b(?:(?:correct|right|best|good|final|my) (?:option|choice|one|letter)(?: is|:)"
    r"|it(?: is|'s| must be)|(?:I|we)(?: would|'d| will|'ll)? (?:choose|pick|select|say|go with)))"
    rf"{_LETTER}|(?:^|(?<=[.,:] )|(?i:option|choice|so|thus|think) )[*(]*([A-Z])[*)]* is "
    r"(?:the )?(?:correct|right|best|answer)\b",
    re.MULTILINE,
)
_LABELLED = re.compile(r"^[ *]{0,9}(?i:option )?\(?([A-Z])\**[).:](?!\w)(.*)", re.MULTILINE)
_DENIAL = re.compile(r"(?i)\b(?:not|wrong|incorrect|ruled out|neither|nor)\b|n't\b")


def letter_in(reply: str) -> str | None:
    """Find the letter that is called the answer, stands alone, or is the only one implied."""
    reply = _LATEX_STYLE.sub("", reply).strip()
    if lone := lone_letter(reply):
        return lone
    for answer in stated(reply):
        letter = _opening(answer)
        if letter or answer.enclosed or _OPENING_LETTER.match(answer.text.partition(" ")[0] + "."):
            # A change of mind that follows leaves the answer in doubt.
            later = _implied(reply[answer.end - len(answer.text) * (not letter) :])
            return _only(later | {letter} if letter else later)
        if _DENIAL.search(answer.text):
            return None
    lines = reply.splitlines() or [""]
    alone = {letter for line in (lines[0], lines[-1]) if (letter := lone_letter(line))}
    if found := alone | _implied(reply):
        return _only(found)
    options = _LABELLED.findall(reply)
    if len(options) > 1 or any(_DENIAL.search(r) or _SECOND_LETTER.match(r) for _, r in options):
        return None
    return _only({letter for letter, _ in options})


def lone_letter(text: str) -> str | None:
    lone = len(text) < LONGEST and _LONE.fullmatch(text)
    return lone[1].upper() if lone else None


def _opening(answer: Stated) -> str | None:
    """Read the letter with which a stated answer begins, unless it names another beside it."""
    found = _OPENING_LETTER.match(answer.text)
    if not found or _SECOND_LETTER.match(answer.text, found.end()):
        return None
    if re.search(r"\b(?:or|and) (?:\([A-Z]\)|[A-Z]\))", answer.text):
        return None
    letter = found[1].upper()
    return (
        None
        if re.search(rf"\bis (?i:option|choice) \(?(?!{letter})[A-Z]\b", answer.text)
        else letter
    )


def _implied(text: str) -> set[str]:
    """Collect letters that are chosen in other words. A hedge adds "?", so that none is alone."""
    letters = set()
    for found in _IMPLIED.finditer(text):
        letters.add((found[1] or found[2]).upper())
        before = re.split(r"[.,;\n]", text[max(found.start() - 40, 0) : found.start()])[-1]
        doubted = _DENIAL.search(before) or re.search(r"(?i)\b(?:if|whether)\b", before)
        if doubted or (found[1] and _SECOND_LETTER.match(text[found.end() :][:40])):
            letters.add("?")
    return letters


def _only(letters: set[str]) -> str | None:
    return next(iter(letters)) if len(letters) == 1 else None
