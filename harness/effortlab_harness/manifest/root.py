"""The top of a manifest."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PrivateAttr, model_validator

from effortlab_harness.manifest.model import Model
from effortlab_harness.manifest.section import Section
from effortlab_harness.studies.cohorts.probes.settings import Probes
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.prompts.settings import Prompts
from effortlab_harness.studies.walk_forward.settings import WalkForwardStudy


class Manifest(Section):
    name: str = Field(min_length=1, max_length=200, description="The `run` column of the views.")
    budget_usd: float | None = Field(
        None, ge=0, description="A hard cap on all that this run spends, across restarts."
    )
    reasks: NonNegativeInt = Field(
        1, le=10, description="How often an unusable reply is asked for again, in every arm."
    )
    admission_tasks: NonNegativeInt = Field(
        0,
        le=1000,
        description="Send this many tasks of each arm first, live, and stop a model unless four "
        "in five of them pass the reply check.",
    )
    outage_hours: PositiveFloat = Field(
        12, description="How long to wait for a provider that is down before leaving it pending."
    )
    models: tuple[Model, ...] = Field(min_length=1, description="Whom to ask.")
    prompts: Prompts | None = Field(None, description="A file of prompts to ask.")
    study: Annotated[CohortStudy | WalkForwardStudy, Field(discriminator="design")] | None = Field(
        None, description="A study to run, in place of `[prompts]`."
    )
    probes: Probes | None = Field(
        None, description="Tests of what the models of a cohort study remember."
    )

    _source: str = PrivateAttr("manifest")
    _text: str = PrivateAttr("")

    @model_validator(mode="after")
    def _is_one_run(self) -> Self:
        if (self.prompts is None) == (self.study is None):
            raise ValueError("give either a [prompts] table or a [study] table, and not both")
        names = [model.name for model in self.models]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f'two [[models]] are named "{name}"; give each its own name')
        return self

    @model_validator(mode="after")
    def _probes_fit_the_study(self) -> Self:
        if self.probes is None:
            return self
        if not isinstance(self.study, CohortStudy):
            raise ValueError('[probes] needs a [study] with design = "cohorts"; remove it')
        if self.study.forward:
            raise ValueError(
                "a study with no end is scored before its returns exist, so there is nothing to "
                "remember; remove [probes]"
            )
        if self.probes.unmask and "masked" not in self.study.conditions:
            raise ValueError(
                'probes.unmask needs "masked" in study.conditions; add it, or set unmask = false'
            )
        return self

    @property
    def design(self) -> str:
        return self.study.design if self.study else "prompts"

    @property
    def source(self) -> str:
        """Where it came from, for messages."""
        return self._source

    @property
    def text(self) -> str:
        """The TOML as written; empty for a manifest that was built in Python."""
        return self._text

    def read_from(self, source: str, text: str) -> Self:
        self._source, self._text = source, text
        return self
