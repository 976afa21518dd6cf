"""Define what every Batch API supplies: its calls, and the reading of its replies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.address import addresses_of
from effortlab_harness.providers.documents import string, tables


@dataclass(frozen=True, slots=True)
class Call:
    """An HTTP request to a Batch API, for the client to make."""

    method: str
    url: str
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    around_lines: tuple[bytes, bytes] | None = None
    """In place of `body`: send the batch's lines between these two pieces."""


@dataclass(frozen=True, slots=True)
class Remote:
    """A batch as the provider describes it."""

    id: str
    state: str
    """The provider's word, in lower case."""
    ended: bool
    label: str | None = None
    created_at: datetime | None = None
    total: int | None = None
    succeeded: int | None = None
    """How many lines it counts as answered; None if it counts no line as finished in any way."""
    results: Sequence[str] = ()
    """The addresses of its result files."""
    inline: Sequence[dict[str, Any]] = ()
    """Result lines that came with the description."""
    complete: bool = False
    """It ran to its end, so every line is owed a result."""
    errors: Sequence[dict[str, Any]] = ()
    """Why it failed as a whole. An entry may name a `line`, counted from 1."""


@dataclass(frozen=True, slots=True)
class Result:
    """One line of results."""

    key: str | None
    status: int
    """What a live call's status would have been; 200 where only the error's body tells."""
    document: Any
    request_id: str | None = None
    ran: bool = True
    """False if the batch expired or was cancelled before it came to this line."""
    succeeded: bool = False
    """The provider calls it a success, and so bills it whether or not we can read it."""


class BatchApi(ABC):
    """Builds the calls of one provider's Batch API, and reads its replies."""

    most_requests: int
    most_bytes: int
    separator = b"\n"
    labelled = True
    """Whether a batch carries our name for it. If not, only its results show whose it is."""
    returns_partial = True
    """Whether the finished lines of an expired or cancelled batch are promised."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.address = addresses_of(model)[0]

    @abstractmethod
    def line(self, key: str, body: bytes) -> bytes:
        """Wrap a request body as one input line, under its request key."""

    def open_upload(self, label: str, size: int) -> Call | None:
        """The call that must precede `upload`, if any."""
        return None

    def upload(self, label: str, opened: Mapping[str, str]) -> Call | None:
        """The call that stores the lines as a file, given the headers that opening it returned."""
        return None

    def uploaded(self, document: dict[str, Any]) -> str | None:
        """Read the new file's id from the reply to `upload`."""
        return None

    def discard(self, file: str) -> Call | None:
        """The call that deletes an uploaded file."""
        return None

    @abstractmethod
    def create(self, label: str, file: str | None) -> Call:
        """The call that starts a batch. It costs money, and no provider makes it idempotent."""

    @abstractmethod
    def poll(self, remote_id: str) -> Call: ...

    @abstractmethod
    def cancel(self, remote_id: str) -> Call: ...

    @abstractmethod
    def listing(self, cursor: str | None) -> Call:
        """The call that lists the account's batches, from `cursor` on."""

    def page(self, document: dict[str, Any]) -> tuple[list[dict[str, Any]], str | None] | None:
        """A listing's batches and the cursor of the next page; None if it is no listing."""
        if type(document.get("data")) is not list:
            return None
        entries = tables(document["data"])
        has_more = entries and document.get("has_more")
        return entries, string(entries[-1].get("id")) if has_more else None

    @abstractmethod
    def remote(self, document: dict[str, Any]) -> Remote | None:
        """Read a batch's description; None if `document` is not one."""

    @abstractmethod
    def result(self, line: dict[str, Any]) -> Result:
        """Read one line of a result file."""


def moment(value: Any) -> datetime | None:
    """A provider's Unix or RFC 3339 time, in UTC without a zone, as the store keeps times."""
    try:
        if isinstance(value, str):
            return datetime.fromisoformat(value).astimezone(UTC).replace(tzinfo=None)
        return datetime.fromtimestamp(value, UTC).replace(tzinfo=None)
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def successes(succeeded: int | None, *otherwise: int | None) -> int | None:
    """`Remote.succeeded`, from the counts of each way in which a line can finish."""
    return succeeded or (0 if any(otherwise) else None)
