"""The reply contract: `<<BEGIN>>`, a `TICKER<TAB>SCORE` line for each name, `<<END>>`.

Repairs remove wrapping and respell; none changes a value. A ticker one letter off is not
repaired, because real tickers are often one letter apart.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from effortlab_harness.inputs.repair import (
    MAX_REPAIR_CHARACTERS,
    InvalidReply,
    strip_fence,
    strip_thinking,
)
from effortlab_harness.job import VALID, Repair, Verdict

BEGIN, END = "<<BEGIN>>", "<<END>>"
END_OF_THOUGHT = "</think>"
VERSION = "1"
MAX_SCORE = 1e6
MAX_LINE_CHARACTERS = 200

_MARKER = re.compile(r"<< ?(BEGIN|END) ?>>", re.IGNORECASE)
_NUMBER = r"[-+\u2212]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_SEPARATOR = r"\s*(?:<TAB>|\\t|[\s,:;|=])\s*"
_LINE = re.compile(rf"(?P<name>.+?)(?P<separator>{_SEPARATOR})(?P<score>{_NUMBER})")
_HEADER = re.compile(rf"ticker{_SEPARATOR}score", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Contract:
    """The check of one request's reply."""

    tickers: Sequence[str]
    max_omitted_share: float

    def __call__(self, reply: str) -> Verdict:
        try:
            block, repairs = self._block(reply)
            scores = self._scores(block, repairs)
            self._allow_omissions(scores, repairs)
        except InvalidReply as error:
            return Verdict("invalid", reason=str(error))
        text = "\n".join([BEGIN, *(f"{name}\t{score}" for name, score in scores.items()), END])
        if text == reply.strip() and not repairs:
            return VALID
        return Verdict(
            "repaired", text, repairs=tuple(dict.fromkeys(repairs or [Repair("layout")]))
        )

    def grammar(self, *, thinks: bool) -> str:
        """The contract in GBNF, with scores between -0.099 and 0.099.

        llama-server applies a grammar from the first token, thinking included, and aborts if the
        grammar refuses the tag with which it ends a spent budget.
        """
        lines = " ".join(f'{_literal(ticker)} "\\t" score "\\n"' for ticker in self.tickers)
        rules = [
            "root ::= thought0 [ \\n]{0,4} answer" if thinks else "root ::= answer",
            f'answer ::= "{BEGIN}\\n" {lines} "{END}"',
            'score ::= "-"? "0.0" [0-9] [0-9]',
            *(_thought_rules() if thinks else ()),
        ]
        return "\n".join(rules) + "\n"

    def _block(self, reply: str) -> tuple[str, list[Repair]]:
        text, thinking = strip_thinking(reply)
        if len(text) > MAX_REPAIR_CHARACTERS:
            raise InvalidReply(f"longer than {MAX_REPAIR_CHARACTERS:,} characters")
        text, outer_fence = strip_fence(text)
        prose, blocks = _split_at_markers(text)
        # A reply may quote the instruction "between <<BEGIN>> and <<END>>" beside its answer.
        answers = {block.strip() for block in blocks if re.search("[0-9]", block)}
        if not answers:
            raise InvalidReply(f"no scores between {BEGIN} and {END}")
        if len(answers) > 1:
            raise InvalidReply(f"ambiguous: {len(answers)} different blocks of scores")
        block, inner_fence = strip_fence(answers.pop())
        repairs = [*thinking, *outer_fence, *inner_fence]
        if prose or len(blocks) > 1:
            repairs.append(Repair("prose", f"{len(text) - len(block):,} characters removed"))
        return block, repairs

    def _scores(self, block: str, repairs: list[Repair]) -> dict[str, str]:
        scores: dict[str, str] = {}
        for line in filter(None, map(str.strip, block.splitlines())):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InvalidReply(f"a line is longer than {MAX_LINE_CHARACTERS} characters")
            if _HEADER.fullmatch(line):
                repairs.append(Repair("header"))
                continue
            found = _LINE.fullmatch(line)
            if found is None:
                raise InvalidReply(f"not a ticker and a score: {line!a}")
            ticker = self._ticker(found["name"], repairs)
            score = found["score"].replace("\u2212", "-")
            if abs(float(score)) > MAX_SCORE:
                raise InvalidReply(f"the score of {ticker} is beyond {MAX_SCORE:,.0f}")
            if found["separator"] != "\t":
                repairs.append(Repair("separator", f"{found['separator']!a} read as a tab"))
            if score != found["score"]:
                repairs.append(Repair("minus_sign", ticker))
            if ticker in scores:
                if float(scores[ticker]) != float(score):
                    raise InvalidReply(f"ambiguous: {ticker} has two different scores")
                repairs.append(Repair("repeated_line", ticker))
            scores[ticker] = score
        return scores

    def _ticker(self, name: str, repairs: list[Repair]) -> str:
        if name in self.tickers:
            return name
        bare = name.strip("*`\"'").casefold()
        matches = [
            ticker
            for ticker in self.tickers
            if bare in (ticker.casefold(), ticker.rsplit(".", 1)[0].casefold())
        ]
        if len(matches) != 1:
            raise InvalidReply(f"{name!a} is not one of the tickers asked for")
        repairs.append(Repair("ticker", f"{name!a} read as {matches[0]}"))
        return matches[0]

    def _allow_omissions(self, scores: dict[str, str], repairs: list[Repair]) -> None:
        omitted = [ticker for ticker in self.tickers if ticker not in scores]
        if len(omitted) / len(self.tickers) > self.max_omitted_share:
            raise InvalidReply(f"{len(omitted)} of {len(self.tickers)} tickers have no score")
        repairs.extend(Repair("omitted", ticker) for ticker in omitted)


def _split_at_markers(text: str) -> tuple[str, list[str]]:
    """What stands outside the markers, and each block that stands between a pair."""
    outside, *rest = _MARKER.split(text)
    blocks = []
    opened = None
    for marker, following in zip(rest[::2], rest[1::2], strict=True):
        if marker.upper() == "BEGIN":
            if opened is not None and re.search("[0-9]", opened):
                raise InvalidReply(f"ambiguous: a second {BEGIN} comes before {END}")
            opened = following
        else:
            if opened is not None:
                blocks.append(opened)
            opened = None
            outside += following
    if opened is not None:
        raise InvalidReply(f"cut short: {END} is missing")
    return outside.strip(), blocks


def _thought_rules() -> list[str]:
    """Write the grammar of a thought. Rule n has just read n characters of its closing tag."""
    rules = ['thought0 ::= "<" thought1 | [^<] thought0']
    for read, wanted in enumerate(END_OF_THOUGHT[1:], start=1):
        rest = f" thought{read + 1}" if read + 1 < len(END_OF_THOUGHT) else ""
        rules.append(f'thought{read} ::= "{wanted}"{rest} | "<" thought1 | [^<{wanted}] thought0')
    return rules


def _literal(text: str) -> str:
    return orjson.dumps(text).decode()
