"""The limiter against a provider's quota, on a clock of our own, so that minutes take no time."""

import heapq
import random

import pytest

from effortlab_harness.dispatch.limiter import Limiter
from effortlab_harness.providers.reply import Quota


class Bucket:
    def __init__(self, per_minute, burst_seconds):
        self.rate = per_minute / 60
        self.level = self.size = self.rate * burst_seconds
        self.at = 0.0

    def refusal(self, cost, now):
        """None if the call is accepted, or else the seconds until it would be."""
        self.level, self.at = min(self.size, self.level + (now - self.at) * self.rate), now
        if cost > self.level:
            return (cost - self.level) / self.rate
        self.level -= cost
        return None


def play(limiter, refusal, minutes, latency=1.0, cost=lambda: 1, hints=True):
    """What was accepted each minute, and the share of calls refused."""
    now, out, accepted, calls, refused = 0.0, [], [0] * minutes, 0, 0
    while now < 60 * minutes:
        wait = limiter.wait(now)
        if wait <= 0:
            tokens = cost()
            number, delay = limiter.admit(tokens, now), refusal(tokens, now)
            calls += 1
            if delay is None:
                accepted[int(now // 60)] += tokens
            heapq.heappush(out, (now + (latency if delay is None else 0.02), number, now, delay))
        elif out and out[0][0] <= now + wait:
            now, number, sent_at, delay = heapq.heappop(out)
            limiter.in_flight -= 1
            if delay is None:
                limiter.served(0, sent_at, now)
            else:
                refused += 1
                limiter.refused(number, sent_at, now, delay if hints else None)
        else:
            now += max(wait, 0.001)
    return accepted, refused / calls


@pytest.mark.parametrize("source", ["manifest", "headers"])
def test_a_known_quota_is_filled_without_refusals(source):
    limiter = Limiter(64, 1200 if source == "manifest" else None, None)
    limiter.advertise(Quota(requests_per_minute=1200 if source == "headers" else None))
    accepted, refused = play(limiter, Bucket(1200, 1).refusal, minutes=3)
    assert min(accepted) >= 0.95 * 1200
    assert refused == 0


@pytest.mark.parametrize("hints", [True, False])
@pytest.mark.parametrize(
    ("per_minute", "burst"), [(20, 60), (300, 60), (1200, 60), (1200, 1), (6000, 5)]
)
def test_a_hidden_quota_is_learnt_from_refusals(per_minute, burst, hints):
    minutes = 30_000 // per_minute
    accepted, refused = play(
        Limiter(64, None, None), Bucket(per_minute, burst).refusal, minutes, 0.3, hints=hints
    )
    assert sum(accepted[1:]) >= 0.95 * per_minute * (minutes - 1)
    assert refused < 0.01


def test_long_prompts_share_a_token_quota_with_short_ones():
    rng = random.Random(0)
    accepted, refused = play(
        Limiter(64, None, 600_000),
        Bucket(600_000, 60).refusal,
        minutes=20,
        cost=lambda: rng.choice([500] * 50 + [200_000]),
    )
    assert sum(accepted) >= 0.95 * 600_000 * 20
    assert refused == 0


def test_a_prompt_larger_than_a_minutes_tokens_holds_the_rest_up_for_one_minute_only():
    limiter = Limiter(64, None, 1000)
    assert limiter.wait(5.0) <= 0
    limiter.admit(10**9, 5.0)
    assert 0 < limiter.wait(5.0) < 62


def test_stray_refusals_do_not_grind_the_pace_down():
    rng = random.Random(0)
    accepted, _ = play(
        Limiter(16, None, None), lambda *_: 1.0 if rng.random() < 0.02 else None, minutes=15
    )
    assert sum(accepted[-5:]) / 5 >= 0.6 * 16 * 60


def test_the_pace_recovers_after_a_spell_of_refusals():
    rng = random.Random(0)

    def refusal(_, now):
        return 1.0 if 60 < now < 120 and rng.random() < 0.7 else None

    accepted, _ = play(Limiter(16, None, None), refusal, minutes=6)
    assert accepted[-1] >= 0.95 * 16 * 60


@pytest.mark.parametrize("share", [0.002, 0.02])
def test_stray_refusals_do_not_pin_the_pace_of_a_slow_start(share):
    rng, limiter = random.Random(0), Limiter(8, None, None)

    def refusal(_, now):
        limiter.concurrency = 8 if now < 20 else 64
        return 0.05 if rng.random() < share else None

    accepted, _ = play(limiter, refusal, minutes=4, latency=0.2)
    assert accepted[-1] >= 0.8 * 64 * 300
