"""Watch how much a stream has written, so that no server can run up a bill past the cap."""

from collections.abc import Callable

import orjson

from effortlab_harness.providers.reply import ParsedReply
from effortlab_harness.providers.streams.incoming import Cut

BYTES_PER_TOKEN = 4
UNBOUNDED_OUTPUT_TOKENS = 64_000
"""What a provider that counts reasoning beside the output limit is taken to be able to bill."""
_FAR_PAST = 3
_SURELY_PAST = 1.5
"""Tokens are only estimated, so no reply is cut before it seems this far past its limit."""
_SLACK_TOKENS = 512

Afford = Callable[[int], bool]
"""Reserves the price of so many output tokens for a call, if the budget has room."""


def tokens_in(reply: ParsedReply) -> tuple[int, int]:
    """Estimate the tokens of a reply's answer, and those of its reasoning."""
    answer = len((reply.text or "").encode(errors="replace"))
    answer += len(orjson.dumps(reply.calls, default=str)) if reply.calls else 0
    reasoning = len((reply.reasoning or "").encode(errors="replace"))
    return answer // BYTES_PER_TOKEN, reasoning // BYTES_PER_TOKEN


def is_past(tokens: int, limit: int) -> bool:
    """Whether an estimate of tokens is too high for a reply that kept to `limit`."""
    return tokens > _SURELY_PAST * limit


def room_left(so_far: ParsedReply, limit: int, afford: Afford | None) -> int:
    """How many more bytes may come before the next look. Raises `Cut` if none may."""
    answer, reasoning = tokens_in(so_far)
    if answer > _FAR_PAST * limit + _SLACK_TOKENS or reasoning > limit + UNBOUNDED_OUTPUT_TOKENS:
        raise Cut(f"the server went far past {limit:,} tokens, so we cut it", overran=True)
    tokens = answer + reasoning
    step = max(limit - tokens, tokens // 8, _SLACK_TOKENS)
    if tokens > limit and afford and not afford(tokens + step) and is_past(tokens, limit):
        raise Cut("it went past its output limit, and the budget has no room for more")
    return step * BYTES_PER_TOKEN
