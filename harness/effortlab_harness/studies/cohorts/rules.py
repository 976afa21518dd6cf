"""The keys that say how scores become a portfolio, which a study and `evaluate` share."""

from datetime import time
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from effortlab_harness.manifest.section import InputLocation
from effortlab_harness.market.settings import MarketData

PERIOD_SESSIONS = {"daily": 1, "weekly": 5, "monthly": 21}
PORTFOLIO_FILES = ("market_values", "costs", "benchmark", "factors")
PORTFOLIO_KEYS = (
    *("legs", "quantiles", "weights", "long_only", "sector_neutral"),
    *("cost_bps", "cost_convention", "borrow_bps", "contrasts", *PORTFOLIO_FILES),
    *("controls", "market_value_days"),
)
"""What only the analysis reads. Changed after the run, they make an unregistered variation."""


class PortfolioRules(MarketData):
    """The prices, and how scores are traded on them."""

    formation: Literal["daily", "weekly", "monthly"] = Field(
        "daily", description="Score on every session, or on the first of each week or month."
    )
    legs: PositiveInt = Field(10, description="Names bought, and names shorted, in a cohort.")
    quantiles: int | None = Field(
        None, ge=2, description="In place of `legs`: 5 buys the top fifth and shorts the bottom."
    )
    weights: Literal["equal", "score", "value"] = Field(
        "equal", description="Within a leg: equal, by distance from the median, or by market value."
    )
    market_values: InputLocation | None = Field(
        None, description="For value weights: ticker, date and market_value."
    )
    market_value_days: PositiveInt | None = Field(
        None,
        le=36_500,
        description="Days after which a market value is too old to weight by. By default three of "
        "the file's usual gaps, but from 45 to 400.",
    )
    sector_neutral: bool = Field(
        False, description="Pick within each sector of `companies`, as many dollars long as short."
    )
    long_only: bool = Field(False, description="Hold the long leg alone, against `benchmark`.")
    benchmark: InputLocation | None = Field(
        None, description="An index's daily bars. By default, all the stocks that were scored."
    )
    holding_days: PositiveInt = Field(
        5,
        description="Sessions that a cohort is held. With weekly or monthly formation, 5 or 21 for "
        "each period; by default one period.",
    )
    cost_bps: NonNegativeFloat = Field(10, description="One-way trading cost.")
    borrow_bps: NonNegativeFloat = Field(0, description="Yearly fee on what is held short.")
    costs: InputLocation | None = Field(
        None, description="Each stock's own: ticker, cost_bps or borrow_bps, and optionally date."
    )
    cost_convention: Literal["full", "half"] = Field(
        "full", description="Charge `cost_bps` on all that is bought or sold, or on half of it."
    )
    threshold_bps: NonNegativeFloat = Field(0.25, description="Smallest daily gain worth having.")
    lags: NonNegativeInt = Field(5, description="Newey-West lags.")
    score_days: PositiveInt | None = Field(
        None,
        le=3660,
        description="Calendar days for which a score of `rivals` or `evaluate` stands, unless a "
        "newer one comes. For staggered dates, such as those of earnings calls.",
    )
    contrasts: tuple[tuple[str, str], ...] = Field(
        (),
        description="The [arm, baseline] pairs to test, each as `model/effort/variant@condition` "
        "or a part of that. A baseline may be one of `rivals`. By default, the natural ones.",
    )
    features: InputLocation | None = Field(
        None, description="Your own values: ticker, known_at, and a column for each feature."
    )
    feature_columns: tuple[str, ...] = Field((), description="Which of them. By default all.")
    feature_days: PositiveInt | None = Field(
        None, le=36_500, description="Days after which one of your values counts as unknown."
    )
    controls: tuple[str, ...] = Field(
        (),
        description="Known signals to set beside each score in Fama-MacBeth regressions: free "
        "scores, `rivals` or features.",
    )
    factors: InputLocation | None = Field(
        None, description="Factor returns, as Kenneth French's library publishes them."
    )

    @property
    def decided_at(self) -> time:
        """The exchange's clock on a formation date. Only what was known before then is used."""
        return time()

    @property
    def holding_periods(self) -> int:
        """How many formation dates a cohort's holding period spans."""
        return self.holding_days // PERIOD_SESSIONS[self.formation]

    @property
    def fewest_names(self) -> int:
        """The number of scored stocks that a cohort needs."""
        return self.quantiles or 2 * self.legs

    @model_validator(mode="before")
    @classmethod
    def _a_monthly_cohort_lasts_a_month(cls, given: Any) -> Any:
        monthly = isinstance(given, dict) and given.get("formation") == "monthly"
        return {"holding_days": PERIOD_SESSIONS["monthly"]} | given if monthly else given

    @model_validator(mode="after")
    def _portfolio_is_whole(self) -> Self:
        period = PERIOD_SESSIONS[self.formation]
        if self.holding_days % period:
            raise ValueError(
                f"{self.formation} cohorts are held for whole periods of {period} sessions. "
                f"Set holding_days to a multiple of {period}, or leave it out."
            )
        for faulty, message in (
            (
                self.weights == "value" and not self.market_values,
                "value weights need market_values",
            ),
            (self.sector_neutral and not self.companies, "sector_neutral needs `companies`"),
            (self.benchmark and not self.long_only, "a benchmark needs long_only = true"),
            (self.costs and not self.cost_bps, "`costs` needs a cost_bps above 0 for other stocks"),
        ):
            if faulty:
                raise ValueError(f"{message}. Add it.")
        return self
