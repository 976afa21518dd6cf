import pytest

from effortlab_harness.dispatch.limiter import Limiter
from effortlab_harness.dispatch.tokens import TokenMeter
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import arms_of
from effortlab_harness.providers.reply import Quota, Usage
from tests.simulated import MODELS

LIMIT = 2_000_000


def arm_of(provider):
    return arms_of(Model(name="m", provider=provider, model=MODELS[provider]))[0]


def counted(meter, arm, usage, missing):
    meter.observe(arm, Quota(tokens_per_minute=LIMIT, tokens_left=LIMIT - missing), usage)
    return meter.measure(arm, 1500, usage)


@pytest.mark.parametrize(
    ("missing", "charge"), [(8000, 8000), (90_000, 8000), (500, 500), (0, 8000)]
)
def test_the_output_limit_is_counted_until_the_headers_show_that_it_is_not(missing, charge):
    assert counted(TokenMeter(), arm_of("openai"), Usage(500, 2000), missing) == charge


def test_a_quota_that_drains_brings_the_dearer_rules_back_for_good():
    meter, arm, usage = TokenMeter(), arm_of("openai"), Usage(500, 2000)
    charges = [counted(meter, arm, usage, m) for m in (500, 4e5, 6e5, 7e5, 12e5, 500)]
    assert charges == [500, 500, 2500, 2500, 8000, 8000]


@pytest.mark.parametrize(("missing", "charge"), [(100, 100), (9100, 9100)])
def test_cached_input_is_free_where_the_provider_leaves_it_out(missing, charge):
    usage = Usage(9100, 50, cached_tokens=9000)
    assert counted(TokenMeter(), arm_of("anthropic"), usage, missing) == charge


def test_a_limit_on_output_is_read_from_the_headers_and_kept():
    headers = {
        "anthropic-ratelimit-requests-limit": "60000",
        "anthropic-ratelimit-output-tokens-limit": "6000",
    }
    limiter = Limiter(64, None, None)
    limiter.advertise(arm_of("anthropic").quota(headers))
    limiter.admit(1, 5.0, output_tokens=1000)
    assert limiter.wait(5.0) == pytest.approx(10, abs=0.2)


def test_a_run_fills_a_quota_that_counts_input_alone(runs):
    # By the documented rule these calls would take 10 minutes.
    runs.simulator.set_faults(tokens_per_minute=200_000, reserves_output=False)
    model = runs.model("openai", max_output_tokens=50_000, concurrency=1)
    assert runs.run_aside(runs.manifest(model, prompts=40)).result(200).pending == 0
    assert runs.ledger.statuses[429] == 0
