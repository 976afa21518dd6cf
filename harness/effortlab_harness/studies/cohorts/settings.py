"""`[study]` with `design = "cohorts"`: Chen and Wang's experiment, with their settings."""

from datetime import date, time
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from effortlab_harness.manifest.section import Location, Section
from effortlab_harness.market.settings import MarketData

Condition = Literal["numerical", "identifiable", "masked"]

FeatureName = Literal[
    "return_1",
    "momentum_5",
    "momentum_21",
    "momentum_63",
    "momentum_126",
    "momentum_252",
    "volatility_5",
    "volatility_21",
    "volatility_63",
    "downside_volatility_21",
    "volume_ratio_21",
    "dollar_volume_21",
    "amihud_21",
    "intraday_return",
    "trading_range",
    "price_level",
]

# The opens of the two papers' markets. Elsewhere the manifest must say when news stops.
_OPENS = {"America/New_York": time(9, 30), "Asia/Kolkata": time(9, 15)}


class Audit(Section):
    """`[study.audit]`: ask again on some dates, to see whether an effect repeats."""

    dates: PositiveInt = Field(48, description="Formation dates that are asked again.")
    clusters: PositiveInt = Field(6, description="Runs of consecutive dates that they form.")
    generations: int = Field(3, ge=2, description="Answers to each task, the primary included.")

    @model_validator(mode="after")
    def _clusters_hold_dates(self) -> Self:
        if self.clusters > self.dates:
            raise ValueError(
                f"{self.dates} dates cannot form {self.clusters} clusters. "
                f"Set clusters = {self.dates} or fewer."
            )
        return self


class Templates(Section):
    """`[study.templates]`: Jinja files to use in place of the bundled prompts."""

    system: Location | None = Field(None, description="The system message of every task.")
    numerical: Location | None = Field(None, description="The numerical condition's question.")
    news: Location | None = Field(None, description="The question of both news conditions.")


