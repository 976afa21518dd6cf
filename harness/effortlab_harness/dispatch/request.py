"""A request that still has to be bought."""

from dataclasses import dataclass

from effortlab_harness.job import Task
from effortlab_harness.providers.arm import Arm


@dataclass(slots=True, eq=False)
class Request:
    arm: Arm
    task: Task
    body: bytes
    key: str
    new_prompt: str | None
    """The prompt's hash, if the store lacked it at the last look."""
    prompt_slot: int
    """Equal for requests with the same prompt."""
    weight: int = 1
    """How many rows of `answers` share this key."""
    replies: int = 0
    """Unusable replies so far, in any run. The re-ask policy bounds them."""
    refusals: int = 0
    """Earlier attempts that the provider rejected."""
    recent_faults: int = 0
    """Attempts since this process started that ended with no reply."""
    strikes: int = 0
    """How often it failed again although calls sent in between succeeded."""
    failed_call: int | None = None
    """The number of its last call that failed."""
