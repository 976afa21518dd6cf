"""Find the places at which a reply says that it gives its answer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST = 1000
"""Characters. No answer is longer, and the limit keeps the reading of a long reply linear."""
_MOST_MARKS = 20

_MARK = re.compile(
    r"(?P<box>\\(?:boxed|fbox)\b\s*)"
    r"|(?P<tag><(?:final_)?answer>\s*)"
    # GSM8K's, which Markdown's headings resemble but for being last.
    r"|^####[ \t]*(?=[^\n]*\s*\Z)"
    r"|答案[是为]?[:\N{FULLWIDTH COLON}]? ?"
    r"|\banswer\b(?: to (?:the|this|your) \w+)?[ *\"}]{0,9}"
    r"(?:(?:is|would be|should be|must be)\b|[:=\N{FULLWIDTH COLON}]|\n)[\s:]{0,9}(?:\*\*:?\s+)?",
    re.IGNORECASE | re.MULTILINE,
)
_BRACE = re.compile(r"\\.|[{}]")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])[*\"]*\s+(?=[*\"]*[A-Z])")
_JOINED_BOX = re.compile(r"[\s$\\()]*(?:,|,? ?(?:and|or))[\s$\\()]*\Z")
_SECOND_THOUGHT = re.compile(
    r"(?im)(?:^|[.!?] )[^\w\n]{0,9}(?:(?:but|no|oh|hmm+)\W{1,3})?(?:wait|hold on|oops|sorry"
    r"|correction|actually(?:,| no)|on (?:second thought|reflection)|scratch that|my mistake"
    r"|I (?:was wrong|mis[a-z]+|made an? (?:mistake|error)))"
)


class Stated(NamedTuple):
    """What follows one mark: the inside of a box or tag, or else the rest of the sentence."""

    text: str
    enclosed: bool
    end: int


def stated(reply: str) -> Iterator[Stated]:
    """Yield what the reply calls its answer, the last first. Boxes in a row come as one list."""
    marks = list(_MARK.finditer(reply))[-_MOST_MARKS:]
    while marks:
        mark = marks.pop()
        found = _following(reply, mark)
        while mark["box"] and marks and marks[-1]["box"]:
            earlier = _following(reply, marks[-1])
            if not _JOINED_BOX.match(reply[earlier.end : mark.start()][:20]):
                break
            mark, found = marks.pop(), found._replace(text=f"{earlier.text}, {found.text}")
        yield found


def second_thoughts(reply: str) -> str | None:
    """Give what follows, if a reply goes back on the last answer that it stated."""
    last = next(stated(reply), None)
    doubt = last and _SECOND_THOUGHT.search(reply, max(last.end - 1, 0))
    return reply[doubt.end() :] if doubt else None


def sentences(text: str) -> list[str]:
    return [part for part in map(str.strip, _SENTENCE_END.split(text)) if part]


def _following(reply: str, mark: re.Match[str]) -> Stated:
    rest = reply[mark.end() : mark.end() + LONGEST]
    if mark["tag"]:
        inside = rest.partition("</")[0]
        return Stated(inside.strip(), True, mark.end() + len(inside))
    if mark["box"] and rest.startswith("{"):
        depth = 0
        for brace in _BRACE.finditer(rest):
            depth += (brace[0] == "{") - (brace[0] == "}")
            if not depth:
                return Stated(rest[1 : brace.start()].strip(), True, mark.end() + brace.end())
        return Stated("", True, len(reply))
    # Display mathematics may have its delimiters on lines of their own.
    rest = re.sub(r"\A(\\\[|\$\$)\s*([^\n]*)\s*(\\\]|\$\$)", r"$\2$", rest)
    sentence = _SENTENCE_END.split(rest, maxsplit=1)[0]
    return Stated(sentence.strip(), False, mark.end() + len(sentence))
