"""Describe one service or server, with every way in which it may depart from its wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Format = Literal["openai", "gemini", "anthropic", "deepseek", "compatible"]

ALL_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True, slots=True)
class Host:
    """One service or server: its address, key, efforts, prices, and departures from its format."""

    name: str
    format: Format = "compatible"
    """The wire format. With the base URL it is the endpoint's identity in request keys."""
    dialect: str | None = None
    """Its own variant of that format, if it has one."""
    base_url: str | None = None
    example_url: str = "http://127.0.0.1:8000/v1"
    path: tuple[str, str] | None = None
    """A pattern for a base URL's path that stops short, and what then follows it."""
    other_path: tuple[str, str] | None = None
    """A pattern for the addresses and models that `path` is for, and the path of all others."""
    family: "tuple[str, Host] | None" = None
    """The row for the models whose names hold this word."""
    recognised_by: str | None = None
    """A pattern for the host and port of an address that needs no `server` beside it."""
    key_variables: tuple[str, ...] = ()
    key_header: str | None = None
    """Where a key goes, if not where its wire format has it. A JWT is still sent as a bearer."""
    batch: bool = False
    batch_bytes: int | None = None

    catalog: str | None = None
    """The part of catalog.toml that describes its models."""
    decoration: str = ""
    """A pattern for what it adds to those models' names."""
    vendors: Mapping[str, str] = field(default_factory=dict)
    """For models named `vendor/name`: the part of catalog.toml that has each vendor's efforts."""
    seller: str | None = None
    """Its id in genai-prices, for the prices that the catalog lacks."""
    rerouted: Mapping[str, str] = field(default_factory=dict)
    """Retired names, each with the model that now answers and is billed under it."""
    tiers: Mapping[str, float] = field(default_factory=dict)
    """What each service tier costs beside the standard one, where no price is published."""
    cache_write_factor: float = 1.0
    long_write_factor: float = 2.0
    takes_cache_marks: bool = False
    peak_hours: tuple[tuple[int, int], ...] = ()
    """UTC, on weekdays."""
    states_cost: bool = False
    reserves_output: bool = False
    """The whole output limit counts against tokens a minute, whatever the reply needs."""
    least_output_tokens: int = 1
    media: Mapping[str, Any] = field(default_factory=dict)
    """Where it takes less in images and PDFs than its format does: members of `Media`."""
    lacks_schemas: str | None = None
    """A pattern for the models that must get a reply's schema in the system message."""
    forces_tools: bool = True
    """Whether it can be told that a reply must call a tool."""

    levels: Sequence[str] = ALL_LEVELS
    """The efforts of a model that the catalog lacks."""
    family_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The efforts of the models whose names have each pattern. The first match counts."""
    refused_levels: Mapping[str, str] = field(default_factory=dict)
    """Why a level is refused, where it is not simply lacking."""
    least_budget: int = 0
    no_budget: str = "{model} takes levels, not a token budget. Remove it."

    # The rest is for Chat Completions, which every server speaks in its own way.
    cuts_prompts: bool = False
    """It drops what does not fit its context, and answers the rest."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    output_limit_field: str = "max_tokens"
    """DeepSeek and Ollama silently drop the newer name; OpenAI's reasoning models need it."""
    strict_schemas: bool = False
    """It keeps to OpenAI's rules for schemas. A server with a grammar takes any."""
    level_field: str = "reasoning_effort"
    budget_field: str | None = None
    template_switch: bool = False
    """Its chat templates need `enable_thinking` beside a budget."""
    thinking_off: Mapping[str, Any] | None = None
    thinking_on: Mapping[str, Any] | None = None
    """The fields of the effort "on", for models that have a switch and no levels."""
    thinks_aloud: str | None = None
    """A pattern for the models that reason within their answer unless told not to."""
    prefers_strict: bool = False
    """It enforces a schema only in OpenAI's strict form, and else rejects bad replies later."""
    json_mode: bool = False
    """It can be held to JSON where it cannot be held to a schema."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """Its own names for request fields."""
    quota_headers: tuple[str, str, str, str] | None = None
    pdf_as_url: bool = False
    call_ids: str = ".+"
    """A pattern for the ids of tool calls that it takes."""
    names_tools: bool = True
    """Whether `tool_choice` can name a tool. If not, only that tool is offered."""
    tools_beside_schemas: bool = True
    wants_reasoning_back: bool = False
    """While it thinks, every earlier turn of calls must have `reasoning_content`."""
