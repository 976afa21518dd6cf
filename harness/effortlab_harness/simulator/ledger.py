"""Keep the simulator's own record of what it served and billed."""

from collections import Counter
from dataclasses import dataclass, field

from effortlab_harness.simulator.question import Json


@dataclass(frozen=True, slots=True)
class Charge:
    """One reply that was billed, whether or not it reached the caller."""

    provider: str
    model: str
    effort: str
    request: str
    """A digest of the model and the request body; the same live and in a batch."""
    prompt: str
    """The `fingerprint` of the user's text, which a plain reply repeats."""
    reply_id: str
    input_tokens: int
    output_tokens: int
    reasoning_tokens: int
    batch: str | None
    mishap: str | None
    """What befell the reply on its way back, or else its `flaw`."""
    flaw: str | None
    """What was wrong with the answer as it was written."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Call:
    """One HTTP request that reached the simulator."""

    provider: str
    method: str
    path: str
    at: float
    """When it arrived, by `time.monotonic`."""
    status: int
    """0 if the connection ended with no reply."""
    headers: dict[str, str]
    """With lower-case names."""
    body: Json | None
    """The body of a live request."""


@dataclass(slots=True)
class Ledger:
    """Every charge, call and batch that the simulator has seen."""

    charges: list[Charge] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    statuses: Counter[int] = field(default_factory=Counter)
    batches: list[str] = field(default_factory=list)
    """The id of each batch accepted."""
    downloads: int = 0
    """How many downloads of a batch's results have begun."""
    peak_in_flight: Counter[str] = field(default_factory=Counter)
    """The most live calls at once, by provider."""
    peak_bytes_in_flight: int = 0
    """The most bytes of live requests at once, of any one provider."""

    def repeats(self) -> int:
        """How many charges were for a request that had been billed before."""
        return len(self.charges) - len({(c.provider, c.request) for c in self.charges})
