"""`[prompts]` alone: rows to ask. Its report and power are those of an unscored comparison."""

from __future__ import annotations

from typing import TYPE_CHECKING

from effortlab.designs.base import Design, PowerQuestion
from effortlab_harness.studies.prompts import PromptsJob

if TYPE_CHECKING:
    from effortlab_analysis.compare import Comparison, Power
    from effortlab_analysis.report import Report
    from effortlab_harness.job import Job
    from effortlab_harness.store import Connection
    from effortlab_harness.studies.prompts import Prompts


class PromptsDesign(Design):
    """Asks each row of every arm. The designs that stand beside `[prompts]` extend it."""

    # This keeps the analysis of a million answers under 1 GB.
    memory_mb = 416

    @property
    def prompts(self) -> Prompts:
        assert self.manifest.prompts
        return self.manifest.prompts

    def job(self) -> Job:
        return PromptsJob(
            self.prompts, self.manifest.models, self.check, store=self.store, run=self.manifest.name
        )

    def input_rows(self) -> PromptsJob:
        return PromptsJob(self.prompts, check=self.check, store=self.store, run=self.manifest.name)

    @staticmethod
    def stored_report(con: Connection, run: str, *, draws: bool = False) -> Report:
        from effortlab_analysis.compare import report

        return report(con, run)

    def power(self, con: Connection, question: PowerQuestion) -> Power:
        from effortlab_analysis.compare import power_of

        return power_of(self.comparison(con), question.target, question.budget_usd)

    def comparison(self, con: Connection) -> Comparison:
        """Load every arm's answers, side by side."""
        from effortlab_analysis.compare import load_comparison

        return load_comparison(con, self.manifest.name)


DESIGN = PromptsDesign
