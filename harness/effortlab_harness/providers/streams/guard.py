"""Watch how much a stream has written, so that no server can run up a bill past the cap."""

from collections.abc import Callable

from effortlab_harness.providers.streams.base import Json
from effortlab_harness.providers.streams.incoming import Cut

BYTES_PER_TOKEN = 4
UNBOUNDED_OUTPUT_TOKENS = 64_000
"""What a provider that counts reasoning beside the output limit is taken to be able to bill."""
_FAR_PAST = 3
_SURELY_PAST = 1.5
"""Tokens are only estimated, so no reply is cut before it seems this far past its limit."""
_SLACK_TOKENS = 512
_CONTAINERS = ("choices", "output", "content", "candidates")
_SAID = frozenset({"content", "text", "refusal"})
_ARGUMENTS = frozenset({"arguments", "input", "args"})
_UNSAID = frozenset({"logprobs", "logprobsResult", "reasoning_details", "citations"})

Afford = Callable[[int], bool]
"""Reserves the price of so many output tokens for a call, if the budget has room."""


def tokens_in(document: Json, reasoning: str | None) -> tuple[int, int]:
    """Estimate the tokens that a reply of any format has written, and those of its reasoning.

    Blanks, asides and refusals count too, though they are no part of its answer.
    """
    size, waiting = 0, [(document.get(name), False) for name in _CONTAINERS]
    for node, is_said in waiting:
        if type(node) is str:
            size += is_said * len(node.encode(errors="replace"))
        elif type(node) is list:
            waiting += [(each, is_said) for each in node]
        elif type(node) is dict and not _is_thought(node):
            for name, value in node.items():
                if name in _ARGUMENTS:
                    size += len(str(value))
                elif name not in _UNSAID:
                    waiting.append((value, name in _SAID))
    thought = len((reasoning or "").encode(errors="replace"))
    return size // BYTES_PER_TOKEN, thought // BYTES_PER_TOKEN


def _is_thought(part: Json) -> bool:
    return bool(part.get("thought")) or part.get("type") in ("reasoning", "thinking")


def is_past(tokens: int, limit: int) -> bool:
    """Whether an estimate of tokens is too high for a reply that kept to `limit`."""
    return tokens > _SURELY_PAST * limit


def room_left(answer: int, reasoning: int, limit: int, afford: Afford | None) -> int:
    """How many more bytes may come before the next look. Raises `Cut` if none may."""
    if answer > _FAR_PAST * limit + _SLACK_TOKENS or reasoning > limit + UNBOUNDED_OUTPUT_TOKENS:
        raise Cut(f"the server went far past {limit:,} tokens, so we cut it", overran=True)
    tokens = answer + reasoning
    step = max(limit - tokens, tokens // 8, _SLACK_TOKENS)
    if tokens > limit and afford and not afford(tokens + step) and is_past(tokens, limit):
        raise Cut("it went past its output limit, and the budget has no room for more")
    return step * BYTES_PER_TOKEN
