"""The reply contract (Chen and Wang, appendix A), and the repairs that it allows (appendix C).

A check sees the reply and the task's identifiers, and so is blind to outcomes.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from rapidfuzz.distance import Levenshtein

from effortlab_harness.inputs.repair import InvalidReply, parse_json
from effortlab_harness.job import VALID, Repair, Verdict

BOUNDS = {"score": (-1, 1), "confidence": (0, 1), "materiality": (0, 1), "uncertainty": (0, 1)}
FIELDS = ("asset", *BOUNDS, "abstain")

Item = dict[str, Any]


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _item_schema(asset: dict[str, Any], numbers: dict[str, Any]) -> dict[str, Any]:
    return closed_object({"asset": asset, **numbers, "abstain": {"type": "boolean"}})


_RANGES = {
    field: {"type": "number", "minimum": low, "maximum": high}
    for field, (low, high) in BOUNDS.items()
}
_TENTHS = {
    field: {"enum": [tenth / 10 for tenth in range(10 * low, 10 * high + 1)]}
    for field, (low, high) in BOUNDS.items()
}

STANDARD_SCHEMA = closed_object(
    {"items": {"type": "array", "items": _item_schema({"type": "string"}, _RANGES)}}
)


def pinned_schema(assets: Sequence[str]) -> dict[str, Any]:
    """A schema that only a valid reply fits.

    Small models cannot copy identifiers, and llama.cpp does not enforce bounds on numbers.
    """
    items = [_item_schema({"const": asset}, _TENTHS) for asset in assets]
    count = len(assets)
    return closed_object(
        {"items": {"type": "array", "prefixItems": items, "minItems": count, "maxItems": count}}
    )


@dataclass(frozen=True, slots=True)
class Contract:
    """The check of one task: each of `assets` exactly once, with every field in range."""

    assets: Sequence[str]
    omitted_share: float

    def __call__(self, reply: str) -> Verdict:
        try:
            value, unwrapped = parse_json(reply)
            items, reshaped = _items(value)
            repairs = (
                *unwrapped,
                *reshaped,
                *self._match_identifiers(items),
                *self._omitted(items),
            )
        except InvalidReply as error:
            return Verdict("invalid", reason=str(error))
        if not repairs:
            return VALID
        return Verdict("repaired", text=orjson.dumps({"items": items}).decode(), repairs=repairs)

    def _match_identifiers(self, items: list[Item]) -> list[Repair]:
        expected, repairs = set(self.assets), []
        for item in items:
            given = item["asset"]
            if given in expected:
                continue
            near = [a for a in self.assets if Levenshtein.distance(given, a, score_cutoff=1) == 1]
            if not near:
                raise InvalidReply(f"{_shown(given)} is not an asset of this task")
            if len(near) > 1:
                raise InvalidReply(f"ambiguous: {_shown(given)} could be {' or '.join(near)}")
            item["asset"] = near[0]
            repairs.append(Repair("identifier", f"{given} read as {near[0]}"))
        for asset, count in Counter(item["asset"] for item in items).items():
            if count > 1:
                raise InvalidReply(f"ambiguous: {asset} is scored {count} times")
        return repairs

    def _omitted(self, items: list[Item]) -> list[Repair]:
        """Judge a reply that leaves out some assets.

        An omitted asset is not written into the answer: the `scores` view imputes it.
        """
        answered = {item["asset"] for item in items}
        omitted = [asset for asset in self.assets if asset not in answered]
        # Rounded first, since 0.29 * 100 falls just short of 29.
        allowed = math.floor(round(self.omitted_share * len(self.assets), 9))
        if len(omitted) > allowed:
            raise InvalidReply(
                f"{len(omitted)} of {len(self.assets)} assets are omitted, "
                f"and at most {allowed} may be"
            )
        return [Repair("omitted", f"{asset} imputed as neutral") for asset in omitted]


def with_items(value: Any) -> tuple[dict[str, Any], list[Repair]]:
    """Parse the reply as an object with a list of `items`."""
    if isinstance(value, list):
        return {"items": value}, [Repair("bare_list", 'taken as "items"')]
    if not isinstance(value, dict) or not isinstance(value.get("items"), list):
        raise InvalidReply('there is no list called "items"')
    return value, []


def _items(value: Any) -> tuple[list[Item], list[Repair]]:
    """The reply's items with the contract's fields alone, each checked."""
    value, repairs = with_items(value)
    items = value.pop("items")
    for key, beside in value.items():
        if isinstance(beside, list | dict) and beside:
            raise InvalidReply(f'ambiguous: {_shown(key)} beside "items" could be another answer')
    extra = set(value)
    for number, item in enumerate(items, start=1):
        _check_fields(item, number)
        if len(item) > len(FIELDS):
            for key in item.keys() - FIELDS:
                extra.add(key)
                del item[key]
    if extra:
        repairs.append(Repair("extra_fields", f"{_shown(sorted(extra))} ignored"))
    return items, repairs


def _check_fields(item: Any, number: int) -> None:
    if not isinstance(item, dict):
        raise InvalidReply(f"item {number} is {_shown(item)}, not an object")
    for field in FIELDS:
        if field not in item:
            raise InvalidReply(f"item {number} has no {field}")
    if not isinstance(item["asset"], str):
        raise InvalidReply(f"item {number}: asset is {_shown(item['asset'])}, not an identifier")
    for field, (low, high) in BOUNDS.items():
        # Not isinstance, which would take true for 1.
        if type(item[field]) not in (int, float) or not low <= item[field] <= high:
            raise InvalidReply(
                f"item {number}: {field} is {_shown(item[field])}, "
                f"not a number from {low} to {high}"
            )
    if not isinstance(item["abstain"], bool):
        raise InvalidReply(
            f"item {number}: abstain is {_shown(item['abstain'])}, not true or false"
        )


def _shown(value: Any) -> str:
    text = orjson.dumps(value).decode()
    return text if len(text) <= 60 else f"{text[:60]}..."
