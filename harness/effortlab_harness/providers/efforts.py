"""The reasoning control: the request fields that make one arm differ from another."""

from collections.abc import Mapping, Sequence
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.manifest.model import Model, Server
from effortlab_harness.providers.catalog import ModelInfo, look_up

DEFAULT = "default"
"""The effort that sends no control."""

_ALL_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

# What a model that the catalog lacks may be asked for.
_LEVELS: dict[str, Sequence[str]] = {
    "gemini": ("minimal", "low", "medium", "high", "xhigh"),
    "anthropic": ("none", "low", "medium", "high", "xhigh", "max"),
    "deepseek": ("none", "low", "high", "max"),
    "ollama": ("none", "low", "medium", "high", "max"),
    "llama.cpp": ("none",),
}
_SILENTLY_MAPPED = {
    "deepseek": {"minimal": "low", "medium": "high", "xhigh": "high", "ultra": "max"},
    "ollama": {"minimal": "low", "xhigh": "max", "ultra": "max"},
}
_OPENROUTER_VENDORS = {"openai": "openai", "google": "gemini", "anthropic": "anthropic"}


def controls_of(model: Model, server: Server | None) -> dict[str, Mapping[str, Any]]:
    """Each effort's request fields, the baseline first."""
    known = _known(model, server)
    controls: dict[str, Mapping[str, Any]] = {}
    for effort in model.efforts or (DEFAULT,):
        if effort in model.effort_fields:
            control = model.effort_fields[effort]
        elif effort in model.thinking_budgets:
            control = _budget(model, server, known, effort)
        elif effort == DEFAULT:
            control = {}
        else:
            _check_level(model, server, known, effort)
            control = _level(model, server, known, effort)
        for other, others_control in controls.items():
            if control == others_control:
                raise InputError(
                    f'efforts has "{other}" and "{effort}", which would send the same request. '
                    "Give them different controls, or drop one."
                )
        controls[effort] = control
    if known and known.default in controls and {} in controls.values():
        unset = next(effort for effort, control in controls.items() if not control)
        if unset != known.default:
            raise InputError(
                f'efforts has "{unset}" and "{known.default}", which are the same for '
                f"{model.model}. Drop one."
            )
    return controls


def _known(model: Model, server: Server | None) -> ModelInfo | None:
    if server == "openrouter":
        vendor, _, name = model.model.partition("/")
        name = name.replace(".", "-") if vendor == "anthropic" else name
        return look_up(_OPENROUTER_VENDORS.get(vendor, ""), name)
    return look_up("openai" if server == "azure" else model.provider, model.model)


def _check_level(model: Model, server: Server | None, known: ModelInfo | None, effort: str) -> None:
    kind = server or model.provider
    levels = known.levels if known else _LEVELS.get(kind, _ALL_LEVELS)
    if kind == "ollama" and model.model.startswith("gpt-oss"):
        levels = ("low", "medium", "high")
    if effort in levels:
        return
    if actual := _SILENTLY_MAPPED.get(kind, {}).get(effort):
        fault = f'which {kind} silently treats as "{actual}"'
    elif kind == "llama.cpp":
        fault = "a level that llama.cpp may accept and ignore"
    elif model.provider == "gemini" and effort == "none":
        fault = f"which {model.model} cannot guarantee"
    else:
        fault = f"which {model.model} lacks"
    remedies = ["use " + ", ".join(f'"{level}"' for level in levels)] if levels else []
    if kind == "llama.cpp" or (known and known.budget):
        remedies.append(f"give it a budget, as in thinking_budgets = {{ {effort} = 2048 }}")
    remedies = remedies or ["leave efforts out"]
    raise InputError(
        f'efforts has "{effort}", {fault}. Either {", or ".join(remedies)}, or spell out its '
        "request fields in effort_fields."
    )


def _level(
    model: Model, server: Server | None, known: ModelInfo | None, level: str
) -> dict[str, Any]:
    off = level == "none"
    if model.provider == "openai" or server == "openrouter":
        return {"reasoning": {"effort": level}}
    if model.provider == "gemini":
        config = {"thinkingBudget": 0} if off else {"thinkingLevel": level.upper()}
        return {"generationConfig": {"thinkingConfig": config}}
    if model.provider == "anthropic":
        if off:
            return {"thinking": {"type": known.off if known else "disabled"}}
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
    if model.provider == "deepseek":
        if off:
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": level}
    if server == "llama.cpp":
        return {"chat_template_kwargs": {"enable_thinking": False}}
    return {"reasoning_effort": level}


def _budget(
    model: Model, server: Server | None, known: ModelInfo | None, effort: str
) -> dict[str, Any]:
    tokens = model.thinking_budgets[effort]
    key = f"thinking_budgets.{effort}"
    if (server or model.provider) == "compatible":
        raise InputError(
            f'{key}: servers name the budget differently. Set server to "vllm", "llama.cpp" or '
            '"openrouter", or spell out the fields in effort_fields.'
        )
    if (server or model.provider) in ("openai", "azure", "deepseek", "ollama") or (
        known and not known.budget
    ):
        raise InputError(f"{key}: {model.model} takes levels, not a token budget. Remove it.")
    if tokens >= model.max_output_tokens:
        raise InputError(
            f"{key} leaves no room for an answer within max_output_tokens "
            f"({model.max_output_tokens:,}). Lower the one or raise the other."
        )
    if tokens == 0:
        if known and "none" not in known.levels:
            raise InputError(f"{key} is 0, but {model.model} cannot stop thinking. Raise it.")
        if known or model.provider == "anthropic" or server == "openrouter":
            return _level(model, server, known, "none")
    least, most = (known and known.budget) or (1024 if model.provider == "anthropic" else 0, tokens)
    if not least <= tokens <= most:
        bound = f"at least {least:,}" if tokens < least else f"at most {most:,}"
        raise InputError(f"{key} must be {bound} for {model.model}.")
    if model.provider == "gemini":
        return {"generationConfig": {"thinkingConfig": {"thinkingBudget": tokens}}}
    if model.provider == "anthropic":
        return {"thinking": {"type": "enabled", "budget_tokens": tokens}}
    if server == "openrouter":
        return {"reasoning": {"max_tokens": tokens}}
    name = "thinking_token_budget" if server == "vllm" else "thinking_budget_tokens"
    return {"chat_template_kwargs": {"enable_thinking": tokens > 0}, name: tokens}
