"""Every arm's weights and the returns that they meet, prepared once for all the analyses here."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from effortlab_analysis.cohorts.data.hedge import Hedge, estimate_hedge
from effortlab_analysis.cohorts.data.ledger import Flags, Integers, exit_returns
from effortlab_analysis.cohorts.data.legs import significant
from effortlab_analysis.cohorts.data.rules import groups_of
from effortlab_analysis.cohorts.data.study import Arm, Pair, Scores, Study
from effortlab_analysis.stats.association import normal_scores
from effortlab_analysis.stats.means import Estimate, Floats, ewc
from effortlab_analysis.stats.paired import FEWEST_DATES, IDENTICAL

Estimator = Literal["book", "sharp", "all_scores"]
"""`book` is the paper's legs. `all_scores` estimates the same gain from the rank of every score.
`sharp` is that on hedged returns, and so the stock-specific gain."""
ESTIMATORS: tuple[Estimator, ...] = ("book", "sharp", "all_scores")
NAMES = {"book": "Book", "all_scores": "All scores", "sharp": "Stock-specific"}


@dataclass(frozen=True, slots=True)
class Weights:
    """One generation of one arm. A date that is not `complete` is all zeros."""

    complete: Flags
    book_rows: Floats
    """Only the complete dates are stored, since a later generation has few."""
    sharp_rows: Floats

    @property
    def book(self) -> Floats:
        return self.of("book")

    @property
    def sharp(self) -> Floats:
        return self.of("sharp")

    def of(self, estimator: Estimator) -> Floats:
        rows = self.book_rows if estimator == "book" else self.sharp_rows
        if len(rows) == len(self.complete):
            return rows
        weights = np.zeros((len(self.complete), rows.shape[1]))
        weights[self.complete] = rows
        return weights


class Portfolios:
    """A study with its hedge. Arrays are [formation date, holding day, asset] or parts of that."""

    def __init__(self, study: Study, hedge: Hedge | None = None) -> None:
        self.study = study
        self.hold = int(study.holds.max(initial=1))
        """The longest that a cohort is held."""
        self.overlap = study.settings.holding_days // study.settings.period
        """How many cohorts are held at once."""
        self.active: Flags = study.chunks >= 0
        if hedge:
            self.hedge = hedge
        self.sessions: Integers = study.formation_sessions[:, None] + np.arange(self.hold)
        self.known: Flags = (self.sessions < len(study.sessions)) & (
            np.arange(self.hold) < study.holds[:, None]
        )
        """False for a holding day that has not happened yet, or is past the cohort's last."""
        self.closed: Flags = study.formation_sessions + study.holds <= len(study.sessions)
        self.memo: dict[Hashable, Any] = {}
        """What several analyses would otherwise each work out."""

    def forget(self) -> None:
        """Free the large arrays that analyses share. Any that is needed again is made again."""
        self.memo.clear()
        for name in ("held", "hedged", "features", "generations"):
            vars(self).pop(name, None)

    @cached_property
    def hedge(self) -> Hedge:
        return estimate_hedge(self.study.close_to_close, self.study.formation_sessions, self.active)

    @cached_property
    def held(self) -> Floats:
        """Each active stock's return on each holding day, in bps. An unknown return is zero.

        Where the book holds shares, the last day runs on to the price at which they are sold.
        """
        study, held = self.study, self._by_day()
        if not study.settings.follows_paper:
            dates, last = np.flatnonzero(self.closed), study.holds[self.closed] - 1
            onward = exit_returns(
                study.open_to_close, study.close_to_close, self.sessions[self.known]
            )
            held[dates, last] += (1 + held[dates, last]) * onward[self.sessions[dates, last]]
        return np.where(self.active[:, None], 1e4 * held, 0.0)

    def _by_day(self) -> Floats:
        held = np.zeros((*self.sessions.shape, self.active.shape[1]))
        for age in range(self.hold):
            returns = self.study.close_to_close if age else self.study.open_to_close
            known = self.known[:, age]
            held[known, age] = returns[self.sessions[known, age]]
        held[np.isnan(held)] = 0.0
        return held

    @cached_property
    def hedged(self) -> Floats:
        return self.hedge.apply(self.held)

    @cached_property
    def holding_returns(self) -> Floats:
        """Each active stock's compounded return, as a fraction; NaN until the cohort has closed."""
        closed = self.active & self.closed[:, None]
        return np.where(closed, (1 + self._by_day()).prod(axis=1) - 1, np.nan)

    @cached_property
    def features(self) -> Floats:
        """[date, asset, feature], centred over the active stocks. An unknown rank is neutral."""
        ranks = np.zeros((*self.active.shape, len(self.study.features)))
        for column, rank in enumerate(self.study.features.values()):
            ranks[:, :, column] = centred(np.where(self.active, rank, np.nan))
        return ranks

    @cached_property
    def feature_products(self) -> Floats:
        return self.features.transpose(0, 2, 1) @ self.features

    @cached_property
    def feature_earnings(self) -> Floats:
        """[feature, date, holding day]: what weights equal to the centred ranks earn, hedged."""
        return (self.hedged @ self.features).transpose(2, 0, 1)

    @cached_property
    def generations(self) -> Mapping[Arm, Mapping[int, Weights]]:
        found: dict[Arm, dict[int, Weights]] = {}
        for (arm, generation), scores in self.study.scores.items():
            found.setdefault(arm, {})[generation] = self.weights_of(scores)
        return found

    def returns(self, estimator: Estimator) -> Floats:
        return self.hedged if estimator == "sharp" else self.held

    def weights(self, arm: Arm, estimator: Estimator) -> Floats:
        """The primary generation's book, or the sharp weights averaged over all generations."""
        generations = self.generations[arm]
        if estimator == "book":
            return generations[1].book
        if arm not in self.memo:
            count = sum(each.complete.astype(int) for each in generations.values())
            total = sum(each.sharp for each in generations.values())
            self.memo[arm] = total / np.maximum(count, 1)[:, None]
        return np.asarray(self.memo[arm])

    def difference(self, pair: Pair, estimator: Estimator) -> Floats:
        return self.weights(pair.arm, estimator) - self.weights(pair.baseline, estimator)

    def complete(self, *arms: Arm, generation: int = 1) -> Flags:
        """The formation dates on which every task of all these arms has a verdict."""
        return np.asarray(np.all([self.generations[a][generation].complete for a in arms], axis=0))

    def earned(self, weights: Floats, estimator: Estimator) -> Floats:
        """[formation date, holding day]: what each cohort makes, in bps."""
        return (self.returns(estimator) @ weights[:, :, None])[:, :, 0]

    def daily(self, weights: Floats, estimator: Estimator, formed: Flags) -> Floats:
        """Gross bps on the paper's return dates: the mean of active cohorts, less the warm-up."""
        return self.by_return_date(self.earned(weights, estimator), formed)

    def by_return_date(self, earned: Floats, formed: Flags) -> Floats:
        """`daily`, from what each cohort has `earned`."""
        live = self.known & formed[:, None]
        cohorts = np.bincount(self.sessions[live])
        total = np.bincount(self.sessions[live], earned[live])
        days = np.flatnonzero(cohorts)[self.study.warm_up :]
        return np.asarray(total[days] / cohorts[days], dtype=np.float64)

    def extra_cost(self, book: Floats, other: Floats, formed: Flags) -> Floats:
        """What `book` pays to trade on each return date, less what `other` pays, in bps."""
        charge = self.study.settings.charge_bps()
        costs = [self.study.ledger(weights, formed).costs_bps(charge) for weights in (book, other)]
        return costs[0] - costs[1]

    def weights_of(self, scores: Scores) -> Weights:
        legs = self.study.legs(scores)
        pending = (self.active & np.isnan(scores.signal)).any(axis=1) & (not scores.sparse)
        complete = np.asarray(legs.formed & ~pending)
        book = legs.weights[complete]
        # A book that is picked within sectors earns nothing from a view of one against another.
        sharp, signal = np.zeros(book.shape), views(scores)[complete]
        for group in groups_of(self.study.sectors, self.study.settings):
            sharp[:, group] = sharp_weights(signal[:, group], book[:, group])
        return Weights(complete, book, sharp)


