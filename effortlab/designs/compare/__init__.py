"""`[compare]`: the harness asks every arm, and the analysis scores the answers and decides."""

from pathlib import Path

from effortlab.designs.compare.scoring import Scoring, score_functions
from effortlab.designs.prompts import PromptsDesign
from effortlab_analysis.compare import Comparison, load_comparison
from effortlab_analysis.report import Report
from effortlab_harness import Input
from effortlab_harness.errors import InputError
from effortlab_harness.inputs import files_at
from effortlab_harness.log import log
from effortlab_harness.runner import edits_since, latest_revision, substantive_edits
from effortlab_harness.store import Connection, connect
from effortlab_harness.studies.compare import Compare, CompareJob


class CompareDesign(PromptsDesign):
    @property
    def section(self) -> Compare:
        assert self.manifest.compare
        return self.manifest.compare

    def job(self, *, buys: bool = True) -> CompareJob:
        scoring, models = Scoring(self.section, self.store), self.manifest.models
        job = CompareJob(
            self.prompts,
            self.section,
            models,
            scoring,
            self.check,
            store=self.store,
            run=self.manifest.name,
            buys=buys,
        )
        if buys:
            job.facts()  # This reads every label, so a bad one shows before anything is stored.
        return job

    def job_before_analysis(self) -> CompareJob | None:
        """Build a job that buys nothing, if only the scoring, prices or input have changed."""
        with connect(self.store, lean=True) as con:
            if not (last := latest_revision(con, self.manifest.name)):
                return None
        edits = [edit.key for edit in substantive_edits(last, self.manifest)]
        if not all(key.startswith("compare") for key in edits):
            return None
        if not edits and _is_gone(self.prompts.file):
            return None
        edits += [edit.key for edit in edits_since(last, self.manifest) if ".price" in edit.key]
        job = self.job(buys=False)
        if not edits and job.input_digest and job.input_digest == last.facts["compare"]["input"]:
            return None
        log("rescoring", why="the input, a price or [compare] may have changed", buys="nothing")
        return job

    def comparison(self, con: Connection) -> Comparison:
        return load_comparison(con, self.manifest.name, score_functions(self.section))

    def report(self, con: Connection, *, draws: bool = False) -> Report:
        return _report(con, self.comparison(con))

    @staticmethod
    def stored_report(con: Connection, run: str, *, draws: bool = False) -> Report:
        return _report(con, load_comparison(con, run))


def _report(con: Connection, comparison: Comparison) -> Report:
    from effortlab_analysis.cascade import with_combinations
    from effortlab_analysis.compare import report_of

    return with_combinations(report_of(comparison), con, comparison)


def _is_gone(location: Input | None) -> bool:
    """Whether the input is missing. The store holds the labels, so analysis can do without it."""
    try:
        return isinstance(location, Path) and not files_at(location)
    except InputError:
        return True


DESIGN = CompareDesign
