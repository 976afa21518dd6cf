"""The keys of `[study]` that say where the market data is and how to read it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from effortlab_harness.manifest.section import InputLocation, Location, Section
from effortlab_harness.source import known_encoding

Basis = Literal["as-traded", "split-adjusted", "adjusted"]
DateOrder = Literal["dmy", "mdy", "ymd"]
PriceColumn = Literal[
    "date",
    "ticker",
    "open",
    "high",
    "low",
    "close",
    "adj_close",
    "volume",
    "previous_close",
    "delisting_return",
    "delisting_code",
]
NewsColumn = Literal["ticker", "published_at", "publisher", "title", "text"]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f'"{name}" is not a time zone. Use a name like "America/New_York" or "UTC"'
        ) from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]


class MarketData(Section):
    """Where the prices and the files that go with them are, and how they are written."""

    _folder: Path = PrivateAttr(default=Path())

    prices: InputLocation = Field(description="Daily bars: a file, a folder or a glob.")
    columns: dict[PriceColumn, str] = Field(
        default={},
        description='Price columns that are not recognised by name, as in `{ close = "Kurs" }`.',
    )
    basis: Basis | None = Field(
        default=None,
        description="What `close` is. Only `as-traded` prices may serve as price levels. "
        "Left out, the layout decides.",
    )
    corporate_actions: InputLocation | None = Field(
        default=None,
        description="Splits, bonuses, dividends, demergers, renames and confirmed moves: ticker, "
        "date, kind, and a ratio, an amount or a new_ticker.",
    )
    jumps: Literal["ask", "keep", "remove"] = Field(
        default="ask",
        description="At an unexplained price jump: stop and `ask`, `keep` it as a return, or "
        "`remove` it if it looks like a split, which is a guess.",
    )
    series: tuple[str, ...] = Field(
        default=("EQ", "BE", "BZ"),
        min_length=1,
        description="The series of an NSE file to read, in order of preference.",
    )
    delistings: InputLocation | None = Field(
        default=None,
        description="Ticker, date, and delisting return or code, if the price files lack them.",
    )
    membership: InputLocation | None = Field(
        default=None,
        description="Who was in the universe when: ticker, start and end, or dated lists.",
    )
    companies: InputLocation | None = Field(
        default=None, description="Ticker and name, and optionally aliases and sector."
    )
    news: Location | None = Field(
        default=None, description="Articles or headlines: a file, a folder or a glob."
    )
    news_columns: dict[NewsColumn, str] = Field(
        default={}, description="News columns that are not recognised by name."
    )
    news_time_zone: Zone | None = Field(
        default=None,
        description="The zone of news timestamps that name none. Without it they are refused.",
    )
    news_midnight: Literal["end-of-day", "as-written"] = Field(
        default="end-of-day",
        description="A story stamped 00:00:00 is usually known only by its date, and so counts "
        "from that day's end.",
    )
    news_delay_hours: float = Field(
        default=0,
        ge=0,
        le=8760,
        description="An article counts as available this long after its timestamp.",
    )
    time_zone: Zone = Field(default="America/New_York", description="The exchange's time zone.")
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = Field(
        default=None,
        description="The code page of any data file that is not UTF-8 or UTF-16, such as `cp1252`.",
    )
    date_order: DateOrder | None = Field(
        default=None, description="How to read dates like 01/02/2024, where a file leaves it open."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, where a file leaves it open, as 1,234 does."
    )

    def former_defaults(self) -> dict[str, Any]:
        return {"jumps": "remove"} | ({"news_midnight": "as-written"} if self.news else {})

    @property
    def stated_zone(self) -> str | None:
        """The exchange's time zone, if the user gave it."""
        return self.time_zone if "time_zone" in self.model_fields_set else None

    @property
    def folder(self) -> Path:
        """The folder that holds the manifest."""
        return self._folder

    @model_validator(mode="after")
    def _remember_the_folder(self, info: ValidationInfo) -> Self:
        self._folder = (info.context or {}).get("folder", self._folder)
        return self