def views(scores: Scores) -> Floats:
    """The signal, and NaN where the model abstained or its score was imputed."""
    return np.where(scores.abstain | scores.imputed, np.nan, scores.rounded)


def ranked(signal: Floats) -> Floats:
    """Centred normal scores, which depend on the signal's ranks alone. NaN becomes zero."""
    return centred(normal_scores(significant(signal)))


def sharp_weights(signal: Floats, book: Floats) -> Floats:
    """Weights proportional to the `ranked` signal, with the same exposure to it as `book` has.

    This is the projection of the book on those ranks. If expected returns are linear in them
    the two earn the same, and what the projection drops is noise. Projecting on the signal
    itself would credit an arm for the shape of its scores, which the book never sees.
    """
    deviation = ranked(signal)
    squares = (deviation**2).sum(axis=1)
    # Equal signals leave a rounding error, which is no view.
    scale = (book * deviation).sum(axis=1) / np.where(squares > 1e-20, squares, np.inf)
    return np.asarray(scale[:, None] * deviation)


def centred(values: Floats) -> Floats:
    """Less the mean along the last axis. NaN is left out of the mean and becomes zero."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0.0)
    mean = filled.sum(axis=-1, keepdims=True) / np.maximum(known.sum(axis=-1, keepdims=True), 1)
    return np.asarray((filled - mean) * known)


def estimate(series: Floats, if_zero: str = IDENTICAL) -> Estimate:
    """The mean with its EWC interval, or with the reason why there can be none."""
    series = np.where(np.abs(series) < 1e-9, 0.0, series)
    n = len(series)
    if n < FEWEST_DATES:
        reason = f"too few dates: {n}, where a test needs {FEWEST_DATES}"
        return Estimate(float(series.mean()) if n else math.nan, math.nan, n, reason=reason)
    return ewc(series) if series.any() else Estimate(0.0, 0.0, n, reason=if_zero)


def in_bps(found: Estimate) -> dict[str, float]:
    """The columns that the tables of effects share."""
    values = found.mean, found.se, found.ci_low, found.ci_high, found.p
    return dict(zip(BPS_COLUMNS, values, strict=True))


BPS_COLUMNS = ("mean_bps", "se_bps", "ci_low_bps", "ci_high_bps", "p")
