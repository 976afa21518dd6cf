"""Look up a model in catalog.toml, the table of known models' efforts and prices."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

SNAPSHOT = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """One entry of catalog.toml, whose header explains the members."""

    levels: Sequence[str]
    max_output_tokens: int
    prices: Sequence[Mapping[str, Any]]
    default: str | None = None
    budget: Sequence[int] | None = None
    off: str = "disabled"
    least_cached_tokens: int = 1024
    batch_halves_cache: bool = True
    rerouted_to: str | None = None


@cache
def _catalog() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("catalog.toml").read_text(encoding="utf-8"))


def look_up(part: str | None, model_id: str) -> ModelInfo | None:
    """Find a model's entry in one provider's part of the catalog.

    A dated snapshot shares its model's entry; any other suffix makes it another model.
    """
    models = _catalog().get(part or "", {})
    name = model_id.removeprefix("models/")
    entry = models.get(name) or models.get(SNAPSHOT.sub("", name))
    return ModelInfo(**entry) if entry else None
