"""The whole manifest: the keys that every run has, and each study's section.

A study's tables and views are the files in the `sql` folder of its package.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from effortlab_harness.manifest import load, root
from effortlab_harness.studies.cascade.settings import Cascade
from effortlab_harness.studies.cohorts.probes.settings import Probes
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.compare.settings import Compare
from effortlab_harness.studies.prompts.settings import Prompts
from effortlab_harness.studies.walk_forward.settings import WalkForwardStudy


class Manifest(root.Manifest):
    prompts: Prompts | None = Field(None, description="A file of prompts to ask.")
    compare: Compare | None = Field(None, description="How to score the answers to `[prompts]`.")
    cascade: Cascade | None = Field(
        None, description="Ask the dear arm only the rows of `[prompts]` that need it."
    )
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
        if self.cascade:
            self.cascade.require_fit(self.prompts, self.compare)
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
