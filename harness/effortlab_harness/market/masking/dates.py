"""Find calendar dates and years in text."""

import re

_MONTHS = "January February March April May June July August September October November December"
_NAMES = [*_MONTHS.split(), "Sept", *(name[:3] for name in _MONTHS.split())]
_MONTH = rf"(?:{'|'.join([*_NAMES, *map(str.upper, _NAMES)])})(?![A-Za-z])"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th|ST|ND|RD|TH)?"
_YEAR = r"(?:19|20)\d\d"
_APOSTROPHE = "['\u2018\u2019]"
# 2000 is a year, but not in $2000, 2000.50, 2000% or 2000 stores.
_START = r"(?<![\d$\u20ac\u00a3\u00a5\u20b9#])(?<!\d[.,])"
_END = (
    r"(?![\d%]|[.,]\d|[a-z]\b(?<!s)| ?(?i:percent|million|billion|trillion|points?|bps|basis|"
    r"shares|jobs(?! report)|workers|employees|stores|units|miles|tons|crore|[mg]w)\b)"
)
_DAY_END = r"(?![\d%]|[.,:]\d|[a-z]|-[a-z]| (?i:percent|million|billion))"
_DATES = (
    rf"{_YEAR}(?P<a>[-/.])\d\d?(?P=a)\d\d?(?:T[\d:.]+Z?)?",
    rf"\d\d?(?P<b>[-/.])\d\d?(?P=b){_YEAR}",
    r"\d\d?/\d\d?/\d\d",
    rf"{_DAY}-{_MONTH}-(?:{_YEAR}|\d\d)",
    rf"(?<![A-Z]){_MONTH}\.?\s{_DAY}(?:[-\u2013]{_DAY})?"
    rf"(?:,?\s?{_YEAR}(?!-\d\d-)|{_DAY_END})",
    rf"(?<![A-Za-z]){_DAY}(?:[-\u2013]{_DAY})?\s(?:of\s)?(?!May\s(?:Be|Have|Not)\b){_MONTH}(?:,?\s{_YEAR})?",
    rf"(?<![A-Z]){_MONTH}\.?,?[\s-](?:of\s)?(?:{_YEAR}|{_APOSTROPHE}\d\d){_END}",
)
_YEARS = (
    rf"(?!(?<=Russell |RUSSELL | Global )2000)(?<!Rs )(?<!Rs\. )"
    rf"{_YEAR}(?:[-\u2013/](?:{_YEAR}|\d\d)(?!\d))?{_END}",
    rf"(?:(?<=FY)|(?<=CY)|(?<=\d[QH])|(?<=\bF)(?=2\d\b)|(?<=FY )|(?<=FY-))"
    rf"(?:{_YEAR}|\d\d(?:[-/]\d\d)?)(?![\d%]|\.\d)",
    rf"(?:(?<![\w.])|(?<=FY)|(?<=[QH]\d)|(?<=\d[QH]))"
    rf"{_APOSTROPHE}\d\d(?![\d%sS]|[.,]\d|{_APOSTROPHE}|-[A-Za-z])",
    rf"(?<=\b[QH][1-4][ /-])2\d{_END}",
)
_PATTERN = re.compile(
    rf"{_START}(?P<date>{'|'.join(_DATES)})(?!\d)"
    rf"|(?:{_START}|(?<=Q\d)(?={_APOSTROPHE}))(?:{'|'.join(_YEARS)})"
)
# Trying `_PATTERN` only where one of these begins is several times faster than searching with it.
_OPENING = re.compile(
    r"[0-9JFMASOND'\u2018\u2019](?:(?<=\d)\d*|(?<=\W)(?=\d\d)"
    r"|(?=[A-Za-z]{2,8}[.,]*[\s-](?:of )?\W?\d))"
)


def mask_dates(text: str) -> str:
    parts, done = [], 0
    for opening in _OPENING.finditer(text):
        start = opening.start()
        if start >= done and (found := _PATTERN.match(text, start)):
            parts += [text[done:start], "[DATE]" if found["date"] else "[YEAR]"]
            done = found.end()
    return "".join(parts) + text[done:]
