"""`[cascade]`: the analysis decides which arm each row needs next, and the harness asks it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from effortlab.designs.base import AnswerViews, PowerQuestion
from effortlab.designs.prompts import PromptsDesign
from effortlab_analysis.cascade import PILOT_SIZES, fewest_rows, next_stage
from effortlab_analysis.report import Report
from effortlab_harness.errors import InputError
from effortlab_harness.job import Round
from effortlab_harness.log import log
from effortlab_harness.store import Connection, briefly, transaction
from effortlab_harness.studies.cascade import CascadeJob, ScoredCascadeJob

_MEMORY_MB = 256


@dataclass(frozen=True, slots=True)
class Routing:
    """Answers a `CascadeJob`'s questions, which the analysis decides."""

    store: Path
    agreement: float

    def advance(self, round: Round) -> tuple[bool, bool]:
        with briefly(self.store, memory_mb=_MEMORY_MB) as con:
            decide = partial(next_stage, con, round.run, round.record_rows)
            stage = transaction(con, partial(decide, is_resuming=round.number == 1))
        for news in stage.news:
            log("cascade", next=news)
        return stage.is_new, stage.is_finished

    def fewest_rows(self) -> int:
        return fewest_rows(self.agreement)

    def pilot_rows(self) -> int:
        return PILOT_SIZES[-1]


class CascadeDesign(PromptsDesign):
    answer_views = AnswerViews("cascade_states", "cascade_results", ("answered_by",))

    def job(self) -> CascadeJob:
        manifest, store = self.manifest, self.store
        assert manifest.cascade
        own = manifest.cascade, Routing(store, manifest.cascade.agreement), manifest.models
        shared = {"check": self.check, "store": store, "run": manifest.name}
        if not manifest.compare:
            return CascadeJob(*own, self.prompts, manifest.models, **shared)
        from effortlab.designs.compare.scoring import Scoring

        scoring = Scoring(manifest.compare, store)
        job = ScoredCascadeJob(
            *own, self.prompts, manifest.compare, manifest.models, scoring, **shared
        )
        job.facts()  # This reads every label, so a bad one shows before anything is stored.
        return job

    @staticmethod
    def stored_report(con: Connection, run: str, *, draws: bool = False) -> Report:
        from effortlab_analysis.cascade import cascade_report

        return cascade_report(con, run)

    def report(self, con: Connection, *, draws: bool = False) -> Report:
        from effortlab.designs.compare.scoring import score_functions
        from effortlab_analysis.cascade import cascade_report

        functions = score_functions(self.manifest.compare) if self.manifest.compare else None
        return cascade_report(con, self.manifest.name, functions)

    def power(self, con: Connection, question: PowerQuestion) -> NoReturn:
        raise InputError(
            f"{self.manifest.source}: a cascade sizes its own pilot and audit, so it has no power "
            "to work out. `effortlab analyze` shows what other targets would have cost."
        )


DESIGN = CascadeDesign
