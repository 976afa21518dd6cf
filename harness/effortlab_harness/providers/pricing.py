"""Work out what a reply cost, and the most that a request can cost."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache
from typing import Any

from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.catalog import look_up
from effortlab_harness.providers.rates import BATCH, STANDARD, Rate, published
from effortlab_harness.providers.reply import Usage
from effortlab_harness.providers.tools import are_all_functions

_TIER_FIELDS = ("speed", "service_tier", "serviceTier")
_REGIONAL = re.compile(r"https://[a-z]{2}\.api\.openai\.com\b.* gpt-(5\.[4-9]|[6-9])")
_REGIONAL_FACTOR = 1.1
_MOVING_ALIAS = re.compile(r"-latest$|^(\w+/)?(mistral|magistral)-(small|medium|large)$")
"""Such a name moves to a new model, and a new price, sooner than any table follows."""
_STANDARD_TIERS = ("auto", "default", "standard", "standard_only", "on_demand", "unspecified")

_HIDDEN_INPUT_TOKENS = 1024
"""Room for what providers add to a prompt: chat template, thinking and schema instructions."""

_PEAK_MARGIN_S = 300
"""A call that starts just before the peak may end, and be billed, inside it."""


class Pricing:
    """Prices one arm's tokens by date, hour, service tier and length of input."""

    def __init__(
        self, model: Model, rates_in: Callable[[str], Sequence[Rate]], tier: str, off_peak: float
    ) -> None:
        """`tier` is the one that is asked for, and `off_peak` the share that is due then."""
        self._host = model.host
        self._tier, self._delivery = tier, model.delivery
        self._off_peak_factor = off_peak
        self._peak_hours = self._host.peak_hours
        self._rates = cache(lambda tier: sorted(rates_in(tier), key=_order, reverse=True))
        self._possible = cache(self._rates_from_today)

    def cost_usd(self, usage: Usage, at: datetime, batch: bool) -> float:
        """The charge for a reply received at `at`, which is UTC if it names no zone."""
        if usage.billed_usd is not None:
            return usage.billed_usd
        at = _utc(at)
        day = at.date()
        tier = BATCH if batch else _tier(usage.tier) if usage.tier else self._tier
        rates = self._rates(tier if batch or tier in self._host.tiers else STANDARD)
        rate = next(r for r in rates if r.since <= day and usage.input_tokens > r.above)
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        usd = (
            (fresh + usage.long_write_tokens * self._host.long_write_factor) * rate.input
            + usage.cached_tokens * rate.cached_input
            + (usage.cache_write_tokens - usage.long_write_tokens) * rate.cache_write
            + usage.output_tokens * rate.output
        ) / 1e6
        if self._peak_hours and not self._peak_left_s(at, margin_s=0):
            usd *= self._off_peak_factor
        return usd

    def cache_saved_usd(self, usage: Usage, at: datetime, batch: bool) -> float:
        """What the provider's cache took off the charge. A write makes it negative."""
        if not (usage.cached_tokens or usage.cache_write_tokens):
            return 0.0
        uncached = Usage(usage.input_tokens, usage.output_tokens, tier=usage.tier)
        listed = replace(usage, billed_usd=None)
        return self.cost_usd(uncached, at, batch) - self.cost_usd(listed, at, batch)

    @property
    def delivery(self) -> tuple[str, str]:
        """How its requests travel, and in which tier."""
        return self._delivery, self._tier

    def list_rates(self, discounted: bool) -> list[dict[str, float]]:
        """Give today's rates for uncached input and for output, by the length of the input.

        They are the peak hours'. Batch and cheaper tiers apply only if `discounted`.
        """
        tier = self._tier if self._tier in self._host.tiers else STANDARD
        if discounted and self._delivery == "batch":
            tier = BATCH
        elif not discounted and self._host.tiers.get(tier, 1) < 1:
            tier = STANDARD
        today, up_to, listed = datetime.now(UTC).date(), 2**62, []
        for rate in self._rates(tier):
            if rate.since <= today and rate.above < up_to:
                prices = {"input": rate.input, "output": rate.output}
                listed.append({"above": rate.above, "up_to": up_to, **prices})
                up_to = rate.above
        return listed

    def worst_case_usd(self, body_bytes: int, max_output_tokens: int, batch: bool) -> float:
        """Bound a request's cost: no token is under a byte, and the dearest rate may apply."""
        tokens = body_bytes + _HIDDEN_INPUT_TOKENS
        micro_usd = 0.0
        for above, dearest_input, output in self._possible(batch):
            if tokens > above:
                micro_usd = max(micro_usd, tokens * dearest_input + max_output_tokens * output)
        return micro_usd / 1e6

    def _rates_from_today(self, batch: bool) -> list[tuple[int, float, float]]:
        today, possible = datetime.now(UTC).date(), []
        # A call may be served in the standard tier, whichever it asks for.
        for rates in map(self._rates, {BATCH} if batch else {STANDARD, self._tier}):
            current = max(rate.since for rate in rates if rate.since <= today)
            possible += [rate for rate in rates if rate.since >= current]
        return [(r.above, max(r.input, r.cached_input, r.cache_write), r.output) for r in possible]

    def seconds_to_off_peak(self, at: datetime) -> float:
        """How long to wait so that a call is billed off-peak; 0 if it can go now."""
        return self._peak_left_s(_utc(at), _PEAK_MARGIN_S)

    def _peak_left_s(self, at: datetime, margin_s: float) -> float:
        if at.weekday() < 5:
            second = at.hour * 3600 + at.minute * 60 + at.second + at.microsecond / 1e6
            for start, end in self._peak_hours:
                if start * 3600 - margin_s <= second < end * 3600:
                    return end * 3600 - second
        return 0.0


