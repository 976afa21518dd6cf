"""`[compare]`: how the answers to `[prompts]` are scored, and whether the arms race."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from effortlab_harness.manifest.model import Model
from effortlab_harness.manifest.section import Location, Reference, Section
from effortlab_harness.studies.prompts.settings import Prompts

SCORERS = ("exact", "choice", "number", "contains", "f1", "judge")
GIVEN_IN_PYTHON = "python"

Name = Annotated[str, Field(min_length=1)]


class Judge(Section):
    model: str = Field(description="The `name` of one of `[[models]]`. It grades, and is no arm.")
    rubric: Name = Field(description="What earns each grade, in words.")
    scale: int = Field(default=1, ge=1, le=100, description="Grades run from 0 to this.")
    grades: Location | None = Field(
        default=None,
        description="People's grades of random rows: a table with `id`, `arm` and `grade`.",
    )


class Compare(Section):
    truth: Name | None = Field(
        default=None, description="The column of right answers. No arm is ever sent it."
    )
    answer: Name | None = Field(
        default=None,
        description="The field of the reply to score, such as `label` or `total.amount`. By "
        "default its whole text.",
    )
    scorer: Reference = Field(
        default="exact",
        description="`exact`, `choice`, `number`, `contains`, `f1`, `judge`, or your own "
        "`file.py:function`.",
    )
    tolerance: float = Field(default=0, ge=0, description="How far off a `number` may be.")
    relative_tolerance: float = Field(
        default=0, ge=0, description="The same, as a fraction of the truth. The larger applies."
    )
    margin: float = Field(
        default=0.01, description="The smallest difference in score that is worth paying for."
    )
    cluster: Name | None = Field(
        default=None, description="A column that ties rows together, such as their document."
    )
    by: Annotated[tuple[Name, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = (
        Field(default=(), description="Columns to break the scores down by.")
    )
    race: bool = Field(
        default=False, description="Ask rows in rounds, and stop once the choice is settled."
    )
    seed: int = Field(default=0, description="Decides the order in which a race asks the rows.")
    growth: float | None = Field(
        default=None,
        ge=1.1,
        description="How much each round of a race multiplies the rows asked. By default 1.25, or "
        "2 if a model is asked by Batch.",
    )
    judge: Judge | None = Field(default=None, description='The judge, for `scorer = "judge"`.')

    _function: Callable[[Any, Any], object] | None = PrivateAttr(None)

    @field_validator("scorer", mode="wrap")
    @classmethod
    def _is_a_scorer(cls, name: Any, as_reference: Callable[[Any], str], _: ValidationInfo) -> str:
        if name in (*SCORERS, GIVEN_IN_PYTHON):
            return str(name)
        if isinstance(name, str) and ".py" not in name:
            raise ValueError(f'must be one of {", ".join(SCORERS)}, or "file.py:function"')
        return as_reference(name)

    @field_validator("margin")
    @classmethod
    def _is_a_fraction(cls, margin: float) -> float:
        if not 0.0001 <= margin <= 0.5:
            raise ValueError("must be a fraction from 0.0001 to 0.5. One point is 0.01")
        return margin

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if (self.scorer == "judge") != (self.judge is not None):
            raise ValueError('scorer = "judge" and a [compare.judge] table go together')
        if (self.tolerance or self.relative_tolerance) and self.scorer != "number":
            raise ValueError('a tolerance needs scorer = "number"')
        if self.race and not (self.truth or self.judge):
            raise ValueError("a race needs scores. Name the column of right answers as truth")
        return self

    def require_fit(self, prompts: Prompts | None, models: Sequence[Model]) -> None:
        """Refuse a `[compare]` table that does not suit the manifest's prompts and models."""
        if prompts is None:
            raise ValueError("[compare] scores the answers to [prompts]; remove it from a study")
        judges = [model for model in models if self.judge and model.name == self.judge.model]
        if self.judge and not (judges and len(judges[0].efforts) <= 1 and len(models) > 1):
            raise ValueError(
                "compare.judge.model must be the name of a [[models]] table of its own, with at "
                "most one effort, beside those that it grades"
            )
        asked = sum(len(model.efforts) or 1 for model in models) - len(judges)
        if self.race and asked * (len(prompts.templates) or 1) < 2:
            raise ValueError("a race needs two arms. Add a model, an effort or a template")

    @property
    def function(self) -> Callable[[Any, Any], object] | None:
        """The scorer that was given in Python, which no file holds."""
        return self._function

    def score_with(self, function: Callable[[Any, Any], object]) -> None:
        self._function = function
