"""Translate each effort into its request fields, and refuse one that the model lacks."""

import re
from collections.abc import Mapping
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.providers.catalog import ModelInfo, look_up
from effortlab_harness.providers.dialects.base import Dialect

DEFAULT = "default"
"""The effort that sends no control."""


def controls_of(dialect: Dialect) -> dict[str, Mapping[str, Any]]:
    """Each effort's request fields, the baseline first."""
    model, known = dialect.model, _known(dialect)
    controls: dict[str, Mapping[str, Any]] = {}
    for effort in model.efforts or (DEFAULT,):
        control: Mapping[str, Any]
        if effort in model.effort_fields:
            control = model.effort_fields[effort]
        elif effort in model.thinking_budgets:
            control = _budget(dialect, known, effort)
        elif effort == DEFAULT:
            control = {}
        else:
            _check_level(dialect, known, effort)
            control = dialect.level(effort)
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


def _known(dialect: Dialect) -> ModelInfo | None:
    if not dialect.host.vendors:
        return dialect.info
    vendor, _, name = dialect.model.model.partition("/")
    part = dialect.host.vendors.get(vendor)
    # A router may write claude-opus-4.6 for claude-opus-4-6.
    return look_up(part, name) or look_up(part, name.replace(".", "-"))


def _check_level(dialect: Dialect, known: ModelInfo | None, effort: str) -> None:
    host, name = dialect.host, dialect.model.model
    own = (levels for family, levels in host.family_levels.items() if re.search(family, name, re.I))
    levels = next(own, known.levels if known else host.levels)
    if effort in levels:
        return
    fault = host.refused_levels.get(effort, "which {model} lacks").format(model=name)
    remedies = ["use " + ", ".join(f'"{level}"' for level in levels)] if levels else []
    if known.budget if known else (host.budget_field and len(levels) < 2):
        remedies.append(f"give it a budget, as in thinking_budgets = {{ {effort} = 2048 }}")
    remedies = remedies or ["leave efforts out"]
    raise InputError(
        f'efforts has "{effort}", {fault}. Either {", or ".join(remedies)}, or spell out its '
        "request fields in effort_fields."
    )


def _budget(dialect: Dialect, known: ModelInfo | None, effort: str) -> Mapping[str, Any]:
    model, host = dialect.model, dialect.host
    tokens, key = model.thinking_budgets[effort], f"thinking_budgets.{effort}"
    control = dialect.budget(tokens)
    if control is None or (known and not known.budget):
        raise InputError(f"{key}: {host.no_budget.format(model=model.model)}")
    if tokens >= model.max_output_tokens:
        raise InputError(
            f"{key} leaves no room for an answer within max_output_tokens "
            f"({model.max_output_tokens:,}). Lower the one or raise the other."
        )
    if tokens == 0:
        if known and "none" not in known.levels:
            raise InputError(f"{key} is 0, but {model.model} cannot stop thinking. Raise it.")
        if known or host.least_budget:
            return dialect.level("none")
    least, most = (known and known.budget) or (host.least_budget, tokens)
    if not least <= tokens <= most:
        bound = f"at least {least:,}" if tokens < least else f"at most {most:,}"
        raise InputError(f"{key} must be {bound} for {model.model}.")
    return control
