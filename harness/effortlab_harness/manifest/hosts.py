"""List the services and servers that a manifest can name, one row each with all its quirks.

What holds for a whole wire format is in `providers/dialects`, and what holds for one model is in
`providers/catalog.toml`.
"""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from effortlab_harness.manifest.host import ALL_LEVELS, Host


def _treated_as(host: str, **levels: str) -> dict[str, str]:
    return {level: f'which {host} silently treats as "{real}"' for level, real in levels.items()}


def _vendor(name: str, base_url: str, *key_variables: str, **quirks: Any) -> Host:
    return Host(name, base_url=f"https://{base_url}", key_variables=key_variables, **quirks)


_NO_PDF = {"types": ("image/png", "image/jpeg", "image/webp", "image/gif")}
_NO_PDF_OR_GIF = {"types": ("image/png", "image/jpeg", "image/webp")}
_OPENAI_MEDIA = {"pdf_bytes": 50_000_000, "most_patches": 30_000}
_THREE = ("low", "medium", "high")
_GPT_OSS = {"gpt-oss": _THREE}
_THINKING_SWITCH: dict[str, Any] = {
    "thinking_off": {"thinking": {"type": "disabled"}},
    "thinking_on": {"thinking": {"type": "enabled"}},
    "wants_reasoning_back": True,
}
_RETIRED_GROKS = (
    *("grok-4-1-fast-reasoning", "grok-4-1-fast-non-reasoning", "grok-4-fast-reasoning"),
    *("grok-4-fast-non-reasoning", "grok-4-0709", "grok-3"),
)
_GEMINI: dict[str, Any] = {
    "format": "gemini",
    "catalog": "gemini",
    "levels": ("minimal", "low", "medium", "high", "xhigh"),
    "refused_levels": {"none": "which {model} cannot guarantee"},
}
_CLAUDE: dict[str, Any] = {
    "format": "anthropic",
    "catalog": "anthropic",
    "cache_write_factor": 1.25,
    "levels": ("none", "low", "medium", "high", "xhigh", "max"),
    "least_budget": 1024,
}
_BEDROCK = Host(
    "bedrock",
    example_url="https://bedrock-mantle.us-east-1.api.aws",
    path=("", "/openai/v1"),
    key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    decoration=r"^(\w+\.)?anthropic\.|-v\d+(:\d+)?$",
    seller="aws",
    output_limit_field="max_completion_tokens",
)
_VERTEX = Host(
    "vertex",
    example_url="https://aiplatform.googleapis.com/v1/projects/PROJECT/locations/global",
    key_variables=("GOOGLE_OAUTH_ACCESS_TOKEN",),
    key_header="Authorization",
    decoration="@.*",
)
_PLACE = ".*/locations/[^/]+"

