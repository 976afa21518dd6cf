"""`design = "walk-forward"`: language models against refitted baselines, window by window."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from effortlab.designs.base import PowerQuestion, Study
from effortlab_analysis.errors import AnalysisError
from effortlab_harness.store import Layout
from effortlab_harness.studies.walk_forward import WalkForwardStudy

if TYPE_CHECKING:
    from effortlab_analysis.report import Report
    from effortlab_harness.job import Job
    from effortlab_harness.store import Connection


class WalkForwardDesign(Study):
    """Asks for forecasts window by window, and reports them beside refitted baselines."""

    report_reads_text = False
    prompts_state_returns = True

    def job(self) -> Job:
        from effortlab_harness.studies.walk_forward import WalkForwardJob

        assert isinstance(self.manifest.study, WalkForwardStudy)
        return WalkForwardJob(self.manifest.study, self.manifest.models)

    @staticmethod
    def stored_report(con: Connection, run: str, *, draws: bool = False) -> Report:
        from effortlab_analysis.walk_forward import report

        return report(con, run, draws=draws)

    def report(self, con: Connection, *, draws: bool = False) -> Report:
        from effortlab_analysis.walk_forward import report

        kept = Layout(self.store).work / "baselines"
        return report(con, self.manifest.name, draws=draws, kept=kept)

    def power(self, con: Connection, question: PowerQuestion) -> NoReturn:
        raise AnalysisError(
            f'Run "{self.manifest.name}" is a walk-forward run. Power is for a study with '
            'design = "cohorts".'
        )


DESIGN = WalkForwardDesign
