"""List what can go wrong at a simulated provider, and draw when it does."""

import random
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

CallMishap = Literal[
    "server_error",  # a 500, not billed
    "overloaded",  # a 503 or 529, not billed
    "throttled",  # a 429 under the limits, not billed
    "reset",  # the connection closes before any work, not billed
    "dropped",  # billed, then the connection closes as the reply begins
    "late_error",  # billed, then a gateway's 502
    "silent",  # billed, then the connection says nothing
    "garbage",  # billed, then a 200 whose body is no reply
    "stream_cut",  # billed, then the connection closes halfway through the stream
    "stream_error",  # billed, then an error halfway through the stream
    "cut_after_ending",  # answered, but the connection closes before anything that would follow
    "error_after_ending",  # answered, and then the stream reports an error
    "complaint",  # billed, then a 400 that blames the model's own output, as at Groq
    "endless",  # a stream that ignores its output limit, billed until the caller hangs up
]
AnswerMishap = Literal[
    "fenced",
    "prose",
    "malformed",  # half of the text, or a call of a tool that was not offered
    "truncated",
    "empty",
    "blocked",
    "unknown_ending",  # billed, with half of the text and an ending that no documentation has
]
BatchMishap = Literal[
    "create_failed",  # a 500, and no batch
    "create_dropped",  # the batch exists, but the connection closes before we say so
    "expired",  # half is finished, then the batch expires; Gemini then returns nothing
    "line_failed",  # an error line, not billed
    "line_missing",  # no line at all, not billed
    "line_garbled",  # billed and counted as done, but the line holds no reply
    "line_repeated",  # the same line twice, billed once
    "line_unknown",  # an extra line, under an id that nobody sent
    "download_cut",  # the connection closes halfway through the results
]
Mishap = CallMishap | AnswerMishap | BatchMishap

CALL_MISHAPS = get_args(CallMishap)
ANSWER_MISHAPS = get_args(AnswerMishap)

Share = Annotated[float, Field(ge=0, le=1)]


class Faults(BaseModel):
    """The faults and limits set for one provider. The defaults are a perfect day."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    latency_seconds: float = 0
    latency_spread_seconds: float = 0
    """Each call takes up to this much longer, uniformly."""
    outage: Literal["overloaded", "server_error", "reset", "silent", "not_found"] | None = None
    """What every call meets, Batch calls included. Nothing is billed."""
    rates: dict[Mishap, Share] = {}
    streams: Literal["served", "ignored", "refused"] = "served"
    """`ignored` answers a request for a stream with plain JSON, and `refused` with a 400."""
    idle_seconds: float | None = None
    """A gateway gives up on a billed call that is silent this long, with a 504. Streams are not."""

    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    output_tokens_per_minute: float | None = None
    """Anthropic's alone, whose `tokens_per_minute` counts input."""
    reserves_output: bool = True
    """Whether OpenAI's token quota counts the output limit, as its guide says, or input alone."""
    burst_seconds: float = 60
    """How much of a minute's allowance may be spent at once."""
    quota_headers: bool = True
    """False hides the limits: no rate-limit headers, and no delay in a 429."""
    concurrency: int | None = None

    api_key: str | None = None
    """The only key accepted. Unset, any key is, and `compatible` needs none."""
    empty_after: int | None = None
    """The account is empty once this many replies are billed."""
    daily_requests: int | None = None
    """The day's quota is spent once this many replies are billed."""
    retired_models: frozenset[str] = frozenset()
    context_tokens: int = 1_000_000

    poison: str | None = None
    """A request whose prompt holds this text always fails with a 500."""
    forbidden: str | None = None
    """A request whose prompt holds this text is always refused with a 400."""
    revision: str = ""
    """Ends the served model's name; change it to change the model in mid-run."""
    ignores_effort: bool = False
    unbounded_tokens: int = 0
    """Reasoning that each reply is billed for beside its output limit."""

    batch_seconds: float = 0
    batch_progress: Share = 1
    """Batches stall once this share of their lines is done, until it is raised or they end."""
    batch_lines: int | None = None
    """A lower limit on a batch's lines than the provider's own."""
    queued_tokens: int | None = None
    invisible_seconds: float = 0
    """How long a new file or batch cannot be found or listed."""
    result_lag_seconds: float = 0
    """How long after a batch's end its results cannot be fetched."""
    results_share: Share = 1
    """A download of results ends cleanly after this share of its lines."""


class Luck:
    """Decides which mishap comes next: the script's, or else a seeded draw at the set rates."""

    def __init__(self, seed: str) -> None:
        self.faults = Faults()
        self.script: deque[Mishap] = deque()
        self.random = random.Random(seed)

    def change(self, changes: Mapping[str, Any]) -> None:
        self.faults = Faults.model_validate({**dict(self.faults), **changes})

    def extend(self, mishaps: Iterable[Mishap]) -> None:
        self.script.extend(TypeAdapter(list[Mishap]).validate_python(mishaps))

    def draw(self, *possible: Mishap) -> Mishap | None:
        """Pick which of the `possible` mishaps strikes now, if any."""
        if self.script and self.script[0] in possible:
            return self.script.popleft()
        for mishap, rate in self.faults.rates.items():
            if mishap in possible and self.random.random() < rate:
                return mishap
        return None
