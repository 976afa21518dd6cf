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
from effortlab_harness.studies.cohorts.conditions import Shown, shown_in
from effortlab_harness.studies.cohorts.rules import PortfolioRules

FREE_SCORES = ("momentum", "reversal", "ridge")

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


class PromptFiles(Section):
    """The template of each message, where it is not the bundled one."""

    system: Location | None = Field(None, description="The system message of every task.")
    numerical: Location | None = Field(None, description="The question about numbers alone.")
    news: Location | None = Field(None, description="The question about news alone.")
    combined: Location | None = Field(None, description="The question of any other condition.")


class Templates(PromptFiles):
    """`[study.templates]`: Jinja files to use in place of the bundled prompts."""

    variants: dict[str, PromptFiles] = Field(
        {},
        description='Prompts to compare, the baseline first. Write each as `short = "short.txt"`, '
        "the question of every condition, or as a table of the keys above.",
    )

    @model_validator(mode="before")
    @classmethod
    def _other_keys_are_variants(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("variants", {}), dict):
            return given
        others = {name: files for name, files in given.items() if name not in cls.model_fields}
        named = given.get("variants", {}) | others
        if len(named) < 2:
            # One variant compares nothing, and is more likely a misspelt key.
            return given
        roles = ("numerical", "news", "combined")
        variants = {
            name: files if isinstance(files, dict | PromptFiles) else dict.fromkeys(roles, files)
            for name, files in named.items()
        }
        return {key: given[key] for key in given if key not in others} | {"variants": variants}


