"""The keys of a manifest that every run has. The studies add their sections in a subclass."""

from abc import abstractmethod
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PrivateAttr, model_validator

from effortlab_harness.manifest.model import Model
from effortlab_harness.manifest.section import Section


class Notify(Section):
    webhook: str | None = Field(
        None, pattern=r"^https?://\S+$", description="An address to post each message to, as JSON."
    )
    webhook_env: str | None = Field(
        None, description="The variable that holds that address, to keep it out of the store."
    )
    command: tuple[str, ...] | None = Field(
        None, min_length=1, description="A program and its arguments; it reads the JSON on stdin."
    )

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if [self.webhook, self.webhook_env, self.command].count(None) != 2:
            raise ValueError("give exactly one of webhook, webhook_env and command")
        return self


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
    notify: Notify | None = Field(
        None,
        exclude=True,  # It is no part of the protocol.
        description="Whom to tell when the run ends, is held up for long, or nears its cap.",
    )
    models: tuple[Model, ...] = Field(min_length=1, description="Whom to ask.")

    _source: str = PrivateAttr("manifest")
    _text: str = PrivateAttr("")

    @model_validator(mode="after")
    def _models_are_distinct(self) -> Self:
        names = [model.name for model in self.models]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f'two [[models]] are named "{name}"; give each its own name')
        return self

    @property
    @abstractmethod
    def design(self) -> str:
        """The name of the study that it asks for."""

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
