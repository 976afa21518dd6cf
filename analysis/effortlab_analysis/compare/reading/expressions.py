"""Read the mathematical expression that a reply gives, and compare two of them."""

import re

from effortlab_analysis.compare.reading import algebra, numbers
from effortlab_analysis.compare.reading.marks import LONGEST, sentences, stated
from effortlab_analysis.compare.reading.notation import as_latex, respelled

_DELIMITED = re.compile(r"(?<!\\)\$\$?([^$]+?)(?<!\\)\$\$?(?!\d)|\\[(\[](.+?)\\[)\]]", re.DOTALL)
_NOT_PROSE = re.compile(
    r"\\(?:text\w*|mbox|math\w+|begin|end) ?\{[^{}]*\}|\\[a-zA-Z]+"
    r"|\b(?:sqrt|log|exp|sin|cos|tan|abs)"
)
_WORD = re.compile(
    r"[A-Za-z]{3}|\b(?:is|or|no|so|to|it)\b|\d +[A-Za-z\d]|[A-Za-z]['.] ?\w|[^\W\dA-Za-z_π]"
)
_UNIT = re.compile(r"(?<=[\d}a-z)]) *\\(?:text|mbox|mathrm) ?\{[ A-Za-z./]*\}(?:\^\{?\d\}?)?\Z")
_DOUBT = re.compile(r"(?i)\b(?:not|or|than|maybe|perhaps|half|twice|if)\b|n't")


def expression_in(reply: str) -> str | None:
    """Find the expression that is called the answer, or that the reply consists of or ends in."""
    for answer in stated(reply):
        if answer.enclosed:
            return written(answer.text)
        if found := _in_sentence(answer.text):
            return found
        if re.search(r"[\d$\\]", answer.text):
            break
    else:
        last = sentences(re.sub(r"(?<=\\\[|\$\$)\s+|\s+(?=\\\]|\$\$)", " ", reply))[-1:]
        if last and len(last[0]) < LONGEST and (found := _in_sentence(last[0])):
            return found
    # In prose a letter could be a variable or a word, so only arithmetic is safe to take.
    found = numbers.expression_in(reply)
    return written(found) if found and numbers.number_in(reply) else None


def written(expression: str) -> str | None:
    """Tidy text that is all one expression, dropping a unit that follows it."""
    tidy = _UNIT.sub("", respelled(expression).rstrip(".")).lstrip("= ").strip()
    return numbers.numeral(tidy) or tidy or None


def is_same(given: str, true: str) -> bool | None:
    """Say whether two expressions are equal, or None if that cannot be worked out."""
    if given == true:
        return True
    if numbers.numeral(given) == given and numbers.numeral(true) == true:
        if "." not in given + true or numbers.is_close(given, true):
            return numbers.is_close(given, true)
        # math-verify rounds to six places, so that 0.333333 is a third; but 1e-7 is not 2e-7.
        return numbers.is_close(given, true, 5e-7) and numbers.is_close(given, true, 0, 1e-5)
    return algebra.are_equal(as_latex(given), as_latex(true))


def _in_sentence(sentence: str) -> str | None:
    parts = [inline or display for inline, display in _DELIMITED.findall(sentence)]
    around = _DELIMITED.sub(" ", sentence)
    if not parts:
        return None if _WORD.search(_NOT_PROSE.sub(" ", respelled(around))) else written(sentence)
    if re.fullmatch(r"(?:[\s,.*]|and|or)*", around):
        return written(", ".join(parts))
    if _DOUBT.search(around) or re.search(r"\d", around):
        return None
    # In "the value of $x$ is $3$", the result is what follows the verb.
    ending = re.search(r"(?:\bis|\bare|\bequals|\bget|[=:]) *(\$\$?|\\[(\[])(?!.*\bis\b)", sentence)
    after = _DELIMITED.findall(sentence[ending.start(1) :]) if ending else []
    return written(parts[-1]) if len(after) == 1 or (len(parts) == 1 and not ending) else None