class CohortStudy(MarketData):
    design: Literal["cohorts"] = Field("cohorts", description="Chen and Wang's design.")
    start: date = Field(description="First formation date.")
    end: date | None = Field(
        None, description="Last formation date. Without it the study is a forward run."
    )
    calendar: str | None = Field(
        None,
        description="A forward run's exchange, as exchange-calendars names it. By default XNYS in "
        "New York's time zone and XBOM in Kolkata's.",
    )
    conditions: tuple[Condition, ...] = Field(
        ("numerical",),
        min_length=1,
        description="What the model sees. All three when `news` and `companies` are given.",
    )
    seed: NonNegativeInt = Field(0, description="Decides identifiers and the split into tasks.")

    panel_size: PositiveInt = Field(1000, description="Most names that features are ranked among.")
    eligible: PositiveInt = Field(120, description="Most liquid names, fixed before `start`.")
    active: PositiveInt = Field(100, description="Most liquid eligible names, scored on a date.")
    chunk_size: PositiveInt = Field(25, description="Most assets in one task.")
    liquidity_days: PositiveInt = Field(63, description="Sessions of dollar volume to average.")
    panel_as_of: date | None = Field(
        None, description="Close that fixes the rank panel. By default `eligible_as_of`."
    )
    eligible_as_of: date | None = Field(
        None, description="Close that fixes the eligible names. By default the last before `start`."
    )
    omit_features: tuple[FeatureName, ...] = Field((), description="Features to leave out.")

    news_from: time = Field(time(16), description="News window's start, on the previous session.")
    news_until: time = Field(time(9), description="Its end, excluded, on the formation date.")
    articles: PositiveInt = Field(3, description="Latest articles kept for a stock and date.")
    article_characters: PositiveInt = Field(9000, description="Limit on one title and its text.")
    stock_characters: PositiveInt = Field(18000, description="Limit on one stock's articles.")

    templates: Templates = Field(Templates(), description="Your own prompt files.")
    reply_schema: Literal["standard", "pinned", "none"] = Field(
        "standard",
        description="Schema sent to the provider. Small models need `pinned`.",
    )
    omitted_share: float = Field(
        0.2, ge=0, lt=1, description="Largest share of a task's assets that a reply may omit."
    )
    audit: Audit | None = Field(None, description="Repeated generations; none unless present.")

    legs: PositiveInt = Field(10, description="Names bought, and names shorted, in a cohort.")
    holding_days: PositiveInt = Field(5, description="Sessions that a cohort is held.")
    cost_bps: NonNegativeFloat = Field(10, description="One-way trading cost.")
    cost_convention: Literal["full", "half"] = Field(
        "full", description="Charge `cost_bps` on all that is bought or sold, or on half of it."
    )
    threshold_bps: NonNegativeFloat = Field(0.25, description="Smallest daily gain worth having.")
    lags: NonNegativeInt = Field(5, description="Newey-West lags.")
    sensitivity_costs_bps: tuple[NonNegativeFloat, ...] = Field(
        (5, 10, 20, 50), description="Trading costs at which the effects are recomputed."
    )
    widths: tuple[PositiveInt, ...] = Field(
        (5, 10, 15, 20), description="Names a side in the sweep of portfolio widths."
    )
    bootstrap_draws: PositiveInt = Field(50_000, description="Resamples in each bootstrap.")
    bootstrap_blocks: tuple[PositiveInt, ...] = Field(
        (5, 10, 20), description="Block lengths of the moving-block bootstraps, in sessions."
    )
    bootstrap_seed: NonNegativeInt = Field(0, description="Seed of the analysis's random draws.")
    capital_usd: PositiveFloat = Field(
        1_000_000, description="Capital against which inference cost is stated in bps."
    )
    confirmatory_chain: dict[str, tuple[tuple[str, str], ...]] = Field(
        {},
        description="A model's name and its [from, to] pairs of efforts, in the order tested. By "
        "default: first to second, second to last, first to last, given three efforts or more.",
    )
    rivals: dict[str, Location] = Field(
        {}, description="A name and a file of date, ticker and score, traded like a model's scores."
    )

    @property
    def forward(self) -> bool:
        return self.end is None

    @model_validator(mode="before")
    @classmethod
    def _conditions_follow_files(cls, given: Any) -> Any:
        if isinstance(given, dict) and "conditions" not in given and given.get("news"):
            with_names = ["identifiable", "masked"] if given.get("companies") else ["identifiable"]
            return {**given, "conditions": ["numerical", *with_names]}
        return given

    @model_validator(mode="after")
    def _dates_are_in_order(self) -> Self:
        if self.end and self.end < self.start:
            raise ValueError(f"end ({self.end}) is before start ({self.start}).")
        for key, day in ("panel_as_of", self.panel_as_of), ("eligible_as_of", self.eligible_as_of):
            if day and day >= self.start:
                raise ValueError(
                    f"{key} ({day}) must be before start ({self.start}), "
                    "or the universe would be chosen with hindsight."
                )
        return self

    @model_validator(mode="after")
    def _audit_has_an_end(self) -> Self:
        if self.forward and self.audit:
            raise ValueError(
                "audit dates are spread from start to end, and a forward run has no end. "
                "Give `end`, or leave [study.audit] out."
            )
        return self

    @model_validator(mode="after")
    def _news_precedes_the_open(self) -> Self:
        if self.news_from.tzinfo or self.news_until.tzinfo:
            raise ValueError("news_from and news_until are the exchange's clock. Give no offset.")
        if self.news_from < self.news_until:
            raise ValueError(
                f"news_from ({self.news_from}) is earlier in the day than news_until "
                f"({self.news_until}), so windows would overlap. Make it the same or later."
            )
        if self.conditions == ("numerical",):
            return self
        opens = _OPENS.get(self.time_zone)
        if opens is None and "news_until" not in self.model_fields_set:
            raise ValueError(
                f"an exchange in {self.time_zone} may open before {self.news_until}, and cohorts "
                "enter at the open. Set news_until to a time before it, as in 07:30:00."
            )
        if opens and self.news_until > opens:
            raise ValueError(
                f"news_until ({self.news_until}) is after the open at which cohorts enter, so the "
                f"model would read the future. Set it to {opens} or earlier."
            )
        return self

    @model_validator(mode="after")
    def _sizes_nest(self) -> Self:
        if self.panel_size < self.eligible:
            raise ValueError(
                f"eligible ({self.eligible}) exceeds panel_size ({self.panel_size}). "
                f"Set panel_size = {self.eligible} or more."
            )
        if self.eligible < self.active:
            raise ValueError(
                f"active ({self.active}) exceeds eligible ({self.eligible}). "
                f"Set active = {self.eligible} or fewer, or raise eligible."
            )
        if self.active < 2 * self.legs:
            raise ValueError(
                f"{self.legs} long and {self.legs} short need {2 * self.legs} names, but active is "
                f"{self.active}. Set legs = {max(self.active // 2, 1)} or fewer, or raise active."
            )
        return self

    @model_validator(mode="after")
    def _conditions_have_their_files(self) -> Self:
        if len(set(self.conditions)) < len(self.conditions):
            raise ValueError("conditions names one condition twice.")
        if self.news is None and self.conditions != ("numerical",):
            raise ValueError(
                'the news conditions need `news`. Name the file, or set conditions = ["numerical"].'
            )
        if self.companies is None and "masked" in self.conditions:
            raise ValueError(
                "masking needs the issuers' names. Give `companies`, a file of ticker and name, "
                'or take "masked" out of conditions.'
            )
        return self
