"""`[cascade]`: whose answers to match, and how often."""

from pydantic import Field

from effortlab_harness.manifest.section import Section
from effortlab_harness.studies.compare.settings import Compare
from effortlab_harness.studies.prompts.settings import Prompts


class Cascade(Section):
    """The promise that a cascade keeps, and what it may read of a reply."""

    reference: str | None = Field(
        default=None,
        description="The arm whose answers are to be matched, such as `gpt/high`. By default it is "
        "the dearest model at its highest effort.",
    )
    answer: str | tuple[str, ...] = Field(
        default=(),
        description="The field or fields of the reply that must agree. By default, its whole text.",
    )
    agreement: float = Field(
        default=0.95,
        ge=0.5,
        lt=1,
        description="The least share of final answers that must be what the reference would give.",
    )
    confidence: str | None = Field(
        default=None,
        description="A field in which a reply says how sure it is: a number, a boolean, or one of "
        "an enum that is listed in order.",
    )
    seed: int = Field(default=0, ge=0, description="Decides the rows of the pilot and the audit.")

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.answer,) if isinstance(self.answer, str) else self.answer

    def require_fit(self, prompts: Prompts | None, compare: Compare | None) -> None:
        if prompts is None:
            raise ValueError("[cascade] routes the rows of [prompts], and a study has none")
        if compare and (compare.race or compare.judge):
            raise ValueError(
                "[cascade] chooses which arms each row is asked, so it cannot have a race or a "
                "judge. Run those as a comparison of their own; the two share their answers"
            )
        if self.confidence and (not self.fields or self.confidence in self.fields):
            raise ValueError(
                "cascade.confidence would be part of what must agree. Name the other fields as "
                "cascade.answer"
            )
