"""How one run is to go, beyond what its manifest says."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from effortlab_harness.dispatch.progress import Progress
    from effortlab_harness.runner.plan import Plan
    from effortlab_harness.runner.shard import Shard
    from effortlab_harness.runner.supervisor import Buyer


class _Event(threading.Event):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Options can be sent to another process, which has events of its own."""
        return _Event, ()


@dataclass(frozen=True, slots=True)
class Options:
    """The flags of `effortlab run`, and the hooks through which a caller watches and stops it."""

    limit: int | None = None
    """Buy only among the job's first so many tasks."""
    sample: int | None = None
    """Buy only for so many of its ids, chosen at random but the same each time."""
    detach: bool = False
    redo_invalid: bool = False
    accept_revised_data: bool = False
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    stop: threading.Event = field(default_factory=_Event)
    """Set it to stop sending, and to end once the replies in flight are in."""
    abandon: threading.Event = field(default_factory=_Event)
    """Set it too, to wait for them no longer."""
    confirm: Callable[[Plan], bool] | None = None
    """Asked once, before a run with no cap spends real money."""
    watch: Callable[[Progress], None] | None = None
    finish: Callable[[], None] | None = None
    """Called once all is stored, while no other run can yet take this one's name."""
    shares_limits: bool = False
    """Keep to each model's rate limits together with this process's other such runs."""
    shard: Shard | None = None
    buyer: Buyer | None = None
    """Given one, this process sends nothing and needs no key."""
