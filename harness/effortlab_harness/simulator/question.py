"""Describe a simulated request and its reply in the same terms for every wire format."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]
Ending = Literal["finished", "truncated", "blocked", "unknown"]

THINKING_TOKENS = {
    "none": 0,
    "minimal": 20,
    "low": 300,
    "medium": 900,
    "high": 2000,
    "xhigh": 3000,
    "max": 4000,
}
"""About how long a simulated model thinks at each effort."""


_FILE_TOKENS = 250


def file_words(data: bytes) -> str:
    """The words that stand for an attached file in a question's text."""
    return f"[file {hashlib.sha256(data).hexdigest()[:16]}]"


def count_tokens(text: str) -> int:
    return (len(text) + 3) // 4 + _FILE_TOKENS * text.count("[file ")


@dataclass(frozen=True, slots=True)
class Offer:
    """The functions that a request offers, and what it has told of earlier calls."""

    tools: Mapping[str, Json]
    """Each one's parameters, by name. Where a call is forced, only those that it may be of."""
    choice: str = "auto"
    results: Sequence[str] = ()
    """What the tools returned, if the conversation ends on that."""


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A call of the tool `name`. The simulator's `answer` may return a list of these."""

    name: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class Question:
    """A request as the simulated model sees it."""

    model: str
    system: str
    user: str
    """Every other message, joined by blank lines."""
    effort: str
    """The level applied, or `budget:N` for a thinking budget of N tokens."""
    max_output_tokens: int
    schema: Mapping[str, Any] | None = None
    wants_json: bool = False
    """JSON was asked for with no schema, as in DeepSeek's JSON mode."""
    marked: str = ""
    """The prompt up to its last cache marker."""
    offer: Offer | None = None

    @property
    def thinking_tokens(self) -> int:
        if self.effort in THINKING_TOKENS:
            return THINKING_TOKENS[self.effort]
        return int(self.effort.removeprefix("budget:"))

    @property
    def input_tokens(self) -> int:
        tools = count_tokens(str(self.offer.tools)) if self.offer else 0
        return count_tokens(self.system) + count_tokens(self.user) + tools


@dataclass(frozen=True, slots=True)
class Completion:
    """A simulated model's reply, with the tokens that it is billed for."""

    id: str
    served_model: str
    text: str
    ending: Ending
    input_tokens: int
    output_tokens: int
    """Reasoning included."""
    reasoning_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    calls: Sequence[ToolUse] = ()

    def call_id(self, number: int) -> str:
        return f"call_{self.id[:12]}{self.id[32:]}_{number}"


def signature(model: str, call_id: str) -> str:
    """What a reasoning model signs a call with. It tells this model's from any other text."""
    return hashlib.sha256(f"{model} {call_id}".encode()).hexdigest()[:24]


Cause = Literal[
    "invalid",
    "not_found",
    "unknown_model",
    "bad_key",
    "empty_account",
    "daily_quota",
    "too_many_requests",
    "too_many_tokens",
    "server_error",
    "overloaded",
    "timeout",
]


class Refusal(Exception):
    """An error reply. Each dialect gives the cause its own status and body."""

    def __init__(self, cause: Cause, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.message = message
        self.retry_after_s = retry_after_s


def require(condition: object, message: str) -> None:
    """Refuse the request with a 400 unless `condition` holds."""
    if not condition:
        raise Refusal("invalid", message)
