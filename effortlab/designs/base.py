"""What every kind of work supplies: its job, its report and its power."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from effortlab_harness.errors import InputError

if TYPE_CHECKING:
    from effortlab_analysis.report import Report
    from effortlab_harness.job import Job
    from effortlab_harness.runner import Revision
    from effortlab_harness.store import Connection
    from effortlab_harness.studies import Manifest
    from effortlab_harness.studies.prompts import PromptsJob


@dataclass(frozen=True, slots=True)
class PowerQuestion:
    """The effect to detect, and the limits within which to look for a design that would."""

    target: float | None = None
    budget_usd: float | None = None
    max_dates: int = 2500
    max_generations: int = 10


@dataclass(frozen=True, slots=True)
class AnswerViews:
    """The views that an export reads, like `states` and `results`, and their further columns."""

    states: str = "states"
    results: str = "results"
    columns: tuple[str, ...] = ()


EVERY_ANSWER = AnswerViews()


@dataclass(frozen=True)
class Design(ABC):
    """One manifest's kind of work. `Project` opens the store and checks it; this does the rest.

    `check` is a reply check that was given in Python, in place of the manifest's.
    """

    manifest: Manifest
    store: Path
    check: Any = None

    answer_views: ClassVar[AnswerViews] = EVERY_ANSWER
    report_reads_text: ClassVar[bool] = True
    """Its report quotes prompts or reasoning, so those still in the journal are loaded too."""
    power_reads_text: ClassVar[bool] = True
    memory_mb: ClassVar[int] = 1024
    """What DuckDB may use for its analysis. Beyond that it spills to disk."""
    target_name: ClassVar[str] = "target"
    """What Python and JSON call the effect that `power` is asked to detect."""

    @abstractmethod
    def job(self) -> Job:
        """Build the stream of requests that the manifest asks for."""

    def input_rows(self) -> PromptsJob | None:
        """Build the reader of the rows that an export puts beside the answers, if there are any."""
        return None

    def why_idle(self, job: Job) -> str | None:
        """Say why a run must leave the store as it is, if it must."""
        return None

    def job_before_analysis(self) -> Job | None:
        """Build a job that buys nothing and records edits which the analysis should follow."""
        return None

    def varied_keys(self, revision: Revision) -> dict[str, str]:
        """Find the edited keys that amend no protocol, each with its edit in words."""
        return {}

    @staticmethod
    @abstractmethod
    def stored_report(con: Connection, run: str, *, draws: bool = False) -> Report:
        """Analyse a run from the store alone, running none of the user's code."""

    def report(self, con: Connection, *, draws: bool = False) -> Report:
        """Analyse the run, with whatever the manifest adds to what is stored."""
        return self.stored_report(con, self.manifest.name, draws=draws)

    @abstractmethod
    def power(self, con: Connection, question: PowerQuestion) -> Any:
        """Project from a pilot what a larger run could detect, as `designs` and `cheapest`."""

    def describe_power(self, found: Any, question: PowerQuestion) -> str:
        """Put what `power` found into words for a terminal."""
        return str(found)


@dataclass(frozen=True)
class Study(Design):
    """A design under `[study]`, which writes its own prompts and checks its own replies."""

    power_reads_text = False
    target_name = "target_bps"
    prompts_state_returns: ClassVar[bool] = False
    """If so, a bundle without prices leaves its prompts out too."""

    def __post_init__(self) -> None:
        if self.check:
            raise InputError(
                f"{self.manifest.source}: a study checks its own replies. Leave `check` out."
            )
