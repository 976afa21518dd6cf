"""What a call takes from a quota of tokens a minute.

Providers count in several ways, and not always as their guides say. So the documented rule holds
only until the headers show that a call took less, and returns if the quota then drains.
"""

from collections.abc import MutableMapping

from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import Quota, Usage

_FRESH_INPUT, _INPUT, _INPUT_AND_OUTPUT, _DOCUMENTED = range(4)
_DRAINED_SHARE = 0.25
_WEIGHT = 0.1


class TokenMeter:
    def __init__(self) -> None:
        self.mean_output: MutableMapping[Arm, float] = {}
        self._tokens_per_byte = 0.3
        self._cached_share = 0.0
        self._rule = _DOCUMENTED
        self._leanest = _FRESH_INPUT
        self._drained_below = 0.0

    def estimate(self, arm: Arm, size: int) -> float:
        """Before the reply, for a request of so many bytes."""
        tokens = size * self._tokens_per_byte
        charges = _charges(tokens, tokens * self._cached_share, self.mean_output.get(arm, 0.0))
        return _charge(self._rule, charges, arm.quota_tokens(int(tokens), None))

    def measure(self, arm: Arm, size: int, usage: Usage) -> float:
        """After the reply."""
        tokens, output = usage.input_tokens, usage.output_tokens
        self._tokens_per_byte += _WEIGHT * (tokens / size - self._tokens_per_byte)
        self._cached_share += _WEIGHT * (usage.cached_tokens / (tokens or 1) - self._cached_share)
        mean = self.mean_output.get(arm, output)
        self.mean_output[arm] = mean + _WEIGHT * (output - mean)
        charges = _charges(tokens, usage.cached_tokens, output)
        return _charge(self._rule, charges, arm.quota_tokens(tokens, output))

    def observe(self, arm: Arm, quota: Quota, usage: Usage | None) -> None:
        limit, left = quota.tokens_per_minute, quota.tokens_left
        if not limit or left is None:
            return
        rule = self._rule
        if left < self._drained_below and rule < _DOCUMENTED:
            self._rule = self._leanest = rule + 1
        elif usage:
            # What is missing from the quota includes this call, and so bounds what it took.
            charges = _charges(usage.input_tokens, usage.cached_tokens, usage.output_tokens)
            documented = arm.quota_tokens(usage.input_tokens, None)
            possible = [
                candidate
                for candidate in range(self._leanest, rule + 1)
                if _charge(candidate, charges, documented) <= 2 * (limit - left)
            ]
            self._rule = max(possible, default=rule)
        if self._rule != rule:
            self._drained_below = left - _DRAINED_SHARE * limit


def _charges(tokens: float, cached: float, output: float) -> tuple[float, float, float]:
    return tokens - cached, tokens, tokens + output


def _charge(rule: int, charges: tuple[float, float, float], documented: int) -> float:
    return documented if rule == _DOCUMENTED else min(charges[rule], documented)
