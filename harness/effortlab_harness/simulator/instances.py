"""Generate a random value that fits a JSON Schema."""

import contextlib
import math
import random
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jsonschema_rs
import orjson
from rstr.xeger import Xeger

from effortlab_harness.simulator.dialects.schema_rules import follow
from effortlab_harness.simulator.question import Json

_DRAWS = 60
_PLAIN_DEPTH = 6
"""Below this depth only what is required is written, so that a recursive schema ends."""
_FORMATS = {
    "date": "2024-01-10",
    "date-time": "2024-01-10T09:00:00Z",
    "time": "09:00:00Z",
    "duration": "P5D",
    "email": "simulated@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/simulated",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_IMPLIED_TYPES = {
    "object": ("properties", "required", "minProperties"),
    "array": ("items", "prefixItems", "minItems", "contains"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_BOUND = re.compile(
    r"\b(minimum|maximum|exclusiveM(?:in|ax)imum|multipleOf|m(?:in|ax)(?:Items|Length))"
    r"\"?\s*[:=]?\s*(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
)


@lru_cache(maxsize=1024)
def _described(description: str) -> Json:
    """Read back the keywords that were moved into a description, as a model would."""
    _, brace, rest = description.rpartition("\n")[2].partition("{")
    try:
        return dict(orjson.loads(brace + rest))
    except ValueError:
        return {keyword: float(bound) for keyword, bound in _BOUND.findall(description)}


@lru_cache(maxsize=64)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(orjson.loads(schema), offline=True)


def instance_of(schema: Mapping[str, Any], word: str, rng: random.Random) -> Any:
    """A random value of `schema` whose free strings hold `word`.

    Keywords that only forbid (`not`, `oneOf`, `if`) are met by drawing again.
    """
    validator = _validator(orjson.dumps(schema))
    value = None
    for draw in range(_DRAWS):
        with contextlib.suppress(RecursionError):
            value = _Writer(schema, word, rng, varied=draw > 0).write(schema, 0)
        if validator.is_valid(value):
            break
    return value


class _Writer:
    def __init__(self, root: Mapping[str, Any], word: str, rng: random.Random, *, varied: bool):
        self.root, self.word, self.rng, self.varied = root, word, rng, varied

    def write(self, schema: Any, depth: int) -> Any:
        schema = self._flatten(schema)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self.rng.choice(schema["enum"])
        implied = (
            kind for kind, keys in _IMPLIED_TYPES.items() if not schema.keys().isdisjoint(keys)
        )
        kind = schema.get("type") or next(implied, "string")
        if isinstance(kind, list):
            kind = "null" if depth > _PLAIN_DEPTH and "null" in kind else self.rng.choice(kind)
        match kind:
            case "object":
                return self._object(schema, depth)
            case "array":
                return self._array(schema, depth)
            case "number" | "integer":
                return self._number(schema, whole=kind == "integer")
            case "boolean":
                return self.rng.random() < 0.5
            case "null":
                return None
        return self._string(schema)

    def _flatten(self, schema: Any) -> Json:
        """One schema with references followed, `allOf` merged and a branch of each union chosen."""
        if not isinstance(schema, dict):
            return {}
        merged = _described(schema.get("description", "")) | schema
        parts = list(merged.get("allOf", ()))
        parts += [self.rng.choice(merged[union]) for union in ("anyOf", "oneOf") if union in merged]
        if "$ref" in merged:
            parts.append(follow(self.root, merged["$ref"]))
        if "if" in merged:
            holds = self.rng.random() < 0.5
            parts += [merged["if"], merged.get("then")] if holds else [merged.get("else")]
        for part in map(self._flatten, parts):
            properties = dict(merged.get("properties", {}))
            for name, child in part.get("properties", {}).items():
                properties[name] = {"allOf": [properties.get(name, {}), child]}
            required = [*merged.get("required", ()), *part.get("required", ())]
            merged |= part
            if properties or required:
                merged |= {"properties": properties, "required": required}
        return merged

    def _object(self, schema: Json, depth: int) -> Json:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        share = 0 if depth > _PLAIN_DEPTH else 0.5 if self.varied else 1
        names = [name for name in properties if name in required or self.rng.random() < share]
        names += [name for name in required if name not in properties]
        missing = schema.get("minProperties", 0) - len(names)
        names += [f"{self.word}_{number}" for number in range(missing)]
        other = schema.get("additionalProperties")
        return {name: self.write(properties.get(name, other), depth + 1) for name in names}

    def _array(self, schema: Json, depth: int) -> list[Any]:
        head, rest = schema.get("prefixItems", []), schema.get("items", {})
        if isinstance(rest, list):
            head, rest = rest, False
        if "contains" in schema:
            head = [*head, {"allOf": [rest, schema["contains"]]}]
        usual = len(head) or (0 if depth > _PLAIN_DEPTH else self.rng.randint(1, 3))
        count = int(min(max(usual, schema.get("minItems", 0)), schema.get("maxItems", math.inf)))
        values = [self.write(item, depth + 1) for item in head[:count]]
        for _ in range(count * _DRAWS):
            if len(values) == count:
                break
            value = self.write(rest, depth + 1)
            if schema.get("uniqueItems") and value in values:
                self.varied = True
            else:
                values.append(value)
        return values

    def _number(self, schema: Json, *, whole: bool) -> float:
        low = schema.get("minimum", schema.get("exclusiveMinimum"))
        high = schema.get("maximum", schema.get("exclusiveMaximum"))
        if low is None:
            low = 0 if high is None or high > 0 else high - 100
        if high is None:
            high = low + max(100, 10 * schema.get("multipleOf", 1))
        if step := schema.get("multipleOf", 1 if whole else None):
            first = math.ceil(low / step)
            last = math.floor(high / step)
            first += first * step == schema.get("exclusiveMinimum")
            last -= last * step == schema.get("exclusiveMaximum")
            value = round(self.rng.randint(first, max(first, last)) * step, 10)
            return int(value) if whole else float(value)
        drawn: float = self.rng.uniform(low, high)
        return round(drawn, 2) if low < round(drawn, 2) < high else drawn

    def _string(self, schema: Json) -> str:
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        if "pattern" in schema:
            with contextlib.suppress(re.error):
                return Xeger(self.rng).xeger(schema["pattern"])
        text = f"{self.rng.getrandbits(16):x} {self.word}" if self.varied else self.word
        padded = text.ljust(int(schema.get("minLength", 0)), ".")
        return padded[: int(schema.get("maxLength", len(padded)))]
