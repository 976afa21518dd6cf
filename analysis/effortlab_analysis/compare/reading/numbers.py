"""Read the number in a reply. An expression is taken whole, for math-verify to work out."""

import math
import re
from typing import NamedTuple

from effortlab_analysis.compare.reading import algebra
from effortlab_analysis.compare.reading.marks import LONGEST, sentences, stated
from effortlab_analysis.compare.reading.notation import as_latex, respelled

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}"
_NUMERAL = re.compile(
    rf"([-+]?(?:(?:{_GROUPED}|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)(?:/([1-9]\d*))?(%?)"
)
_TOKEN = (
    r"(?:\d+(?:[.,:]\d+)*|\.\d+)(?:[eE][-+]?\d+)?|\\[a-zA-Z]+"
    r"|\b(?:sqrt|log|ln|exp|sin|cos|tan|abs)(?![a-z])|[-+*/^\xd7÷·π%_(){}\[\]<>≤≥±|]|!(?=.*[\d=])"
)
_EXPRESSION = re.compile(rf"(?:{_TOKEN})(?: *(?:{_TOKEN}))*")
_STYLED = re.compile(r"\\(?:text\w*|math\w+|mbox) ?\{([^{}]*)\}")
_DEGREES = re.compile(r"\^ ?\{? ?\\circ ?\}?|°[CF]?")
_ASIDE = re.compile(r"(?<=[\w%]) \((?!or\b)[^()]*\)(?! ?[-+*/^=\xd7÷\\])")
_AFTERWORD = re.compile(
    r"(?im)^[^\w\n]{0,9}(?:confidence|note|check|verification|sources?|explanation)\b[ *]*[:\n]"
    r"|\b\d+ ?% (?:sure|confident|certain)\b"
)
# A range, a date, a time, a base, a decimal comma, a bound, or two numbers side by side.
_NO_ONE_NUMBER = re.compile(
    r"\A[\d.]+ ?- ?[\d.]+%?\Z|\d+([-/])\d+\1\d|\d[:_,]|[<>≤≥]|\d +\d|\.\d+\.|\A[-+] |\A[*/^]"
)
_QUALIFIED = re.compile(
    r"(?i)(?:\b(?:than|least|most|not|over|under|above|below|twice|between|or|up to|plus|minus"
    r"|(?:half|third|quarter|root|square|power|out|%) of|divided by)|n't) *\Z|\b[a-z]-?\Z"
)
_CONTINUED = re.compile(
    r"(?i)(?:[a-fi-knp-rt-z]|(?-i:[BM]))\b| +[xyi]\b"
    # A scale that `respelled` does not know, or a code such as 0x1F.
    r"| ?(?:[bmt][lr]?n|mio|mrd|[bm]il|cr|grand)\b| ?[十百千万萬亿億兆만억]|[a-z]\d"
    r"| *(?:or\b|and a\b|dozen|thirds|quarters|fifths|tenths|factorial|to the\b|plus\b|minus\b)"
)
_RESULT_FOLLOWS = re.compile(
    r"(?i)(?:[=:]|\b(?:is|are|be|was|were|equals?|makes?|gives?|gets?|leaves?|totals?))"
    r"(?: (?:about|approximately|roughly|exactly))? *\Z"
)
_CONCLUDING = re.compile(r"(?i)\b(?:so|therefore|thus|hence|total|altogether|in all)\b")
_NEW_CLAUSE = re.compile(r"(?i)[,;] *[a-z]|\b(?:which|for|per|after|from|when)\b")
_REASON = re.compile(r"(?i)(?:\bsince|\bbecause|[,;] (?:which|as))\b")
_DIRECT = re.compile(r"(?:\\[a-zA-Z]+|\W|[a-z] ?=)*\d")
_NO_RESULT = re.compile(
    r"(?i)\b(?:not|sorry|cannot|unable)\b|n't\b|\b(?:zero|one|two|three|four|five|six|seven|eight"
    r"|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\W*\Z"
)
_HEDGE = re.compile(r"(?i)\b(?:or|maybe|perhaps|possibly|actually|no|wait)\b")


class Found(NamedTuple):
    """An expression and the words before it. `text` is None if those around it alter its value."""

    text: str | None
    before: str


def number_in(reply: str) -> str | None:
    """Find the reply's number, and write it plainly. A percentage keeps its sign."""
    if plain := numeral(reply.strip()):
        return plain
    expression = expression_in(reply)
    if expression is None or (plain := numeral(expression)):
        return plain
    ungrouped = re.sub(_GROUPED, lambda digits: digits[0].replace(",", ""), expression)
    if _NO_ONE_NUMBER.search(ungrouped):
        return None
    # Where only the last sign is a percentage's, it applies to the whole.
    percent = "%" * (ungrouped.count("%") == 1 and ungrouped.endswith("%"))
    value = algebra.value_of(as_latex(ungrouped.removesuffix(percent)))
    return None if value is None else f"{value:z.15g}{percent}"


def numeral(text: str) -> str | None:
    """Read text that is one number or fraction in digits, and nothing else."""
    if not (found := _NUMERAL.fullmatch(text)):
        return None
    value = float(found[1].replace(",", "")) / float(found[2] or 1)
    return f"{value:z.15g}{found[3]}" if math.isfinite(value) else None


