"""The one place that names every study: its section of a manifest, and how its job is built.

A study's tables and views are the files in the `sql` folder of its package.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.manifest import load, root
from effortlab_harness.studies.cohorts.probes.settings import Probes
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.compare.settings import Compare
from effortlab_harness.studies.prompts.settings import Prompts
from effortlab_harness.studies.walk_forward.settings import WalkForwardStudy


class Manifest(root.Manifest):
    prompts: Prompts | None = Field(None, description="A file of prompts to ask.")
    compare: Compare | None = Field(None, description="How to score the answers to `[prompts]`.")
    study: Annotated[CohortStudy | WalkForwardStudy, Field(discriminator="design")] | None = Field(
        None, description="A study to run, in place of `[prompts]`."
    )
    probes: Probes | None = Field(
        None, description="Tests of what the models of a cohort study remember."
    )

    @field_validator("study", mode="before")
    @classmethod
    def _cohorts_by_default(cls, given: Any) -> Any:
        return {"design": "cohorts", **given} if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _sections_fit(self) -> Self:
        if (self.prompts is None) == (self.study is None):
            raise ValueError("give either a [prompts] table or a [study] table, and not both")
        if self.compare:
            self.compare.require_fit(self.prompts, self.models)
        if self.probes:
            self.probes.require_fit(self.study)
        return self

    @property
    def design(self) -> str:
        return self.study.design if self.study else "prompts"


def load_manifest(path: str | Path) -> Manifest:
    return load.read(Manifest, Path(path))


def parse_manifest(settings: Mapping[str, Any], folder: Path, source: str = "manifest") -> Manifest:
    """Check a manifest's settings; its paths are relative to `folder`."""
    return load.parse(Manifest, settings, folder, source)


def build_job(manifest: Manifest, store: str | Path | None = None, check: Any = None) -> Job:
    """`prompts.sql` reads the views of `store`, and `check` stands in for `prompts.check`."""
    if manifest.prompts:
        return _prompts(manifest, Path(store) if store else None, check)
    if check:
        raise InputError(f"{manifest.source}: a study checks its own replies. Leave `check` out.")
    return STUDIES[manifest.design](manifest)


# Each job is imported on demand: a study needs pandas, and a file of prompts must not wait for it.


def _prompts(manifest: Manifest, store: Path | None, check: Any) -> Job:
    from effortlab_harness.studies.prompts.job import PromptsJob

    assert manifest.prompts
    if manifest.compare:
        from effortlab_harness.studies.compare.job import CompareJob

        return CompareJob(manifest.prompts, manifest.compare, manifest.models, check, store=store)
    return PromptsJob(manifest.prompts, manifest.models, check, store=store)


def _cohorts(manifest: Manifest) -> Job:
    from effortlab_harness.studies.cohorts.forward.job import ForwardJob
    from effortlab_harness.studies.cohorts.job import CohortJob
    from effortlab_harness.studies.cohorts.probes.job import ProbedJob

    assert isinstance(manifest.study, CohortStudy)
    if manifest.study.forward:
        return ForwardJob(manifest.study, manifest.models)
    job = CohortJob(manifest.study, manifest.models)
    return ProbedJob(job, manifest.study, manifest.probes) if manifest.probes else job


def _walk_forward(manifest: Manifest) -> Job:
    from effortlab_harness.studies.walk_forward.job import WalkForwardJob

    assert isinstance(manifest.study, WalkForwardStudy)
    return WalkForwardJob(manifest.study, manifest.models)


STUDIES: Mapping[str, Callable[[Manifest], Job]] = {
    "cohorts": _cohorts,
    "walk-forward": _walk_forward,
}
