"""`[compare]`: how the answers to `[prompts]` are scored, and whether the arms race."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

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

SCORERS = ("exact", "choice", "number", "math", "contains", "f1", "tool_call", "judge")
GIVEN_IN_PYTHON = "python"

_METRIC = re.compile(r"score|macro_f1|balanced_accuracy|(f1|recall|precision):.*\S.*")

Name = Annotated[str, Field(min_length=1)]


class Judge(Section):
    model: str = Field(description="The `name` of one of `[[models]]`. It grades, and is no arm.")
    rubric: Name = Field(description="What earns each grade, in words.")
    scale: int = Field(default=1, ge=1, le=100, description="Grades run from 0 to this.")
    grades: Location | None = Field(
        default=None,
        description="People's grades of random rows: a table with `id`, `arm` and `grade`, and "
        "perhaps the `generation` and `key` of the answer that was graded.",
    )


class Scored(Section):
    """What a reply, or one field of it, is scored against, and how."""

    truth: Name | None = Field(
        default=None,
        description="The column of right answers. No arm is ever sent it. For one of `fields`, "
        "by default the column of the field's name.",
    )
    scorer: Reference = Field(
        default="exact",
        description="`exact`, `choice`, `number`, `math`, `contains`, `f1`, `tool_call`, `judge`, "
        "or your own `file.py:function`.",
    )
    extract: Name | None = Field(
        default=None,
        description="A regular expression for where a reply, or a truth, holds its answer, such as "
        "`'#### (.+)'`. Its last match counts, or that match's first group.",
    )
    tolerance: float = Field(default=0.0, ge=0, description="How far off a `number` may be.")
    relative_tolerance: float = Field(
        default=0.0, ge=0, description="The same, as a fraction of the truth. The larger applies."
    )

    _function: Callable[[Any, Any], object] | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _keeps_a_function(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if not (isinstance(given, Mapping) and callable(function := given.get("scorer"))):
            return validate(given)
        section = validate({**given, "scorer": GIVEN_IN_PYTHON})
        section._function = function
        return section

    @field_validator("scorer", mode="wrap")
    @classmethod
    def _is_a_scorer(cls, name: Any, as_reference: Callable[[Any], str], _: ValidationInfo) -> str:
        if name in (*SCORERS, GIVEN_IN_PYTHON):
            return str(name)
        if isinstance(name, str) and ".py" not in name:
            raise ValueError(f'must be one of {", ".join(SCORERS)}, or "file.py:function"')
        return as_reference(name)

    @field_validator("extract")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        if "\b" in (pattern or ""):
            raise ValueError("has a backspace, as \"\\b\" is in double quotes. Use 'single quotes'")
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _scorer_takes_its_keys(self) -> Self:
        if (self.tolerance or self.relative_tolerance) and self.scorer != "number":
            raise ValueError('a tolerance needs scorer = "number"')
        if self.extract and self.scorer in ("judge", "tool_call"):
            raise ValueError(f'scorer = "{self.scorer}" takes the whole answer; remove extract')
        return self

    @property
    def function(self) -> Callable[[Any, Any], object] | None:
        """The scorer that was given in Python, which no file holds."""
        return self._function


class Compare(Scored):
    answer: Name | None = Field(
        default=None,
        description="The field of the reply to score, such as `label` or `total.amount`. By "
        "default its whole text.",
    )
    fields: dict[Name, Scored] = Field(
        default={},
        description="In place of `answer`: several fields of the reply, each with its own `truth`, "
        "`scorer`, `extract` and tolerances. A row's score is their mean.",
    )
    metric: str = Field(
        default="score",
        description="What arms are judged on: the mean `score`, `macro_f1`, `balanced_accuracy`, "
        "or one class's `f1:LABEL`, `recall:LABEL` or `precision:LABEL`.",
    )
    unreadable: Literal["doubtful", "wrong"] = Field(
        default="doubtful",
        description="A reply in which the scorer finds no answer scores 0. While such replies are "
        "`doubtful`, no arm is chosen if they could change the choice.",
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

    @field_validator("metric")
    @classmethod
    def _is_a_metric(cls, metric: str) -> str:
        if not _METRIC.fullmatch(metric):
            raise ValueError(
                'must be "score", "macro_f1" or "balanced_accuracy", or name a class as in '
                '"f1:fraud", "recall:fraud" or "precision:fraud"'
            )
        return metric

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
        if self.scorer == "tool_call" and self.answer:
            raise ValueError('scorer = "tool_call" compares whole calls; remove answer')
        if self.race and not (self.truths or self.judge):
            raise ValueError("a race needs scores. Name the column of right answers as truth")
        if self.race and self.judge and self.judge.grades:
            raise ValueError(
                "a race cannot correct its judge by people's grades. Remove judge.grades, or set "
                "race = false"
            )
        return self

    @model_validator(mode="after")
    def _fields_fit(self) -> Self:
        beside = self.truth or self.answer or self.extract or self.scorer != "exact"
        if self.fields and beside:
            raise ValueError(
                "with fields, each field has its own truth, scorer and extract. Move them there, "
                "and remove answer"
            )
        if any(own.scorer in ("judge", "tool_call") for own in self.fields.values()):
            raise ValueError("judge and tool_call score a whole reply, and not one of fields")
        return self

    @model_validator(mode="after")
    def _metric_fits(self) -> Self:
        if self.metric != "score" and not (self.truth and self.scorer in ("exact", "choice")):
            raise ValueError(
                f'metric = "{self.metric}" needs one class for each row: a truth, scored by '
                '"exact" or "choice", and no fields'
            )
        if self.metric != "score" and self.race:
            raise ValueError(
                f'a race bets on a mean score, which "{self.metric}" is not. Remove metric, or '
                "set race = false"
            )
        return self

    @property
    def parts(self) -> dict[str, Scored]:
        """What is scored, by the reply's field. The whole reply has the empty name."""
        return self.fields or {self.answer or "": self}

    @property
    def truths(self) -> dict[str, str]:
        """The column of right answers for each of `parts` that has one."""
        named = {field: own.truth or field * bool(self.fields) for field, own in self.parts.items()}
        return {field: column for field, column in named.items() if column}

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
