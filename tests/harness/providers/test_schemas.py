"""The witness is a JSON Schema validator: a translation must admit what the original asks for."""

import copy
import json

import jsonschema_rs
import pytest

from effortlab_harness.providers.schemas import ANTHROPIC, GEMINI, OPENAI_STRICT, translate
from tests.harness.providers.arms import SCHEMA, arm, body


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


RICH = record(
    minimum={"type": "integer", "minimum": 0, "exclusiveMaximum": 10},
    name={"type": "string", "minLength": 2, "description": "Who."},
    kind={"const": "stock"},
    held={"const": True},
    either={"oneOf": [{"type": "null"}, {"enum": [1, 2.5]}]},
    items={"type": "array", "items": {"$ref": "#/definitions/item"}, "minItems": 2},
) | {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "definitions": {"item": record(day={"type": "string", "format": "date"})},
}
GOOD = {
    "minimum": 9,
    "name": "Li",
    "kind": "stock",
    "held": True,
    "either": 2.5,
    "items": [{"day": "2024-01-10"}] * 2,
}
TREE = record(root={"$ref": "#/$defs/node"}) | {
    "$defs": {"node": record(children={"type": "array", "items": {"$ref": "#/$defs/node"}})}
}


@pytest.mark.parametrize("subset", [OPENAI_STRICT, ANTHROPIC, GEMINI])
def test_a_translation_keeps_the_shape_the_order_and_the_original(subset):
    before = copy.deepcopy(RICH)
    translated = translate(RICH, subset)
    assert before == RICH
    assert list(translated["properties"]) == list(RICH["properties"])
    assert jsonschema_rs.is_valid(RICH, GOOD) and jsonschema_rs.is_valid(translated, GOOD)
    for fault in ({"kind": "bond"}, {"either": 3}, {"items": [{}, {}]}, {"name": 1}):
        assert not jsonschema_rs.is_valid(translated, GOOD | fault)
    assert translated["properties"]["name"]["description"] == 'Who.\nAlso: {"minLength":2}'


def test_anthropic_gets_bounds_in_words():
    score = translate(SCHEMA, ANTHROPIC)["properties"]["score"]
    assert score == {"type": "number", "description": 'Also: {"minimum":-1,"maximum":1}'}


@pytest.mark.parametrize(
    "schema",
    [
        SCHEMA | {"required": []},
        record(counts={"type": "object"}),
        record(counts={"type": "object", "additionalProperties": {"type": "integer"}}),
        record(pair={"type": "array", "prefixItems": [{"type": "string"}]}),
        record(anything={}),
        SCHEMA | {"if": {"required": ["score"]}, "then": {}},
    ],
)
def test_what_strict_mode_would_change_goes_to_openai_unchanged_and_not_strict(schema):
    sent = body(arm("openai"), schema=schema)["text"]["format"]
    assert (sent["schema"], sent["strict"]) == (schema, False)


def test_an_optional_property_stays_optional():
    for subset in (ANTHROPIC, GEMINI):
        assert jsonschema_rs.is_valid(translate(SCHEMA | {"required": []}, subset), {})


def test_recursion_is_kept_where_it_is_allowed():
    tree = {"root": {"children": [{"children": []}]}}
    assert jsonschema_rs.is_valid(translate(TREE, OPENAI_STRICT), tree)
    assert translate(TREE, ANTHROPIC) is None


@pytest.mark.parametrize(
    ("provider", "schema", "system"),
    [
        ("deepseek", SCHEMA, lambda sent: sent["messages"][0]["content"]),
        ("anthropic", TREE, lambda sent: sent["system"]),
        ("openai", {"type": "array"}, lambda sent: sent["instructions"]),
        ("gemini", {"not": {}}, lambda sent: sent["systemInstruction"]["parts"][0]["text"]),
    ],
)
def test_a_schema_that_has_no_field_follows_the_system_message(provider, schema, system):
    sent = body(arm(provider), schema=schema)
    own, _, added = system(sent).partition("\n\n")
    assert own == "Be brief." and "JSON" in added
    assert json.loads(added.partition("\n")[2]) == schema
    assert "json_schema" not in str(sent) and "responseJsonSchema" not in str(sent)


def test_deepseek_gets_json_mode_only_for_an_object():
    assert body(arm("deepseek"), schema=SCHEMA)["response_format"] == {"type": "json_object"}
    assert "response_format" not in body(arm("deepseek"), schema={"type": "array"})