class CohortStudy(PortfolioRules):
    """`[study]`: what the models are asked about, and how their scores are traded."""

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
    holidays: tuple[date, ...] = Field(
        (), description="Days on which a forward run's exchange is shut, besides its calendar's."
    )
    conditions: tuple[str, ...] = Field(
        ("numerical",),
        min_length=1,
        description="What the model sees: `numerical`, `identifiable`, `masked`, `documents`, or "
        "several joined by `+`. By default, each one that your files allow.",
    )
    seed: NonNegativeInt = Field(0, description="Decides identifiers and the split into tasks.")

    panel_size: PositiveInt = Field(1000, description="Most names that features are ranked among.")
    eligible: PositiveInt = Field(120, description="Most liquid names, fixed before `start`.")
    active: PositiveInt = Field(100, description="Most liquid eligible names, scored on a date.")
    chunk_size: PositiveInt = Field(25, description="Most assets in one task.")
    liquidity_days: PositiveInt = Field(63, description="Sessions of dollar volume to average.")
    universe_refresh: Literal["monthly", "quarterly", "yearly"] | None = Field(
        None,
        description="Choose the rank panel and the eligible names again in each such period, from "
        "the prices before it. Left out, they are fixed before `start`, as in the paper.",
    )
    panel_as_of: date | None = Field(
        None, description="Close that fixes the rank panel. By default `eligible_as_of`."
    )
    eligible_as_of: date | None = Field(
        None, description="Close that fixes the eligible names. By default the last before `start`."
    )
    omit_features: tuple[FeatureName, ...] = Field((), description="Features to leave out.")
    news_from: time = Field(time(16), description="News window's start, on the previous session.")
    news_until: time = Field(time(9), description="Its end, excluded, on the formation date.")
    news_sessions: PositiveInt = Field(
        1, description="How many sessions back the window starts. 5 gives a week's news."
    )
    articles: PositiveInt = Field(3, description="Latest articles kept for a stock and date.")
    article_characters: PositiveInt = Field(9000, description="Limit on one title and its text.")
    stock_characters: PositiveInt = Field(18000, description="Limit on one stock's articles.")
    article_cuts: Literal["marked", "unmarked"] = Field(
        "marked", description="Whether the prompt says that an article was cut to fit."
    )

    documents: Location | None = Field(
        None, description="Filings or transcripts: a folder of text files, or a table."
    )
    document_days: PositiveInt = Field(100, le=36_500, description="Days for which one is shown.")
    document_count: PositiveInt = Field(
        2, description="Latest documents kept for a stock and date."
    )
    document_characters: PositiveInt = Field(9000, description="Limit on one document.")

    templates: Templates = Field(default_factory=Templates, description="Your own prompt files.")
    reply_schema: Literal["standard", "pinned", "none"] = Field(
        "standard",
        description="Schema sent to the provider. Small models need `pinned`.",
    )
    omitted_share: float = Field(
        0.2, ge=0, lt=1, description="Largest share of a task's assets that a reply may omit."
    )
    audit: Audit | None = Field(None, description="Repeated generations; none unless present.")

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
    rivals_entry: Literal["next_open", "open"] = Field(
        "next_open",
        description="When a rival's score that has a date alone is traded: at the next open, or at "
        "its own date's `open` if it was known by then.",
    )

    def former_defaults(self) -> dict[str, Any]:
        former = super().former_defaults() | ({"article_cuts": "unmarked"} if self.news else {})
        return former | ({"rivals_entry": "open"} if self.rivals and not self.forward else {})

    @property
    def forward(self) -> bool:
        return self.end is None

    @property
    def decided_at(self) -> time:
        return self.news_until

    @property
    def shown(self) -> dict[str, Shown]:
        return {c: shown_in(c, own_features=self.features is not None) for c in self.conditions}

    def shows(self, part: str) -> bool:
        """Whether any condition has this field of `Shown`."""
        return any(getattr(shown, part) for shown in self.shown.values())

    @model_validator(mode="before")
    @classmethod
    def _conditions_follow_the_files(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        conditions, masks = ["numerical"], bool(given.get("companies"))
        if given.get("news"):
            conditions += ["identifiable", "masked"][: 1 + masks]
        if given.get("documents"):
            conditions += ["documents", "documents+masked"][: 1 + masks]
        return ({"conditions": conditions} if conditions[1:] else {}) | given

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
    def _forward_runs_are_plain(self) -> Self:
        if self.forward and self.audit:
            raise ValueError(
                "audit dates are spread from start to end, and a forward run has no end. "
                "Give `end`, or leave [study.audit] out."
            )
        given = {
            "formation": self.formation != "daily",
            "templates' variants": self.templates.variants,
            **{
                key: getattr(self, key)
                for key in ("contrasts", "benchmark", "factors", "universe_refresh")
            },
        }
        for key, value in given.items():
            if self.forward and value:
                raise ValueError(f"a forward run takes no {key}. Give `end`, or leave that out.")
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
        timed = any(map(self.shows, ("features", "news", "documents")))
        if not (timed or self.market_values or self.features):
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
        if self.quantiles and self.active < self.quantiles:
            raise ValueError(f"{self.active} active names cannot fill {self.quantiles} quantiles.")
        if self.active < self.fewest_names:
            raise ValueError(
                f"{self.legs} long and {self.legs} short need {2 * self.legs} names, but active is "
                f"{self.active}. Set legs = {max(self.active // 2, 1)} or fewer, or raise active."
            )
        return self

    @model_validator(mode="after")
    def _conditions_have_their_files(self) -> Self:
        if len(set(self.shown.values())) < len(self.conditions):
            raise ValueError("conditions names one condition twice.")
        if self.news is None and self.shows("news"):
            raise ValueError(
                'the news conditions need `news`. Name the file, or set conditions = ["numerical"].'
            )
        for key in ("features", "documents"):
            if self.shows(key) and getattr(self, key) is None:
                raise ValueError(f"a condition shows {key}, but `{key}` names no file. Add it.")
            controlled = key == "features" and self.controls
            if getattr(self, key) and not (self.shows(key) or controlled):
                raise ValueError(f'no condition shows `{key}`. Add "{key}" to conditions.')
        if self.companies is None and self.shows("masked"):
            raise ValueError(
                "masking needs the issuers' names. Give `companies`, a file of ticker and name, "
                'or take "masked" out of conditions.'
            )
        return self
