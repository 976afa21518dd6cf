"""Expected dollars are worked by hand from the published prices per million tokens."""

from datetime import UTC, datetime, timedelta, timezone

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.providers.catalog import _catalog
from effortlab_harness.providers.reply import Usage
from tests.harness.providers.arms import arm, body, read
from tests.harness.providers.replies import ANSWERS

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
        ("openai", "gpt-5.6-luna", {"fields": {"service_tier": "unheard-of"}}),
        ("openai", "gpt-5.6-luna", {"fields": {"tools": [{"type": "web_search"}]}}),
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


@given(
    st.integers(1, 400_000),
    st.floats(0, 1),
    st.booleans(),
    st.datetimes(datetime(2027, 1, 1)),
    st.booleans(),
)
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


LISTED = [(provider, name) for provider, models in _catalog().items() for name in models]
UNLISTED = [("openai", "o3"), ("anthropic", "claude-sonnet-4-5"), ("gemini", "gemini-4-argon")]


@pytest.mark.parametrize("days", [0, 90, 400])
def test_prices_are_those_of_genai_prices_now_and_later(days):
    at = PEAK + timedelta(weeks=(datetime.now(UTC) - PEAK).days // 7 + 1 + days // 7)
    wrong = []
    for provider, name in LISTED + UNLISTED:
        priced = arm(provider, name, max_output_tokens=100)
        for tokens, batch in ((3000, False), (300_000, False), (3000, provider != "deepseek")):
            written = 500 * (provider in ("openai", "anthropic"))
            theirs = genai_prices.calc_price(
                genai_prices.Usage(
                    input_tokens=tokens,
                    cache_read_tokens=1000,
                    cache_write_tokens=written,
                    output_tokens=100,
                ),
                name,
                provider_id=priced.model.host.seller,
                genai_request_timestamp=at,
                price_context={"processing": "batch"} if batch else None,
            )
            # Where it knows no Batch price, it gives the live one.
            if batch and "batch" not in str(theirs.model.price_variants):
                continue
            ours = priced.cost_usd(Usage(tokens, 100, None, 1000, written), at, batch)
            # Published Batch prices round half a cent for a million cached tokens up.
            if ours != pytest.approx(float(theirs.total_price), abs=5.1e-6 if batch else 1e-12):
                wrong.append((name, tokens, batch, ours, float(theirs.total_price)))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize(
    ("asked", "served", "factor"),
    [
        ("flex", "flex", 0.5),
        ("flex", "default", 1),
        ("flex", None, 0.5),
        ("priority", "default", 1),
        ("auto", "priority", 2),
    ],
)
def test_a_reply_is_priced_by_the_tier_that_served_it(asked, served, factor):
    usage = read("openai", ANSWERS["openai"] | {"service_tier": served}).usage
    listed = arm("openai", "gpt-5.6-luna", fields={"service_tier": asked})
    standard = (40 * 0.2 + 60 * 0.02 + 30 * 1.2) / 1e6
    assert listed.cost_usd(usage, SATURDAY, False) == pytest.approx(factor * standard)


def test_the_worst_case_allows_for_the_dearer_of_the_asked_tier_and_the_standard_one():
    flex, standard, priority = (
        arm("openai", "gpt-5.6-luna", fields={"service_tier": tier}).pricing.worst_case_usd(
            9, 9, False
        )
        for tier in ("flex", "default", "priority")
    )
    assert flex == standard == pytest.approx(priority / 2)
    assert body(arm("openai", "gpt-5.6-luna"), fields={"service_tier": "flex"})
    with pytest.raises(InputError, match="service_tier"):
        body(arm("openai", "gpt-5.6-luna"), fields={"service_tier": "priority"})


def test_a_manifests_price_is_that_of_the_tier_that_it_asks_for():
    flex = arm("openai", fields={"service_tier": "flex"}, price={"input": 1, "output": 1})
    costs = [flex.cost_usd(Usage(10**6, 0, tier=t), CALM, False) for t in ("flex", "default")]
    assert costs == [1, 2]


def test_the_caches_saving_is_net_of_its_writes():
    claude = arm("anthropic", "claude-haiku-4-5")
    counts = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 10**6}
    hourly = counts | {"cache_creation": {"ephemeral_1h_input_tokens": 10**6}}
    written = [
        read("anthropic", ANSWERS["anthropic"] | {"usage": u}).usage for u in (counts, hourly)
    ]
    saved = [claude.cache_saved_usd(u, CALM, False) for u in (*written, Usage(10**6, 0, 0, 10**6))]
    assert saved == pytest.approx([-0.25, -1, 0.9])
