"""Expected dollars are worked by hand from the published prices per million tokens."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.providers.reply import Usage
from tests.harness.providers.arms import arm

PEAK = datetime(2026, 12, 30, 2, tzinfo=UTC)  # a Wednesday
CALM = datetime(2026, 12, 30, 12, tzinfo=UTC)
SATURDAY = datetime(2027, 1, 2, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("provider", "model_id", "usage", "at", "batch", "micro_usd"),
    [
        ("openai", "gpt-5.6-luna", Usage(1000, 100, 60, 300, 200), CALM, False, 100 + 6 + 50 + 120),
        ("openai", "gpt-5.6-luna", Usage(1000, 100), CALM, True, (200 + 120) / 2),
        ("openai", "gpt-5.6-luna", Usage(272_000, 100), CALM, False, 54_400 + 120),
        ("openai", "gpt-5.6-luna", Usage(300_000, 100), CALM, False, 120_000 + 180),
        ("openai", "gpt-4o-mini-2024-07-18", Usage(1000, 100), CALM, False, 150 + 60),
        (
            "gemini",
            "models/gemini-3.1-flash-lite",
            Usage(1000, 100, 40, 400),
            CALM,
            False,
            150 + 10 + 150,
        ),
        (
            "anthropic",
            "claude-haiku-4-5",
            Usage(1000, 100, None, 300, 200),
            CALM,
            False,
            500 + 30 + 250 + 500,
        ),
        ("anthropic", "claude-haiku-5-5", Usage(200_000, 100), CALM, False, 100_000 + 250),
        ("deepseek", "deepseek-flash", Usage(1000, 100, 50, 500), PEAK, False, 150 + 3 + 120),
        ("deepseek", "deepseek-flash", Usage(1000, 100, 50, 500), CALM, False, 75 + 1.5 + 60),
        ("deepseek", "deepseek-flash", Usage(1000, 100), SATURDAY, False, 150 + 60),
        (
            "deepseek",
            "deepseek-v4-flash",
            Usage(1000, 100),
            datetime(2026, 8, 17, 2),
            False,
            440 + 132,
        ),
        ("deepseek", "deepseek-v4-flash", Usage(1000, 100), PEAK, False, 300 + 120),
    ],
)
def test_each_token_is_priced_once(provider, model_id, usage, at, batch, micro_usd):
    assert arm(provider, model_id).cost_usd(usage, at, batch) == pytest.approx(micro_usd / 1e6)


@pytest.mark.parametrize(
    ("provider", "model_id", "settings"),
    [
        ("openai", "gpt-9", {}),
        ("openai", "gpt-5.6-luna-pro", {}),
        ("openai", "gpt-5.6-luna", {"server": "azure"}),
        ("openai", "gpt-5.6-luna", {"fields": {"service_tier": "priority"}}),
        ("compatible", "gpt-5.6-luna", {}),
    ],
)
def test_an_unknown_price_is_none_not_zero(provider, model_id, settings):
    unpriced = arm(provider, model_id, **settings)
    assert unpriced.pricing is None
    assert unpriced.cost_usd(Usage(10, 10), CALM, False) is None


def test_a_manifests_price_replaces_the_table():
    price = {"input": 2, "output": 10}
    flat = arm("deepseek", "deepseek-flash", price=price)
    usage = Usage(1000, 100, None, 500)
    assert flat.cost_usd(usage, CALM, False) == flat.cost_usd(usage, PEAK, False) == 0.003
    assert arm("openai", price=price).cost_usd(usage, CALM, True) == 0.0015
    assert arm("compatible", price={"input": 0, "output": 0}).cost_usd(usage, CALM, False) == 0


PRICINGS = [
    arm("openai", "gpt-5.6-luna").pricing,
    arm("anthropic", "claude-haiku-5-5").pricing,
    arm("deepseek", "deepseek-v4-flash").pricing,
    arm("compatible", price={"input": 1, "output": 1, "cached_input": 3}).pricing,
]


@given(st.integers(1, 400_000), st.floats(0, 1), st.booleans(), st.datetimes(), st.booleans())
def test_no_reply_costs_more_than_the_worst_case(size, share, written, at, batch):
    tokens = size + 1000  # a token a byte, and what the provider adds
    special = int(tokens * share)
    usage = Usage(tokens, 8000, None, *((0, special) if written else (special, 0)))
    for pricing in PRICINGS:
        assert pricing.cost_usd(usage, at, batch) <= pricing.worst_case_usd(size, 8000, batch)


def test_the_peak_is_waited_out_from_shortly_before_it():
    wait = arm("deepseek", "deepseek-flash").pricing.seconds_to_off_peak
    assert wait(PEAK) == wait(PEAK.astimezone(timezone(timedelta(hours=8)))) == 2 * 3600
    assert wait(PEAK.replace(hour=0, minute=59)) == 3 * 3600 + 60
    assert wait(PEAK.replace(hour=4)) == wait(CALM) == wait(SATURDAY) == 0
    assert arm("openai", "gpt-5.6-luna").pricing.seconds_to_off_peak(PEAK) == 0
