"""Users' JSON schemas, and the check of a reply against one."""

import hashlib
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.repair import InvalidReply, Recovered, load_json, recover_json
from effortlab_harness.source import read_text

MAX_SCHEMA_BYTES = 1_000_000
MAX_SCHEMA_DEPTH = 64
MAX_SCHEMA_VALUES = 200_000
_MAX_REASON_CHARACTERS = 300


class ReplySchema:
    """Checks replies against a user's JSON Schema. Messages call the schema by `where`."""

    def __init__(self, document: Any, where: str) -> None:
        if not isinstance(document, dict):
            raise InputError(f'{where}: a schema is a JSON object, such as {{"type": "object"}}.')
        if nests_deeper(document, MAX_SCHEMA_DEPTH):
            raise InputError(f"{where}: a schema may nest at most {MAX_SCHEMA_DEPTH} levels deep.")
        # Such a wrapper is itself a legal schema, which every reply would pass.
        if "json_schema" in document or isinstance(document.get("schema"), dict):
            raise InputError(
                f"{where}: this is a provider's wrapper around a schema. "
                'Keep only the object under its "schema" key.'
            )
        if _unfolds_too_far(document):
            raise InputError(
                f"{where}: with each $ref written out, a schema may have at most "
                f"{MAX_SCHEMA_VALUES:,} values."
            )
        encoded = orjson.dumps(document)
        if len(encoded) > MAX_SCHEMA_BYTES:
            raise InputError(f"{where}: a schema may hold at most {MAX_SCHEMA_BYTES:,} bytes.")
        self.document: dict[str, Any] = document
        self.sha256 = hashlib.sha256(encoded).hexdigest()
        try:
            self._validator = jsonschema_rs.validator_for(
                document, offline=True, validate_formats=True
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            advice = " A $ref is never fetched: copy it into $defs." if b"$ref" in encoded else ""
            raise InputError(f"{where}: not a usable schema: {_explain(error)}.{advice}") from None

    def read(self, text: str) -> Recovered:
        """Parse a reply, repairing it if need be. Raises `InvalidReply` unless it conforms."""
        recovered = recover_json(text)
        try:
            if not self._validator.is_valid(recovered.value):  # Quicker, as it keeps no path.
                self._validator.validate(recovered.value)
        except ValueError as error:
            raise InvalidReply(f"breaks the schema: {_explain(error)}") from None
        return recovered


def load_schema(path: Input) -> ReplySchema:
    text = read_text(path, MAX_SCHEMA_BYTES, "a schema", "bytes")
    try:
        return ReplySchema(load_json(text), str(path))
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}.") from None
    except InvalidReply as error:
        raise InputError(f"{path}: {error}.") from None


def nests_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(nests_deeper(child, levels - 1) for child in children)


def follow(reference: str, document: dict[str, Any]) -> Any:
    """Find what a `$ref` within the document points at, or None."""
    if not reference.startswith("#"):
        return None
    target: Any = document
    for step in reference.split("/")[1:]:
        step = unquote(step).replace("~1", "/").replace("~0", "~")
        target = target.get(step) if isinstance(target, dict) else None
    return target


def _unfolds_too_far(document: dict[str, Any]) -> bool:
    """Whether its references unfold so far that each check could take hours."""
    values = 0
    waiting: list[tuple[Any, frozenset[str]]] = [(document, frozenset())]
    while waiting and values <= MAX_SCHEMA_VALUES:
        node, inside = waiting.pop()
        values += 1
        if isinstance(node, list):
            waiting += [(child, inside) for child in node]
        elif isinstance(node, dict):
            waiting += [(child, inside) for child in node.values()]
            reference = node.get("$ref")
            if isinstance(reference, str) and reference not in inside:
                waiting.append((follow(reference, document), inside | {reference}))
    return values > MAX_SCHEMA_VALUES


def _explain(error: Exception) -> str:
    if not isinstance(error, jsonschema_rs.ValidationError):
        return str(error)[:_MAX_REASON_CHARACTERS]
    message = error.message
    # The message opens with the value, which may be long, and ends with the rule.
    if len(message) > _MAX_REASON_CHARACTERS:
        half = _MAX_REASON_CHARACTERS // 2
        message = f"{message[:half]} ... {message[-half:]}"
    place = "/".join(map(str, error.instance_path))[:_MAX_REASON_CHARACTERS]
    return f"at {place}, {message}" if place else message
