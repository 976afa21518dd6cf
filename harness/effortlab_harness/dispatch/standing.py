"""What a model or a run is doing, why, and what its user should do about it.

`status`, the terminal, notebooks, `notify` and the viewer all show this value, in these words.
"""

from dataclasses import dataclass
from enum import StrEnum


class Activity(StrEnum):
    """What a model is doing. Of a run's models, the one listed first here speaks for the run."""

    RUNNING = "running"
    SILENT = "silent"
    PAUSED = "paused"
    WAITING = "waiting"
    KILLED = "killed"
    STOPPED = "stopped"
    FINISHED = "finished"


class Reason(StrEnum):
    """Why a model is not simply running or finished. The values are stored, so they stay."""

    BATCH = "batch"
    TURN = "turn"
    OUTAGE = "outage"
    RATE_LIMIT = "rate_limit"
    SILENCE = "silence"
    KILLED = "killed"
    REFUSED = "refused"
    GAVE_UP = "gave_up"
    UNUSABLE = "unusable"
    ELSEWHERE = "elsewhere"
    KEY = "key"
    FAULT = "fault"
    CAP = "cap"
    INTERRUPTED = "interrupted"
    DECLINED = "declined"
    DETACHED = "detached"
    LIMITED = "limited"
    UNSENT = "unsent"
    INPUT = "input"

    @classmethod
    def named(cls, value: str | None) -> "Reason | None":
        """The reason with this stored value. None for one that this version does not know."""
        return next((reason for reason in cls if reason == value), None)


KILLED_NOTE = "its process ended abruptly, as in a kill or a power cut"


_AGAIN = "run the manifest again"
_MEANINGS = {
    Reason.BATCH: (
        Activity.WAITING,
        "waiting for a batch",
        "The run collects it when the provider has finished.",
    ),
    Reason.TURN: (Activity.WAITING, "waiting", "It goes on by itself."),
    Reason.OUTAGE: (
        Activity.PAUSED,
        "paused and retrying",
        "It goes on by itself if the provider is back within outage_hours.",
    ),
    Reason.RATE_LIMIT: (
        Activity.PAUSED,
        "paused by a rate limit",
        "It goes on by itself when the provider allows.",
    ),
    Reason.SILENCE: (
        Activity.SILENT,
        "silent",
        "Long reasoning can take minutes. A call is given up after timeout_seconds.",
    ),
    Reason.KILLED: (
        Activity.KILLED,
        "killed",
        f"To continue, {_AGAIN}. Stored answers are kept, but calls that were in flight are sent "
        "again, and may be billed twice.",
    ),
    Reason.REFUSED: (
        Activity.STOPPED,
        "stopped by the provider",
        f"Correct the API key, the account or the manifest, then {_AGAIN}.",
    ),
    Reason.GAVE_UP: (
        Activity.STOPPED,
        "stopped by an outage",
        f"When the provider is back, {_AGAIN}.",
    ),
    Reason.UNUSABLE: (
        Activity.STOPPED,
        "stopped for unusable replies",
        f"Correct that, then {_AGAIN}.",
    ),
    Reason.ELSEWHERE: (Activity.STOPPED, "stopped for work that is out", f"Then {_AGAIN}."),
    Reason.KEY: (
        Activity.PAUSED,
        "paused for its key",
        "It goes on by itself if the command works again within outage_hours.",
    ),
    Reason.FAULT: (Activity.STOPPED, "stopped", f"It will not go on until you {_AGAIN}."),
    Reason.CAP: (Activity.STOPPED, "stopped at the cap", f"Under a higher cap, {_AGAIN}."),
    Reason.INTERRUPTED: (Activity.STOPPED, "interrupted", f"To continue, {_AGAIN}."),
    Reason.DECLINED: (Activity.STOPPED, "declined", f"To be asked once more, {_AGAIN}."),
    Reason.DETACHED: (
        Activity.WAITING,
        "detached from a batch",
        "Until a run collects it, its answers stay at the provider.",
    ),
    Reason.LIMITED: (Activity.STOPPED, "limited", f"For the rest, {_AGAIN} without that option."),
    Reason.UNSENT: (Activity.STOPPED, "not running", f"To buy them, {_AGAIN}."),
    Reason.INPUT: (
        Activity.STOPPED,
        "not up to date",
        f"When every earlier step is finished, {_AGAIN}.",
    ),
}


@dataclass(frozen=True, slots=True)
class Standing:
    """The state of a model or a run, with the words that every display shows."""

    activity: Activity
    label: str
    """A few words, such as "stopped at the cap"."""
    reason: Reason | None = None
    detail: str | None = None
    """What happened, often in the provider's own words."""
    advice: str | None = None
    unusable: int = 0
    """Once finished, the requests that are invalid, rejected or missed."""

    @classmethod
    def because(cls, reason: Reason, detail: str | None) -> "Standing":
        activity, label, advice = _MEANINGS[reason]
        return cls(activity, label, reason, detail and detail.rstrip("."), advice)

    @classmethod
    def finished(cls, unusable: int) -> "Standing":
        label = f"finished with {unusable:,} unusable" if unusable else "finished"
        return cls(Activity.FINISHED, label, unusable=unusable)

    @property
    def urgency(self) -> tuple[int, int]:
        """Sorts first the standing that says most about a run."""
        return list(Activity).index(self.activity), [*Reason, None].index(self.reason)

    def __str__(self) -> str:
        said = ": ".join(filter(None, (self.label, self.detail)))
        return " ".join(filter(None, (f"{said}.", self.advice)))


RUNNING = Standing(Activity.RUNNING, "running")
