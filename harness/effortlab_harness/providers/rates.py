"""Hold prices per token, and read those that the genai-prices package publishes."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from typing import Any, Self

from effortlab_harness.providers.catalog import SNAPSHOT

STANDARD, BATCH = "standard", "batch"

_DECORATION = re.compile(r"^(.*/|(regional|global|us|eu|apac|au|jp)\.)|(-v\d+(:\d+)?|-latest)$")


@dataclass(frozen=True, slots=True)
class Rate:
    """USD per million tokens, from a date on, for requests with more input than `above`."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    since: date = date.min
    above: int = -1

    def times(self, factor: float, *, cached_too: bool = True) -> Self:
        return replace(
            self,
            input=self.input * factor,
            output=self.output * factor,
            cached_input=self.cached_input * (factor if cached_too else 1),
            cache_write=self.cache_write * factor,
        )


def published(seller: str | None, model_id: str, tier: str) -> list[Rate]:
    """The rates that genai-prices has for exactly this model and tier. It uses no network."""
    if seller is None:
        return []
    from genai_prices.data import providers  # Slow to import, and seldom needed.

    provider = next((provider for provider in providers if provider.id == seller), None)
    model = provider.find_model(model_id.removeprefix("models/")) if provider else None
    # Its matching is loose enough to take a model for a cheaper sibling.
    if model is None or not (_bare(model.id) == _bare(model_id) or _lists(model.match, model_id)):
        return []
    variants = [each for each in model.price_variants or () if tier in each.when.values()]
    if tier != STANDARD and not variants:
        return []
    dated: list[Any] = [*variants, *(model.prices if isinstance(model.prices, list) else ())]
    changes = [each.constraint for each in dated if each.constraint]
    if not all(hasattr(change, "start_date") for change in changes):
        return []  # Its price varies by the hour.
    rates = []
    for since in {date.min, *(change.start_date for change in changes)}:
        when = datetime.combine(since, time(), UTC)
        prices = model.get_prices(when, variants[0].when if variants else None)
        if not (prices.input_mtok and prices.output_mtok):
            return []
        columns = (
            prices.input_mtok,
            prices.output_mtok,
            prices.cache_read_mtok or prices.input_mtok,
            prices.cache_write_mtok or prices.input_mtok,
        )
        starts = {step.start for column in columns for step in getattr(column, "tiers", ())}
        for above in (-1, *starts):
            fresh, output, cached, written = (_at(column, above) for column in columns)
            rates.append(Rate(fresh, output, cached, written, since, above))
    return rates


def _at(price: Any, above: int) -> float:
    steps = [step.price for step in getattr(price, "tiers", ()) if step.start <= above]
    return float(steps[-1] if steps else getattr(price, "base", price))


def _bare(name: str) -> str:
    return SNAPSHOT.sub("", _DECORATION.sub("", name.lower()))


def _lists(clause: Any, name: str) -> bool:
    """Whether a matching rule spells out this very name."""
    alternatives = getattr(clause, "or_", ())
    return getattr(clause, "equals", None) == name or any(_lists(c, name) for c in alternatives)