def _utc(at: datetime) -> datetime:
    return at.astimezone(UTC) if at.tzinfo else at


def _order(rate: Rate) -> tuple[date, int]:
    return rate.since, rate.above


def _tier(word: object) -> str:
    tier = str(word).lower().removeprefix("service_tier_")
    return STANDARD if tier in _STANDARD_TIERS else tier


def _asked_tier(fields: Mapping[str, Any]) -> str:
    tiers = (_tier(fields[name]) for name in _TIER_FIELDS if name in fields)
    return next((tier for tier in tiers if tier != STANDARD), STANDARD)


def dearer_field(model: Model, fields: Mapping[str, Any]) -> str | None:
    """A field of one request that could cost more than its model's worst case allows for."""
    if model.host.tiers.get(tier := _asked_tier(fields), 2) > 1 and tier != STANDARD:
        return next(name for name in _TIER_FIELDS if name in fields)
    return _fee_field(fields)


def _fee_field(fields: Mapping[str, Any]) -> str | None:
    """A field that is charged for beside the tokens. Function tools cost only tokens."""
    if "tools" in fields and not are_all_functions(fields["tools"]):
        return "tools"
    return "inference_geo" if "inference_geo" in fields else None


def pricing_of(model: Model, control: Mapping[str, Any]) -> Pricing | None:
    """The manifest's price, else the catalog's, else a published one. None when none is known."""
    host, fields = model.host, {**model.fields, **control}
    tier = _asked_tier(fields)
    if price := model.price:
        written = price.cache_write
        rate = Rate(
            price.input,
            price.output,
            price.input if price.cached_input is None else price.cached_input,
            price.input * host.cache_write_factor if written is None else written,
        )
        # It is the price in the tier that the manifest asks for.
        factors = {STANDARD: 1.0, **host.tiers}
        factors = {name: factor / factors.get(tier, 1) for name, factor in factors.items()}
        factors[BATCH] = price.batch_factor
        return Pricing(
            model, lambda tier: [rate.times(factors.get(tier, 1))], tier, price.off_peak_factor
        )
    if tier not in (STANDARD, *host.tiers) or _fee_field(fields):
        return None
    if _MOVING_ALIAS.search(model.model):
        return None
    factor = _REGIONAL_FACTOR if _REGIONAL.match(f"{model.base_urls[0]} {model.model}") else 1

    def rates_in(tier: str) -> list[Rate]:
        return [rate.times(factor) for rate in _listed_rates(model, tier)]

    return Pricing(model, rates_in, tier, off_peak=0.5) if rates_in(STANDARD) else None


def _listed_rates(model: Model, tier: str) -> list[Rate]:
    host = model.host
    # By the host's name: a reseller has its own prices for a vendor's models.
    known = look_up(host.name, model.model)
    if not (known and tier in (STANDARD, BATCH)) and (
        rates := published(host.seller, host.rerouted.get(model.model, model.model), tier)
    ):
        return rates
    if tier == STANDARD:
        rows = known.prices if known else ()
        return [Rate(**{"cached_input": r["input"], "cache_write": r["input"], **r}) for r in rows]
    factor = 0.5 if tier == BATCH else host.tiers[tier]
    cached_too = tier != BATCH or (known is not None and known.batch_halves_cache)
    return [rate.times(factor, cached_too=cached_too) for rate in _listed_rates(model, STANDARD)]
