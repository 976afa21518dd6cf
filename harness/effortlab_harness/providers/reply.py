"""Describe a reply in the same terms for every provider: its outcome, text and token counts."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from effortlab_harness.job import ToolCall

Outcome = Literal[
    "answered",  # finished, with text or tool calls
    "empty",  # finished, with no text; paid for, and worth a re-ask
    "truncated",  # ran into the output limit; paid for, and a re-ask would do the same
    "blocked",  # the model or a filter refused; paid for
    "throttled",  # over a rate limit: slow down and send it again
    "failed",  # a fault that may pass: send it again
    "rejected",  # the provider will not serve this request
    "fatal",  # key, account, daily quota or model: nothing will succeed until someone acts
]

REPLIES: frozenset[Outcome] = frozenset({"answered", "empty", "truncated", "blocked"})
"""The outcomes in which the model itself replied. Only these can make a task invalid."""


class Cause(Enum):
    """What an error is about, where that changes what to do. Only providers read the wording."""

    PROMPT_TOO_LONG = auto()
    CONTENT_FILTERED = auto()
    FILE_NOT_READY = auto()
    """A Batch API does not see a file, which may have been uploaded only a moment ago."""
    STREAM_BROKEN = auto()
    """The provider had begun to reply, so this may be billed."""


@dataclass(slots=True)
class Usage:
    """The tokens that a reply was billed for."""

    input_tokens: int
    """Cached and cache-written tokens included."""
    output_tokens: int
    """Reasoning included."""
    reasoning_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    billed_usd: float | None = None
    """The charge, where the reply states it."""
    long_write_tokens: int = 0
    """The part of the cache writes that is kept for longer, at a higher price."""
    tier: str | None = None
    """The service tier that served it, in the provider's word."""


@dataclass(slots=True)
class ParsedReply:
    """A decoded reply. Its strings are valid Unicode, so the store can hold them."""

    outcome: Outcome
    text: str | None = None
    reasoning: str | None = None
    reason: str | None = None
    """Why it is not an answer, in one line."""
    served_model: str | None = None
    applied_effort: str | None = None
    usage: Usage | None = None
    retry_after_s: float | None = None
    cause: Cause | None = None
    logprobs: list[dict[str, Any]] | None = None
    """Each with `token`, `logprob` and, if they were asked for, `top_logprobs`."""
    calls: list[ToolCall] | None = None
    turn: str | None = None
    """An answer of calls as the JSON of a message, for the store and a later request."""
    stated_usd: float | None = None
    """The charge that a reply with no usable `usage` states."""
    seen_tokens: int = 0
    """For such a reply, an estimate of the output that had arrived."""


@dataclass(frozen=True, slots=True)
class Quota:
    """What a reply's headers say about the rate limits."""

    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    requests_left: float | None = None
    tokens_left: float | None = None
    output_tokens_per_minute: float | None = None