def is_close(given: str, true: str, tolerance: float = 0, relative_tolerance: float = 0) -> bool:
    """Compare two numbers as `numeral` writes them. 50% equals both 50 and 0.5."""
    said, meant = (float(text.removesuffix("%")) for text in (given, true))
    scale = 100.0 ** (true.endswith("%") - given.endswith("%"))
    allowed = max(tolerance, relative_tolerance * abs(meant)) + 1e-14 * abs(meant)
    return min(abs(said - meant), abs(said * scale - meant)) <= allowed


def expression_in(reply: str) -> str | None:
    """Find the expression that is called the answer, stands alone, or concludes the reply."""
    said = set()
    for answer in stated(reply):
        if answer.enclosed or re.search(r"\d|\\pi|π", answer.text):
            said.add(_in_statement(answer.text, answer.enclosed))
            # "The answer is based on 2 guesses" must not overrule a plain statement before it.
            if answer.enclosed or _DIRECT.match(answer.text):
                break
        elif re.search(r"(?i)\b(?:not|no|unknown|undefined|impossible|cannot)\b", answer.text):
            return None
    if said:
        return said.pop() if len(said) == 1 else None
    first = re.search(r"\d", reply)
    afterword = first and _AFTERWORD.search(reply, first.end())
    parts = sentences(reply[: afterword.start()] if afterword else reply)
    numbered = [part[-LONGEST:] for part in parts if re.search(r"\d|\\pi|π", part)]
    if not numbered or len(numbered[-1]) == LONGEST:
        return None
    lines = (respelled(part[:LONGEST]) for part in (parts[0], parts[-1].rstrip(".")))
    if alone := {line for line in lines if numeral(line)}:
        return alone.pop() if len(alone) == 1 else None
    return _in_conclusion(numbered[-1], " ".join(numbered[-5:-1]))


def _in_statement(text: str, enclosed: bool) -> str | None:
    if enclosed and re.fullmatch(r"\d+!", text):
        return text
    claim = _REASON.split(text, maxsplit=1)[0]
    text = claim if re.search(r"\d", claim) else text
    found = _expressions(text)
    if found[1:] and not found[0].before.strip(' "') and not _HEDGE.search(text):
        between = found[1].before[len(found[0].text or "") :]
        if _NEW_CLAUSE.search(between):
            return found[0].text
    return found[0].text if len(found) == 1 else _in_conclusion(text, "")


def _in_conclusion(sentence: str, earlier: str) -> str | None:
    """Pick the one expression of a reply's last numbered sentence that is given as a result."""
    found = _expressions(sentence)
    if equals := [at for at, one in enumerate(found) if one.before.rstrip().endswith("=")]:
        found = found[equals[-1] :]
        return found[0].text if len(found) == 1 else None
    if _NO_RESULT.search(sentence):
        return None
    if len(found) == 1 and (not earlier or _CONCLUDING.search(sentence)):
        return found[0].text
    if not found or _HEDGE.search(sentence):
        return None
    bold = [one for part in sentence.split("**")[1::2] for one in _expressions(part)]
    worked_out = _expressions(earlier.rpartition("=")[2])[:1] if "=" in earlier else []
    repeated = [one for one in found for result in worked_out if one.text == result.text]
    announced = [one for one in found if _RESULT_FOLLOWS.search(one.before)]
    if announced != found[-1:]:
        announced = []
    results = {one.text for one in bold or [*announced, *repeated]}
    return results.pop() if len(results) == 1 else None


def _expressions(sentence: str) -> list[Found]:
    text = _DEGREES.sub(" ", respelled(sentence[:LONGEST]))
    text = _ASIDE.sub("", _STYLED.sub(r" \1", text))
    found = []
    for run in _EXPRESSION.finditer(text):
        before, after = text[: run.start()], text[run.end() :]
        # Digits that hang on a letter belong to a name or a unit, as in CO2 and m^2.
        if not re.search(r"\d|\\pi|π", run[0]) or (before[-1:].isalpha() and run[0][0] != "-"):
            continue
        expression = run[0].lstrip(")}] ")
        if re.match(r" ?[A-Za-z]{2}|[hs]\b", after):
            expression = expression.rstrip("-/ ")  # As in "a 5-year plan" and "$18/day".
        expression = _balanced(expression)
        is_part = bool(_QUALIFIED.search(before[-30:]) or _CONTINUED.match(after))
        is_part = is_part or (before[-1:].isalpha() and expression.startswith("-"))
        found.append(Found(None if is_part else expression, before))
    return found


def _balanced(expression: str) -> str:
    """Drop brackets at the ends that belong to the sentence around the expression."""
    surplus = sum(map(expression.count, "({[")) - sum(map(expression.count, ")}]"))
    if surplus < 0:
        return expression[:surplus] if not expression[surplus:].strip(")}]") else expression
    if surplus:
        trimmed = expression.rstrip("({[ ")
        return trimmed if trimmed != expression else expression.removeprefix("(")
    return expression
