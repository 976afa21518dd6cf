"""`[probes]`: questions that show whether a model already knows what a study asks it to predict."""

from typing import Self

from pydantic import Field, model_validator

from effortlab_harness.manifest.section import Location, Section
from effortlab_harness.studies.cohorts.settings import CohortStudy


class Probes(Section):
    """`[probes]`: which tests of a model's memory to ask, and on how many dates."""

    recall: bool = Field(
        False, description="Ask for each stock's return, given only its name and the dates."
    )
    unmask: bool = Field(False, description="Ask which company each masked article is about.")
    dates: int = Field(
        48,
        ge=10,
        description="The most formation dates to probe. Their holding periods never overlap.",
    )
    recall_template: Location | None = Field(
        None, description="A Jinja file to use in place of the bundled recall prompt."
    )
    unmask_template: Location | None = Field(
        None, description="A Jinja file to use in place of the bundled unmasking prompt."
    )

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.chosen:
            raise ValueError("asks nothing. Set recall = true or unmask = true, or remove it")
        return self

    def require_fit(self, study: Section | None) -> None:
        if not isinstance(study, CohortStudy):
            raise ValueError('[probes] needs a [study] with design = "cohorts"; remove it')
        if study.forward:
            raise ValueError(
                "a study with no end is scored before its returns exist, so there is nothing to "
                "remember; remove [probes]"
            )
        if self.unmask and "masked" not in study.conditions:
            raise ValueError(
                'probes.unmask needs "masked" in study.conditions; add it, or set unmask = false'
            )

    @property
    def chosen(self) -> list[str]:
        return [probe for probe, on in (("recall", self.recall), ("unmask", self.unmask)) if on]
