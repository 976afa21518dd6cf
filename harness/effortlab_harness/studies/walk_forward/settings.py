"""`[study]` with `design = "walk-forward"`: Sodha's ranking study, at the paper's settings."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from effortlab_harness.manifest.section import Location
from effortlab_harness.market.settings import MarketData

Universe = Annotated[int, Field(ge=2, le=1000)]
Horizon = Annotated[int, Field(ge=1, le=250)]


class WalkForwardStudy(MarketData):
    """`[study]`: the windows, universes and horizons on which models rank stocks."""

    design: Literal["walk-forward"] = Field(description="Selects this study.")
    start: date = Field(description="The first test date. Training windows lie before its month.")
    end: date = Field(description="The last test date.")
    universes: tuple[Universe, ...] = Field(
        (5, 11, 21, 36), min_length=1, description="The universe sizes U to test."
    )
    horizons: tuple[Horizon, ...] = Field(
        (1,), min_length=1, description="Trading days ahead to forecast; the paper has 1, 5 and 20."
    )
    train_months: int = Field(48, ge=2, le=600, description="Months in a training window.")
    test_months: int = Field(1, ge=1, le=120, description="Months in a test window.")
    liquidity: Literal["volume", "value"] = Field(
        "value",
        description="Rank names by mean daily value traded, or by shares as the paper does. "
        "Vendors adjust share counts for later splits, so `volume` can use the future.",
    )
    min_coverage: float = Field(
        0.25, gt=0, le=1, description="The share of a training window on which a name needs prices."
    )
    rich_features_from: int = Field(
        2, ge=2, description="The smallest U that also gets RSI, MACD, ranks and market context."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the forest and every bootstrap.")

    system_template: Location | None = Field(
        None, description="A Jinja file to use in place of the shipped system prompt."
    )
    user_template: Location | None = Field(
        None, description="A Jinja file to use in place of the shipped user prompt."
    )
    grammar: bool = Field(
        False,
        description="Send the contract as a GBNF `grammar`, for small models on llama-server.",
    )
    max_omitted_share: float = Field(
        0.1, ge=0, le=0.5, description="The share of tickers that a usable reply may leave out."
    )

    ridge_alpha: float = Field(1.0, gt=0, description="The penalty, on standardised features.")
    forest_trees: int = Field(100, ge=1, le=10_000, description="Trees in the random forest.")
    forest_depth: int = Field(6, ge=1, description="The greatest depth of a tree.")
    forest_leaf_rows: int = Field(20, ge=1, description="The fewest rows in a leaf.")
    forest_sample_rows: int = Field(2000, ge=1, description="The most rows drawn for one tree.")

    winsor_share: float = Field(
        0.05, ge=0, lt=0.5, description="Calibrated scores are clipped at this quantile a side."
    )
    blend_weight: float = Field(
        0.5,
        gt=0,
        lt=1,
        description="The calibrated score's share of the blend; ridge has the rest.",
    )

    trade_at: Literal["next_open", "close"] = Field(
        "next_open",
        description="When the book that leads the report trades. The paper's `close` is the one "
        "that the features use, so nobody could trade at it.",
    )
    long_fraction: float = Field(0.2, gt=0, le=0.5, description="The share of names to buy.")
    short_fraction: float = Field(0.2, gt=0, le=0.5, description="The share of names to short.")
    slippage_bps: float = Field(3.9, ge=0, description="Assumed slippage, one way.")
    brokerage_bps: float = Field(0.0, ge=0, description="Assumed brokerage, one way.")
    stt_bps: float = Field(10.0, ge=0, description="India's securities transaction tax, one way.")
    fees_bps: float = Field(1.1, ge=0, description="Stamp duty, exchange fees and GST, one way.")
    borrow_bps: float = Field(1.0, ge=0, description="Assumed daily charge on the short book.")
    turnover_cap: float | None = Field(
        None, gt=0, description="The most traded in a day, as the sum of absolute weight changes."
    )
    resamples: int = Field(
        10_000, ge=100, le=100_000, description="Draws for SPA and for the intervals of P&L."
    )

    def former_defaults(self) -> dict[str, Any]:
        return super().former_defaults() | {"liquidity": "volume"}

    @field_validator("universes", "horizons")
    @classmethod
    def _ascending_and_distinct(cls, values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(values)))

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end ({self.end}) is before start ({self.start}). Swap them.")
        return self
