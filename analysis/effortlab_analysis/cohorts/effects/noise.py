"""How noisy a paired difference is, and how much of that noise is the model's own sampling.

A few weeks of returns say little about a variance. So the weights are replayed: the portfolio of
each complete date meets the returns of that day and of every later day in the store.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from effortlab_analysis.cohorts.data.ledger import Flags, Integers
from effortlab_analysis.cohorts.data.portfolios import Estimator, Portfolios, centred
from effortlab_analysis.cohorts.data.study import Arm, Pair
from effortlab_analysis.cohorts.effects.luck import tilt_luck
from effortlab_analysis.stats.means import Floats

# Evenly spaced samples keep the work linear in the length of the study.
MOST_PORTFOLIOS = 60
MOST_DAYS = 500
FEWEST_DAYS = 10


@dataclass(frozen=True, slots=True)
class Noise:
    """The variance of a difference between single generations, in bps squared."""

    daily: float
    """On a return date with every cohort active."""
    closing: float
    """Summed over the last return dates, which hold fewer cohorts."""
    hold: int
    sampling_share: float = math.nan
    """What more generations would average away. NaN without repeated generations."""

    def se_bps(self, dates: int, generations: int = 1) -> float:
        kept = 1.0 if generations == 1 else 1 - self.sampling_share * (1 - 1 / generations)
        return math.sqrt(kept * (max(dates - self.hold + 1, 0) * self.daily + self.closing)) / dates


class Replay:
    """One estimator's returns, lined up by the session on which they are earned."""

    def __init__(self, portfolios: Portfolios, estimator: Estimator) -> None:
        self.portfolios, self.estimator = portfolios, estimator
        formed, oldest = portfolios.sessions[:, 0], portfolios.hold - 1
        full = np.arange(oldest, len(formed))
        full = full[(formed[full] - formed[full - oldest] == oldest) & portfolios.known[full, 0]]
        self.days = _spaced(full, MOST_DAYS)
        """Formation dates whose session holds every cohort."""

    @cached_property
    def returns(self) -> list[Floats]:
        portfolios, by_age = self.portfolios, []
        for age in range(portfolios.hold):
            active = portfolios.active[self.days - age]
            returns = np.where(
                active, portfolios.returns(self.estimator)[self.days - age, age], np.nan
            )
            # A stock that is active on half of the days would otherwise show half its variance.
            share = np.maximum(active.sum(axis=0), 1) / max(len(active), 1)
            by_age.append(centred(returns) / np.sqrt(share))
        return by_age

    def of_pair(self, pair: Pair) -> Noise | None:
        """Measure a pair's noise. None with too few complete dates, or returns after them."""
        if (key := (self.estimator, pair)) not in self.portfolios.memo:
            self.portfolios.memo[key] = self._with_luck(pair)
        noise: Noise | None = self.portfolios.memo[key]
        return noise

    def _with_luck(self, pair: Pair) -> Noise | None:
        portfolios, noise = self.portfolios, self._replayed(pair)
        if noise is None or noise.daily == 0 or self.estimator != "sharp":
            return noise
        weights, complete = (
            portfolios.difference(pair, "sharp"),
            portfolios.complete(*pair),
        )
        daily = noise.daily + tilt_luck(
            portfolios, weights, complete, period=portfolios.known[:, 0]
        )
        return Noise(daily, noise.closing, noise.hold, noise.sampling_share * noise.daily / daily)

    def _replayed(self, pair: Pair) -> Noise | None:
        portfolios = self.portfolios

        def difference(generation: int) -> Floats:
            treated, baseline = (
                portfolios.generations[a][generation].of(self.estimator) for a in pair
            )
            return treated - baseline

        total = self._noise([difference(1)], portfolios.complete(*pair))
        others, dates = self._repeats(*pair)
        if total is None or not others:
            return total
        each = [difference(generation) for generation in (1, *others)]
        mean = np.mean(each, axis=0)
        whole = self._noise(each, dates)
        spread = self._noise([weights - mean for weights in each], dates)
        if whole is None or spread is None or not whole.daily > 0:
            return total
        share = spread.daily * len(each) / (len(each) - 1) / whole.daily
        return Noise(total.daily, total.closing, total.hold, min(share, 1.0))

    def of_placebo(self, arm: Arm) -> Noise | None:
        """The noise of an arm against another generation of itself."""
        others, dates = self._repeats(arm)
        first, *rest = (
            self.portfolios.generations[arm][g].of(self.estimator) for g in (1, *others)
        )
        return self._noise([weights - first for weights in rest], dates) if rest else None

    def _repeats(self, *arms: Arm) -> tuple[list[int], Flags]:
        """The later generations that are usable, and the dates that they share with the first."""
        others, dates = [], self.portfolios.complete(*arms)
        # Scores that no model made have one generation only.
        made = set.intersection(*(set(self.portfolios.generations[arm]) for arm in arms))
        for generation in sorted(made - {1}):
            shared = dates & self.portfolios.complete(*arms, generation=generation)
            if shared.sum() >= self.portfolios.overlap:
                others.append(generation)
                dates = shared
        return others, dates

    def _noise(self, differences: list[Floats], complete: Flags) -> Noise | None:
        """Replay the weights. Complete dates count as consecutive, so a gap loses persistence."""
        if self.portfolios.study.settings.period > 1:
            # A weekly or monthly book is the same for days on end, so its own days are enough.
            daily = np.array(
                [self.portfolios.daily(w, self.estimator, complete) for w in differences]
            )
            variance = round(float(np.mean(daily**2)), 18) if daily.size else 0.0
            return Noise(variance, 0.0, 1) if daily.shape[1] >= FEWEST_DAYS else None
        hold, dates = self.portfolios.hold, np.flatnonzero(complete)
        newest = _spaced(np.arange(hold - 1, len(dates)), MOST_PORTFOLIOS)
        # Scores can depend on past returns, so a portfolio never meets a day before its own.
        later = dates[newest][:, None] <= self.days
        met = later.sum(axis=0)
        if np.count_nonzero(met) < FEWEST_DAYS:
            return None
        share = later / np.maximum(met, 1) / np.count_nonzero(met) / len(differences)
        variances = np.zeros(hold)
        for weights in differences:
            total = np.zeros(share.shape)
            for cohorts, age in enumerate(reversed(range(hold)), start=1):
                total += weights[dates[newest - age]] @ self.returns[age].T
                variances[cohorts - 1] += np.vdot(share * total, total) / cohorts**2
        variances[variances < 1e-18] = 0.0
        return Noise(float(variances[-1]), float(variances[:-1].sum()), hold)


def _spaced(rows: Integers, most: int) -> Integers:
    return rows[:: max(math.ceil(len(rows) / most), 1)]
