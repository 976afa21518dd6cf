"""What a reply cost, and the most that a request can cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime

from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.catalog import look_up
from effortlab_harness.providers.reply import Usage

PRICED_FIELDS = frozenset({"service_tier", "serviceTier", "speed", "inference_geo", "tools"})
"""Request fields that bring rates or fees of their own, which the built-in table lacks."""

_HIDDEN_INPUT_TOKENS = 1024
"""Room for what providers add to a prompt: chat template, thinking and schema instructions."""

_PEAK_MARGIN_S = 300
"""A call that starts just before the peak may end, and be billed, inside it."""


@dataclass(frozen=True, slots=True)
class Rate:
    """USD per million tokens, from a date on, for requests with more input than `above`."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    since: date = date.min
    above: int = -1


class Pricing:
    def __init__(
        self,
        rates: Iterable[Rate],
        *,
        batch_factor: float = 0.5,
        off_peak_factor: float = 1.0,
        peak_hours: tuple[tuple[int, int], ...] = (),
    ) -> None:
        self._rates = sorted(rates, key=lambda rate: (rate.since, rate.above), reverse=True)
        self._batch_factor = batch_factor
        self._off_peak_factor = off_peak_factor
        self._peak_hours = peak_hours

    def cost_usd(self, usage: Usage, at: datetime, batch: bool) -> float:
        """The charge for a reply received at `at`, which is UTC if it names no zone."""
        if usage.billed_usd is not None:
            return usage.billed_usd
        at = _utc(at)
        day = at.date()
        rate = next(r for r in self._rates if r.since <= day and usage.input_tokens > r.above)
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        usd = (
            fresh * rate.input
            + usage.cached_tokens * rate.cached_input
            + usage.cache_write_tokens * rate.cache_write
            + usage.output_tokens * rate.output
        ) / 1e6
        if self._peak_hours and not self._peak_left_s(at, margin_s=0):
            usd *= self._off_peak_factor
        return usd * self._batch_factor if batch else usd

    def worst_case_usd(self, body_bytes: int, max_output_tokens: int, batch: bool) -> float:
        """An upper bound: no token is shorter than a byte, and the dearest rate may apply."""
        tokens = body_bytes + _HIDDEN_INPUT_TOKENS
        micro_usd = max(
            tokens * max(rate.input, rate.cached_input, rate.cache_write)
            + max_output_tokens * rate.output
            for rate in self._rates
            if tokens > rate.above
        )
        return micro_usd / 1e6 * (self._batch_factor if batch else 1)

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


def pricing_of(model: Model) -> Pricing | None:
    """The manifest's price, else the table's. None when neither knows it."""
    host = model.host
    if price := model.price:
        rate = Rate(
            price.input,
            price.output,
            price.input if price.cached_input is None else price.cached_input,
            price.input * host.cache_write_factor
            if price.cache_write is None
            else price.cache_write,
        )
        return Pricing(
            [rate],
            batch_factor=price.batch_factor,
            off_peak_factor=price.off_peak_factor,
            peak_hours=host.peak_hours,
        )
    # A reseller has its own prices for a vendor's models.
    known = look_up(host.name, model.model)
    sent = set(model.fields).union(*model.effort_fields.values())
    if known is None or sent & PRICED_FIELDS:
        return None
    rates = (
        Rate(**{"cached_input": row["input"], "cache_write": row["input"], **row})
        for row in known.prices
    )
    return Pricing(rates, off_peak_factor=0.5, peak_hours=host.peak_hours)
