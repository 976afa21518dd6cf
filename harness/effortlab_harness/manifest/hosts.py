"""The services and servers that a manifest can name: one row each, with all their quirks.

What holds for a whole wire format is in `providers/dialects`, and what holds for one model is in
`providers/catalog.toml`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import urlsplit

Format = Literal["openai", "gemini", "anthropic", "deepseek", "compatible"]

_ALL_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    format: Format = "compatible"
    """The wire format. With the base URL it is the endpoint's identity in request keys."""
    base_url: str | None = None
    recognised_by: str | None = None
    """A pattern for the host and port of an address that needs no `server` beside it."""
    key_variables: tuple[str, ...] = ()
    key_header: str | None = None
    """Where a key goes, if not where its wire format has it. A JWT is still sent as a bearer."""
    batch: bool = False

    catalog: str | None = None
    """The part of catalog.toml that describes its models."""
    vendors: Mapping[str, str] = field(default_factory=dict)
    """For models named `vendor/name`: the part of catalog.toml that has each vendor's efforts."""
    seller: str | None = None
    """Its id in genai-prices, for the prices that the catalog lacks."""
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

    levels: Sequence[str] = _ALL_LEVELS
    """The efforts of a model that the catalog lacks."""
    family_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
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


def _treated_as(host: str, **levels: str) -> dict[str, str]:
    return {level: f'which {host} silently treats as "{real}"' for level, real in levels.items()}


_ROWS = (
    Host(
        "openai",
        "openai",
        "https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        batch=True,
        catalog="openai",
        seller="openai",
        tiers={"flex": 0.5, "priority": 2, "fast": 2, "ultrafast": 6},
        long_write_factor=2.5,
        takes_cache_marks=True,
        cache_write_factor=1.25,
        reserves_output=True,
        least_output_tokens=16,
    ),
    Host(
        "gemini",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        batch=True,
        catalog="gemini",
        seller="google",
        tiers={"flex": 0.5, "priority": 1.8},
        levels=("minimal", "low", "medium", "high", "xhigh"),
        refused_levels={"none": "which {model} cannot guarantee"},
    ),
    Host(
        "anthropic",
        "anthropic",
        "https://api.anthropic.com/v1",
        key_variables=("ANTHROPIC_API_KEY",),
        batch=True,
        catalog="anthropic",
        seller="anthropic",
        tiers={"fast": 2},
        cache_write_factor=1.25,
        levels=("none", "low", "medium", "high", "xhigh", "max"),
        least_budget=1024,
    ),
    Host(
        "deepseek",
        "deepseek",
        "https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        catalog="deepseek",
        seller="deepseek",
        peak_hours=((1, 4), (6, 10)),
        levels=("none", "low", "high", "max"),
        refused_levels=_treated_as(
            "deepseek", minimal="low", medium="high", xhigh="high", ultra="max"
        ),
    ),
    Host(
        "compatible",
        no_budget='servers name the budget differently. Set server to "vllm", "llama.cpp" or '
        '"openrouter", or spell out the fields in effort_fields.',
    ),
    Host("vllm", budget_field="thinking_token_budget", template_switch=True),
    Host(
        "llama.cpp",
        levels=("none",),
        refused_levels=dict.fromkeys(_ALL_LEVELS, "a level that llama.cpp may accept and ignore"),
        budget_field="thinking_budget_tokens",
        template_switch=True,
        thinking_off={"chat_template_kwargs": {"enable_thinking": False}},
    ),
    Host(
        "ollama",
        recognised_by=r"ollama\.com:\d*|.*:11434",
        levels=("none", "low", "medium", "high", "max"),
        family_levels={"gpt-oss": ("low", "medium", "high")},
        refused_levels=_treated_as("ollama", minimal="low", xhigh="max", ultra="max"),
        cuts_prompts=True,
    ),
    Host(
        "openrouter",
        recognised_by=r"(.*\.)?openrouter\.ai:\d*",
        vendors={"openai": "openai", "google": "gemini", "anthropic": "anthropic"},
        seller="openrouter",
        states_cost=True,
        takes_cache_marks=True,
        least_budget=1,
        # Without these, a host that ignores the effort, or keeps the prompt, may be chosen.
        fields={
            "provider": {
                "require_parameters": True,
                "allow_fallbacks": False,
                "data_collection": "deny",
            }
        },
        strict_schemas=True,
        level_field="reasoning.effort",
        budget_field="reasoning.max_tokens",
    ),
    Host(
        "azure",
        "openai",
        recognised_by=r".*\.azure\.com:\d*",
        key_variables=("AZURE_OPENAI_API_KEY",),
        key_header="api-key",
        batch=True,
        catalog="openai",
        cache_write_factor=1.25,
        reserves_output=True,
        least_output_tokens=16,
        fields={"store": False},
        output_limit_field="max_completion_tokens",
        strict_schemas=True,
    ),
)
HOSTS = {host.name: host for host in _ROWS}
PROVIDERS = tuple(host.name for host in _ROWS if host.name == host.format)
SERVERS = tuple(host.name for host in _ROWS if host.name != host.format)


def behind(provider: str, server: str) -> Host | None:
    """`server` as the wire format `provider` reaches it, if it does."""
    host = HOSTS[server]
    if provider == "compatible":
        return replace(host, format="compatible", key_variables=(), batch=False)
    return host if provider == host.format else None


def server_at(provider: str, url: str) -> str | None:
    parts = urlsplit(url)
    place = f"{parts.hostname}:{parts.port or ''}"
    known = (row.name for row in _ROWS if re.fullmatch(row.recognised_by or "", place))
    return next((name for name in known if behind(provider, name)), None)
