"""`design = "cohorts"`: models score stocks, and portfolios of their scores are compared."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from effortlab.designs.base import PowerQuestion, Study
from effortlab_harness.store import Layout, connect
from effortlab_harness.studies.cohorts import (
    CohortStudy,
    read_variation,
    varied_keys,
    why_nothing_is_due,
)

if TYPE_CHECKING:
    from effortlab_analysis.cohorts import Power
    from effortlab_analysis.report import Report
    from effortlab_harness.job import Job
    from effortlab_harness.runner import Revision
    from effortlab_harness.store import Connection


class CohortsDesign(Study):
    # DuckDB would fill any allowance with replies that are read only once.
    memory_mb = 512

    @property
    def study(self) -> CohortStudy:
        assert isinstance(self.manifest.study, CohortStudy)
        return self.manifest.study

    def job(self) -> Job:
        from effortlab_harness.studies.cohorts import CohortJob, ForwardJob, ProbedJob

        study, models, probes = self.study, self.manifest.models, self.manifest.probes
        if study.forward:
            return ForwardJob(study, models)
        job = CohortJob(study, models)
        return ProbedJob(job, study, probes) if probes else job

    def why_idle(self, job: Job) -> str | None:
        if not Layout(self.store).exists():
            return None
        with connect(self.store, lean=True) as con:
            return why_nothing_is_due(con, self.manifest, self.study, job)

    def varied_keys(self, revision: Revision) -> dict[str, str]:
        return varied_keys(revision, self.manifest, self.study)

    @staticmethod
    def stored_report(con: Connection, run: str, *, draws: bool = False) -> Report:
        from effortlab_analysis.cohorts import cohort_report

        return cohort_report(con, run, draws=draws)

    def report(self, con: Connection, *, draws: bool = False) -> Report:
        from effortlab_analysis.cohorts import Variation, cohort_report

        varied = read_variation(con, self.manifest, self.study)
        variation = Variation(*varied) if varied else None
        return cohort_report(con, self.manifest.name, draws=draws, variation=variation)

    def power(self, con: Connection, question: PowerQuestion) -> Power:
        from effortlab_analysis.cohorts import power_of_run

        limits = asdict(question)
        return power_of_run(con, self.manifest.name, limits.pop("target"), **limits)

    def describe_power(self, found: Power, question: PowerQuestion) -> str:
        from effortlab.designs.cohorts.power_text import power_lines

        return "\n".join(power_lines(found, question.max_generations))


DESIGN = CohortsDesign
