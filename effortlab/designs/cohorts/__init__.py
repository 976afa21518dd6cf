"""`design = "cohorts"`: models score stocks, and portfolios of their scores are compared."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from effortlab.designs.base import PowerQuestion, Study
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.cohorts import variations
from effortlab_harness.studies.cohorts.settings import CohortStudy

if TYPE_CHECKING:
    from effortlab_analysis.cohorts.effects.power import Power
    from effortlab_analysis.report.document import Report
    from effortlab_harness.job import Job
    from effortlab_harness.runner.protocol import Revision
    from effortlab_harness.store.database import Connection


class CohortsDesign(Study):
    @property
    def study(self) -> CohortStudy:
        assert isinstance(self.manifest.study, CohortStudy)
        return self.manifest.study

    def job(self) -> Job:
        from effortlab_harness.studies.cohorts.forward.job import ForwardJob
        from effortlab_harness.studies.cohorts.job import CohortJob
        from effortlab_harness.studies.cohorts.probes.job import ProbedJob

        study, models, probes = self.study, self.manifest.models, self.manifest.probes
        if study.forward:
            return ForwardJob(study, models)
        job = CohortJob(study, models)
        return ProbedJob(job, study, probes) if probes else job

    def why_idle(self, job: Job) -> str | None:
        if not Layout(self.store).exists():
            return None
        with connect(self.store, lean=True) as con:
            return variations.why_nothing_is_due(con, self.manifest, self.study, job)

    def varied_keys(self, revision: Revision) -> dict[str, str]:
        return variations.varied_keys(revision, self.manifest, self.study)

    @staticmethod
    def stored_report(con: Connection, run: str, *, draws: bool = False) -> Report:
        from effortlab_analysis.cohorts.study import report

        return report(con, run, draws=draws)

    def report(self, con: Connection, *, draws: bool = False) -> Report:
        from effortlab_analysis.cohorts.report.variation import Variation
        from effortlab_analysis.cohorts.study import report

        varied = variations.read_variation(con, self.manifest, self.study)
        variation = Variation(*varied) if varied else None
        return report(con, self.manifest.name, draws=draws, variation=variation)

    def power(self, con: Connection, question: PowerQuestion) -> Power:
        from effortlab_analysis.cohorts.effects.stored_power import power_of_run

        limits = asdict(question)
        return power_of_run(con, self.manifest.name, limits.pop("target"), **limits)

    def describe_power(self, found: Power, question: PowerQuestion) -> str:
        from effortlab.designs.cohorts.power_text import power_lines

        return "\n".join(power_lines(found, question.max_generations))


DESIGN = CohortsDesign
