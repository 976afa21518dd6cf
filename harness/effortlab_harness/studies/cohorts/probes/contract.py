"""What a usable reply to a probe looks like. A check sees no return and no company's name."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import orjson

from effortlab_harness.inputs.repair import InvalidReply, parse_json
from effortlab_harness.job import VALID, Repair, Verdict
from effortlab_harness.studies.cohorts.contract import closed_object, with_items

FIELDS = {
    "recall": {"return_percent": "number"},
    "unmask": {"company": "string", "ticker": "string"},
}
# Compared with `type`, since `isinstance` would take true for 1.
_TYPES: dict[str, tuple[type, ...]] = {"number": (int, float), "string": (str,)}


def reply_schema(probe: str, pinned: int | None = None) -> dict[str, Any]:
    """Make a probe's reply schema. With `pinned`, it admits that many items, ids in order."""
    fields = {name: {"type": kind} for name, kind in FIELDS[probe].items()}
    if pinned is None:
        items: dict[str, Any] = {"items": closed_object({"id": {"type": "integer"}, **fields})}
    else:
        each = [closed_object({"id": {"const": n}, **fields}) for n in range(1, pinned + 1)]
        items = {"prefixItems": each, "minItems": pinned, "maxItems": pinned}
    return closed_object({"items": {"type": "array", **items}})


@dataclass(frozen=True, slots=True)
class Contract:
    """Checks a probe's reply: ids from 1 to `count`, none twice. A model may skip some."""

    probe: str
    count: int

    def __call__(self, reply: str) -> Verdict:
        try:
            value, unwrapped = parse_json(reply)
            value, reshaped = with_items(value)
            repairs, items = [*unwrapped, *reshaped], self._items(value)
        except InvalidReply as error:
            return Verdict("invalid", reason=str(error))
        if omitted := self.count - len(items):
            repairs.append(Repair("omitted", f"{omitted} of {self.count} left unanswered"))
        if not repairs:
            return VALID
        text = orjson.dumps({"items": items}).decode()
        return Verdict("repaired", text=text, repairs=tuple(repairs))

    def _items(self, value: Any) -> list[dict[str, Any]]:
        fields, answered = FIELDS[self.probe], []
        ids = {str(number) for number in range(1, self.count + 1)}
        for number, item in enumerate(value["items"], start=1):
            if not isinstance(item, dict) or str(item.get("id")) not in ids:
                raise InvalidReply(f"item {number} has no id from 1 to {self.count}")
            given = {name: item[name] for name in fields if item.get(name) is not None}
            for name, answer in given.items():
                if type(answer) not in _TYPES[fields[name]]:
                    raise InvalidReply(f"item {number}: {name} is not a {fields[name]}")
            if given:
                answered.append({"id": int(item["id"]), **given})
        for repeated, times in Counter(str(item["id"]) for item in value["items"]).items():
            if times > 1:
                raise InvalidReply(f"ambiguous: id {repeated} is answered {times} times")
        if not answered:
            raise InvalidReply(f"no item has {' or '.join(fields)}")
        return answered
