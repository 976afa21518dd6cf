"""Whose fault is a failure: the request's, or one that would hit any request?

Only the first may cost a request anything. The witness is another call, sent later, that succeeded.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from effortlab_harness.dispatch.consecutive import Streak
from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.dispatch.recorder import Books
from effortlab_harness.dispatch.request import Request

STRIKES = 8
"""With one call in ten failing at random, one request in a hundred million gets this many."""
UNWITNESSED_FAULTS = 12
FATAL_STREAK = 3
REFUSAL_STREAK = 5
LONG_REFUSAL_STREAK = 30
"""For an arm that has been served, or refusals that a file sorted by length would bunch."""
UNUSABLE_TASKS = 100

_PROVIDER_WIDE = frozenset({429, 502, 503, 529})
_TOO_LONG = re.compile(r"context|too (long|large)|token count", re.I)
_FILTERED = re.compile(r"content.?(filter|policy)|invalid.prompt|moderat", re.I)


@dataclass(slots=True)
class Call:
    """One live attempt, with its place in each sequence that is watched for streaks."""

    request: Request
    attempt: str
    number: int
    sent_at: float
    in_model: int | None
    """None for a request that is under suspicion: its failing says nothing of the provider."""
    in_arm: int | None


@dataclass(slots=True)
class _ArmRecord:
    proven: bool
    """Whether the provider has ever served this arm."""
    refusals: Streak = field(default_factory=Streak)
    last_prompt: int = -1
    refused: list[tuple[Call, str | None]] = field(default_factory=list)
    """Waiting for a witness."""


class Blame:
    def __init__(self, books: Books, progress: ModelProgress, stop: Callable[[str], None]) -> None:
        self._books = books
        self._progress = progress
        self._stop = stop
        self._arms = {
            effort: _ArmRecord(proven=arm.valid + arm.repaired + arm.invalid > 0)
            for effort, arm in progress.arms.items()
        }
        self._calls = 0
        self._last_witness = 0
        self._fatal = Streak()
        self._garbled = Streak()

    @property
    def has_witness(self) -> bool:
        return self._last_witness > 0

    def sending(self, request: Request, now: float) -> Call:
        arm = self._arms[request.arm.effort]
        self._calls += 1
        in_model = None if request.strikes else self._fatal.next()
        # Further generations of one prompt, or a prompt refused before, are no fresh evidence.
        stale = request.prompt_slot == arm.last_prompt or (request.refusals and arm.proven)
        arm.last_prompt = request.prompt_slot
        in_arm = None if stale else arm.refusals.next()
        return Call(request, self._books.new_attempt(), self._calls, now, in_model, in_arm)

    def served(self, call: Call) -> None:
        self._last_witness = max(self._last_witness, call.number)
        arm = self._arms[call.request.arm.effort]
        arm.proven = True
        if arm.refused:
            self._reject_refused(arm, before=call.number)

    def found_invalid(self, request: Request, reason: str | None) -> None:
        arm = self._progress.arms[request.arm.effort]
        if arm.invalid - arm.cached >= UNUSABLE_TASKS and not arm.valid + arm.repaired:
            self._stop(
                f'none of the first {arm.invalid:,} tasks at effort "{arm.effort}" got a usable '
                f"reply{f' ({reason})' if reason else ''}. See the `reason` column of `answers`, "
                "and check max_output_tokens and the prompt"
            )

    def refused(self, call: Call, reason: str | None) -> None:
        arm = self._arms[call.request.arm.effort]
        too_long = _TOO_LONG.search(reason or "")
        if arm.proven and (call.request.refusals or too_long or _FILTERED.search(reason or "")):
            self._books.reject(call.request, call.attempt, reason)
            return
        arm.refused.append((call, reason))
        length = LONG_REFUSAL_STREAK if arm.proven or too_long else REFUSAL_STREAK
        if call.in_arm and arm.refusals.hit(call.in_arm, length):
            self._stop(_all_refused(call, reason))

    def failed(self, call: Call, *, fatal: bool, garbled: bool, reason: str | None) -> None:
        """Note a failure; `garbled` is a success or redirect status with no reply in it."""
        request = call.request
        request.recent_faults += 1
        if request.failed_call is not None and self._last_witness > request.failed_call:
            request.strikes += 1
        request.failed_call = call.number
        if call.in_model is None:
            return
        if fatal and self._fatal.hit(call.in_model, FATAL_STREAK):
            self._stop(reason or "the provider refuses every call")
        elif garbled and not self.has_witness and self._garbled.hit(call.in_model, STRIKES):
            self._stop(f"the server's replies are not this provider's ({reason}). Check base_url")

    def is_hopeless(
        self, request: Request, status: int | None, waiting: list[Request] | None
    ) -> bool:
        """`waiting` is all else that is left to send, or None while there is fresh work."""
        if request.strikes >= STRIKES:
            return True
        if waiting is None:
            return False
        # At the end of a job no witnesses are left, so the evidence so far has to do.
        if request.strikes and all(other.strikes for other in waiting):
            return request.recent_faults >= STRIKES
        return (
            len(waiting) < 2
            and status not in _PROVIDER_WIDE
            and self._arms[request.arm.effort].proven
            and request.recent_faults >= UNWITNESSED_FAULTS
        )

    def close(self) -> None:
        """Settle the refusals that no later call could witness, once the work has run out."""
        for arm in self._arms.values():
            if arm.proven:
                self._reject_refused(arm, before=self._calls + 1)
            elif arm.refused:
                self._stop(_all_refused(*arm.refused[-1]))

    def _reject_refused(self, arm: _ArmRecord, before: int) -> None:
        for call, reason in arm.refused:
            if call.number < before:
                self._books.reject(call.request, call.attempt, reason)
        arm.refused = [entry for entry in arm.refused if entry[0].number >= before]


def _all_refused(call: Call, reason: str | None) -> str:
    return (
        f'the provider refuses every request at effort "{call.request.arm.effort}" ({reason}). '
        "Correct the manifest"
    )