_ROWS = (
    _vendor(
        "openai",
        "api.openai.com/v1",
        "OPENAI_API_KEY",
        format="openai",
        batch=True,
        catalog="openai",
        seller="openai",
        tiers={"flex": 0.5, "priority": 2, "fast": 2, "ultrafast": 6},
        long_write_factor=2.5,
        media=_OPENAI_MEDIA,
        takes_cache_marks=True,
        cache_write_factor=1.25,
        reserves_output=True,
        least_output_tokens=16,
    ),
    _vendor(
        "gemini",
        "generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        batch=True,
        seller="google",
        tiers={"flex": 0.5, "priority": 1.8},
        **_GEMINI,
    ),
    _vendor(
        "anthropic",
        "api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        batch=True,
        seller="anthropic",
        tiers={"fast": 2},
        **_CLAUDE,
    ),
    _vendor(
        "deepseek",
        "api.deepseek.com",
        "DEEPSEEK_API_KEY",
        format="deepseek",
        catalog="deepseek",
        seller="deepseek",
        json_mode=True,
        wants_reasoning_back=True,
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
    Host(
        "vllm",
        media=_NO_PDF,
        base_url="http://127.0.0.1:8000/v1",
        budget_field="thinking_token_budget",
        template_switch=True,
    ),
    Host("sglang", media=_NO_PDF, base_url="http://127.0.0.1:30000/v1"),
    Host(
        "llama.cpp",
        media=_NO_PDF,
        levels=("none",),
        refused_levels=dict.fromkeys(ALL_LEVELS, "a level that llama.cpp may accept and ignore"),
        budget_field="thinking_budget_tokens",
        template_switch=True,
        thinking_off={"chat_template_kwargs": {"enable_thinking": False}},
        names_tools=False,
    ),
    Host(
        "ollama",
        media=_NO_PDF_OR_GIF,
        forces_tools=False,
        base_url="http://127.0.0.1:11434/v1",
        recognised_by=r"ollama\.com:\d*|.*:11434",
        levels=("none", "low", "medium", "high", "max"),
        family_levels=_GPT_OSS,
        refused_levels=_treated_as("ollama", minimal="low", xhigh="max", ultra="max"),
        cuts_prompts=True,
    ),
    _vendor(
        "openrouter",
        "openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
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
        example_url="https://RESOURCE.openai.azure.com",
        path=("", "/openai/v1"),
        recognised_by=r".*\.azure\.com:\d*",
        key_variables=("AZURE_OPENAI_API_KEY",),
        key_header="api-key",
        batch=True,
        catalog="openai",
        media=_OPENAI_MEDIA,
        takes_cache_marks=True,
        long_write_factor=2.5,
        cache_write_factor=1.25,
        reserves_output=True,
        least_output_tokens=16,
        fields={"store": False},
        output_limit_field="max_completion_tokens",
        strict_schemas=True,
    ),
    replace(
        _BEDROCK,
        other_path=(r"bedrock-runtime|gpt-(?!oss)|gemma-[4-9]|grok", "/v1"),
        family_levels=_GPT_OSS,
        takes_cache_marks=True,
        cache_write_factor=1.25,
        family=(
            "anthropic.",
            replace(
                _BEDROCK,
                path=("", "/anthropic/v1"),
                media={"image_bytes": 5_000_000, "request_bytes": 20_000_000},
                lacks_schemas=".",
                **_CLAUDE,
            ),
        ),
    ),
    replace(
        _VERTEX,
        dialect="vertex gemini",
        path=(_PLACE, "/publishers/google"),
        family=(
            "claude",
            replace(
                _VERTEX,
                dialect="vertex claude",
                path=(_PLACE, "/publishers/anthropic"),
                media={"image_bytes": 5_000_000, "request_bytes": 30_000_000},
                **_CLAUDE,
            ),
        ),
        **_GEMINI,
    ),
    _vendor(
        "groq",
        "api.groq.com/openai/v1",
        "GROQ_API_KEY",
        seller="groq",
        media=_NO_PDF,
        tiers={"flex": 1},
        batch=True,
        batch_bytes=100_000_000,
        levels=("none", *_THREE),
        family_levels={**_GPT_OSS, r"qwen3(\.[0-7])?-": ("none",), "llama|minimax|muse|kimi": ()},
        thinks_aloud="qwen|qwq|deepseek-r1",
        prefers_strict=True,
        tools_beside_schemas=False,
    ),
    _vendor(
        "together",
        "api.together.ai/v1",
        "TOGETHER_API_KEY",
        seller="together",
        levels=("none", "on", *_THREE),
        family_levels={**_GPT_OSS, "deepseek-v4": ("none", "high", "max")},
        thinking_off={"reasoning": {"enabled": False}},
        thinking_on={"reasoning": {"enabled": True}},
    ),
    _vendor(
        "fireworks",
        "api.fireworks.ai/inference/v1",
        "FIREWORKS_API_KEY",
        seller="fireworks",
        media=_NO_PDF,
        family_levels=_GPT_OSS,
    ),
    _vendor(
        "mistral",
        "api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        seller="mistral",
        levels=("none", "high"),
        family_levels={"mistral-large-(4|latest)": _THREE, "mistral-large|pixtral": ()},
        spellings={"seed": "random_seed"},
        quota_headers=(
            "x-ratelimit-limit-req-minute",
            "x-ratelimit-limit-tokens-minute",
            "x-ratelimit-remaining-req-minute",
            "x-ratelimit-remaining-tokens-minute",
        ),
        pdf_as_url=True,
        call_ids="[A-Za-z0-9]{9}",
    ),
    _vendor(
        "xai",
        "api.x.ai/v1",
        "XAI_API_KEY",
        seller="x-ai",
        rerouted=dict.fromkeys(_RETIRED_GROKS, "grok-4.3") | {"grok-code-fast-1": "grok-build-0.1"},
        media={"types": ("image/png", "image/jpeg", "image/webp", "application/pdf")},
        levels=_THREE,
        family_levels={
            "grok-3-mini": ("none", "low", "high"),
            r"grok-(4\.3|latest|3$|4-)": ("none", *_THREE),
            r"grok-4\.7": (*_THREE, "xhigh"),
            r"grok-(4\.20|code|build-0)": (),
        },
    ),
    _vendor(
        "cerebras",
        "api.cerebras.ai/v1",
        "CEREBRAS_API_KEY",
        seller="cerebras",
        levels=("none", *_THREE, "max"),
        family_levels={**_GPT_OSS, "llama": ()},
    ),
    _vendor(
        "deepinfra", "api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY", family_levels=_GPT_OSS
    ),
    _vendor("sambanova", "api.sambanova.ai/v1", "SAMBANOVA_API_KEY", levels=_THREE),
    _vendor(
        "moonshot",
        "api.moonshot.ai/v1",
        "MOONSHOTAI_API_KEY",
        seller="moonshotai",
        levels=("low", "high", "max"),
        family_levels={r"kimi-k2\.[56]": ("none", "on"), "kimi-k2|moonshot-v1": ()},
        forces_tools=False,
        **_THINKING_SWITCH,
    ),
    _vendor(
        "zai",
        "api.z.ai/api/paas/v4",
        "ZAI_API_KEY",
        seller="zai",
        levels=("low", "high", "max"),
        family_levels={r"glm-5\.2": ALL_LEVELS, r"glm-(4|5(\.1|v|-|$))": ("none", "on")},
        lacks_schemas=r"(?i)glm-(4|5(\.[12]|v|-|$))",
        json_mode=True,
        **_THINKING_SWITCH,
    ),
    _vendor("alibaba", "dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    _vendor("nvidia", "integrate.api.nvidia.com/v1", "NVIDIA_NIM_API_KEY", family_levels=_GPT_OSS),
)
HOSTS = {host.name: host for host in _ROWS}
PROVIDERS = tuple(HOSTS)
SERVERS = ("vllm", "sglang", "llama.cpp", "ollama", "openrouter", "azure")
"""The rows that `server` can name, for their quirks without their address or key."""


def behind(provider: str, server: str) -> Host | None:
    """The row of `server` when reached in the wire format `provider`; None if it cannot be."""
    host = HOSTS[server]
    if provider == "compatible":
        return replace(host, format="compatible", key_variables=(), batch=False)
    return host if provider == host.format else None


def server_at(provider: str, url: str) -> str | None:
    """Name the server that is recognised by this address alone, if any is."""
    parts = urlsplit(url)
    place = f"{parts.hostname}:{parts.port or ''}"
    known = (row.name for row in _ROWS if re.fullmatch(row.recognised_by or "", place))
    return next((name for name in known if behind(provider, name)), None)
