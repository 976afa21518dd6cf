"""A study's rules, and the legs that they make of a date's signals."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.legs import Legs, select_legs, significant
from effortlab_analysis.stats.means import Floats

PERIOD_SESSIONS = {"daily": 1, "weekly": 5, "monthly": 21}
_PARTS = {2: "half", 3: "third", 4: "quarter", 5: "fifth", 10: "tenth"}
FEWEST_PERIODS = 8
"""Weeks or months. With fewer, the days of a test all rest on a handful of decisions."""


@dataclass(frozen=True, slots=True)
class Settings:
    """The keys of the frozen `[study]` that the analysis uses. The defaults are the paper's."""

    conditions: Sequence[str] = ("numerical",)
    legs: int = 10
    quantiles: int | None = None
    weights: str = "equal"
    sector_neutral: bool = False
    long_only: bool = False
    formation: str = "daily"
    holding_days: int = 5
    borrow_bps: float = 0
    cost_bps: float = 10
    cost_convention: str = "full"
    threshold_bps: float = 0.25
    lags: int = 5
    sensitivity_costs_bps: Sequence[float] = (5, 10, 20, 50)
    widths: Sequence[int] = (5, 10, 15, 20)
    bootstrap_draws: int = 50_000
    bootstrap_blocks: Sequence[int] = (5, 10, 20)
    bootstrap_seed: int = 0
    capital_usd: float = 1_000_000
    confirmatory_chain: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)
    controls: Sequence[str] = ()
    may_follow_paper: bool = True
    """False for scores that are no study's, whatever their portfolio."""

    @classmethod
    def of(cls, study: Mapping[str, Any]) -> "Settings":
        return cls(**{f.name: study[f.name] for f in fields(cls) if f.name in study})

    @property
    def follows_paper(self) -> bool:
        """Whether this is the paper's portfolio, which keeps its trading times and its tie rule."""
        keys = "formation", "holding_days", "quantiles", "weights", "sector_neutral", "long_only"
        return self.may_follow_paper and all(getattr(self, k) == getattr(_PAPER, k) for k in keys)

    @property
    def period(self) -> int:
        """The usual number of sessions from one formation date to the next."""
        return PERIOD_SESSIONS[self.formation]

    @property
    def described(self) -> str:
        """The portfolio in words: "buys the top 10 and shorts the bottom 10 at equal weights"."""
        size = _PARTS.get(self.quantiles, f"1/{self.quantiles}") if self.quantiles else self.legs
        sides = f"buys the top {size}" + (
            "" if self.long_only else f" and shorts the bottom {size}"
        )
        weights = "equal weights" if self.weights == "equal" else f"{self.weights} weights"
        return f"{sides} at {weights}" + (
            ", spread over the sectors" if self.sector_neutral else ""
        )

    def charge_bps(self, cost_bps: float | None = None) -> float:
        """What a dollar traded costs under the study's convention, by default at its own rate."""
        rate = self.cost_bps if cost_bps is None else cost_bps
        return rate / 2 if self.cost_convention == "half" else rate


_PAPER = Settings()


def groups_of(sectors: Sequence[str | None], rules: Settings) -> list[Flags]:
    """The sets of assets that are ranked apart, whatever the case or spacing of a sector's name."""
    written = [(rules.sector_neutral and sector) or "" for sector in sectors]
    names = np.array([re.sub(r"\W|_", "", sector.casefold()) for sector in written])
    return [names == name for name in np.unique(names)]


def form_legs(
    signals: Floats,
    abstain: Flags,
    rules: Settings,
    sectors: Sequence[str | None],
    market_value: Floats | None,
) -> Legs:
    """Choose and weight each date's long and short legs.

    Each sector gets names in proportion to its candidates, and at least one a side.

    Its share of both legs' dollars is its share of the candidates, by number or by value. So the
    long-short book has no net position in it, and the long-only one has the benchmark's.
    `market_value` is given for value weights alone.
    """
    candidate = ~np.isnan(signals)
    total = candidate.sum(axis=1)
    wanted = total // rules.quantiles if rules.quantiles else np.full(len(total), rules.legs)
    wanted = np.where(total >= 2 * wanted, wanted, 0)
    size = np.where(candidate, 1.0 if market_value is None else market_value, 0.0)

    weights, tied = np.zeros(signals.shape), np.zeros(signals.shape, dtype=np.bool_)
    fallback, formed = np.zeros((2, len(total)), dtype=np.bool_)
    shares, whole = np.zeros(signals.shape), np.zeros((len(total), 1))
    for group in groups_of(sectors, rules):
        members = candidate[:, group].sum(axis=1)
        fair = np.rint(wanted * members / np.maximum(total, 1)).astype(np.int64)
        sizes = None if market_value is None else size[:, group]
        if rules.weights == "score":
            levels = significant(signals[:, group])
            middle = pd.DataFrame(levels).mask(abstain[:, group]).median(axis="columns").fillna(0)
            sizes = np.abs(levels - middle.to_numpy()[:, None])
        legs = select_legs(
            signals[:, group],
            np.minimum(np.maximum(fair, wanted > 0), members // 2),
            abstain[:, group],
            share_ties=not rules.follows_paper,
            sizes=sizes,
            long_only=rules.long_only,
        )
        weights[:, group], tied[:, group] = legs.weights, legs.tied
        fallback |= legs.fallback
        formed |= legs.formed
        shares[:, group] = share = (size[:, group].sum(axis=1) * legs.formed)[:, None]
        whole += share
    weights *= shares / np.where(whole > 0, whole, 1)
    return Legs(weights, tied, fallback, formed)
