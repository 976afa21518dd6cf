"""The requests that still have to be bought."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol

import orjson

from effortlab_harness.job import Prompt, Task
from effortlab_harness.providers.arm import Arm
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout


@dataclass(slots=True, eq=False)
class Request:
    """One task for one arm, with what has happened to it so far."""

    arm: Arm
    task: Task
    listed_size: int
    key: str
    new_prompt: str | None
    """The prompt's hash, if the store lacked it when it was last read."""
    prompt_slot: int
    """Equal for requests with the same prompt."""
    weight: int = 1
    """How many rows of `answers` share this key."""
    replies: int = 0
    """Unusable replies so far, in any run. The re-ask policy bounds them."""
    refusals: int = 0
    """Earlier attempts that the provider rejected."""
    failures: int = 0
    """Attempts since this process started that ended with no reply."""
    billed_failures: int = 0
    """Attempts in any run that brought no reply, and may have been billed."""
    isolated_failures: int = 0
    """How often it failed again although calls sent in between succeeded."""
    failed_call: int | None = None
    """The number of its last call that failed."""
    feedback: tuple[Mapping[str, str], ...] | None = field(default=None, kw_only=True)
    """The last unusable reply, and what was wrong with it. None where the job gives no feedback."""
    input_digest: str | None = field(default=None, kw_only=True)
    """Names its row among the inputs that the store already holds."""

    @property
    def prompt(self) -> Prompt:
        """What is sent next."""
        asked = self.task.prompt
        return (
            asked._replace(messages=[*asked.messages, *self.feedback]) if self.feedback else asked
        )

    @property
    def size(self) -> int:
        """In bytes of text, from which its tokens are estimated."""
        return self.listed_size + (len(orjson.dumps(self.feedback)) if self.feedback else 0)

    @property
    def is_overdue(self) -> bool:
        return self.task.deadline is not None and datetime.now(UTC) >= self.task.deadline


class Backlog(Protocol):
    """What one model had left to buy when the store was last read."""

    layout: Layout
    count: int
    claimed: int
    """Further requests that are in an open batch, and so must not be bought."""
    wanted: str
    """SQL for the key of every request that the run wants of this model."""

    def __iter__(self) -> Iterator[Request]: ...

    async def refresh(self) -> None:
        """Read the store again, and judge the replies that have no verdict yet."""

    def connect(self) -> Connection:
        """Blocks, so call it in a thread; and close it soon, since it holds up folding."""
