"""Refuse request fields that would undo an effort or the bound on a request's cost."""

from collections.abc import Mapping
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.providers.dialects.base import Dialect
from effortlab_harness.providers.documents import overlaps, table

LIMIT_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_RESERVED = {
    name: advice
    for names, advice in {
        ("model",): "the manifest's `model` sets it",
        ("messages", "input", "instructions", "system", "contents", "systemInstruction"): (
            "the prompt sets it"
        ),
        (*LIMIT_NAMES, "maxOutputTokens", "n_predict"): "set max_output_tokens instead",
        ("n", "best_of", "candidateCount"): "ask for several samples with generations",
        ("stream",): "the model's `stream` sets it, and replies are kept whole",
        ("background",): "replies are read whole",
        ("generation_config",): "spell it generationConfig",
        ("extra_body",): "that is a device of the SDKs; give its members directly",
        ("api_key", "authorization"): "keys belong in the variable that api_key_env names",
    }.items()
    for name in names
}
_HARMLESS = {"n": 1, "candidateCount": 1, "stream": False, "background": False}

# Any of these beside an effort's own control could override it.
_REASONING: dict[str, Any] = {
    "reasoning_effort": None,
    "reasoning": {"effort": None, "max_tokens": None, "enabled": None},
    "thinking": {"type": None, "budget_tokens": None},
    "output_config": {"effort": None},
    "generationConfig": {"thinkingConfig": {"thinkingLevel": None, "thinkingBudget": None}},
}


def check_fields(key: str, fields: Mapping[str, Any]) -> None:
    """Refuse fields that would change what is asked, how much comes back, or in what form."""
    for name, value in (*fields.items(), *table(fields.get("generationConfig")).items()):
        if name in _RESERVED and not (name in _HARMLESS and value == _HARMLESS[name]):
            raise InputError(f'{key} has "{name}", which cannot be sent: {_RESERVED[name]}.')
    try:
        orjson.dumps(dict(fields))
    except TypeError as error:
        raise InputError(f"{key} cannot be written as JSON: {error}.") from None


def check_beside_efforts(
    key: str, fields: Mapping[str, Any], dialect: Dialect, controls: Mapping[str, Mapping[str, Any]]
) -> None:
    """Refuse fields that the arms would not take alike."""
    if any(controls.values()):
        for control in (_REASONING, *controls.values()):
            for name in overlaps(fields, control):
                raise InputError(
                    f'{key} has "{name}", which is a reasoning control. Leave that to efforts.'
                )
    varied = (name for name in ("temperature", "top_p") if fields.get(name, 1) != 1)
    sampling = next(varied, "top_k" if "top_k" in fields and "top_k" in dialect.unsent else None)
    reasons = set()
    if info := dialect.info:
        default = info.default if info.levels or info.budget else "none"
        reasons = {
            (effort if control else default) != "none" for effort, control in controls.items()
        }
    if sampling and (fault := dialect.sampling_fault(reasons)):
        raise InputError(f'{key} has "{sampling}", which {dialect.model.model} {fault}. Remove it.')
