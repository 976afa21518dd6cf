import json
import random

import jsonschema_rs
import pytest

from effortlab_harness.job import Prompt
from effortlab_harness.simulator.instances import instance_of
from effortlab_harness.simulator.server import Simulator
from tests.harness.providers.arms import MESSAGES, arm
from tests.harness.simulator.client import ROUTES, call

TREE = {
    "type": "object",
    "properties": {"children": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["children"],
}
SCHEMAS = [
    {},
    TREE,
    {"properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}, "required": ["next"]},
    {"type": "integer", "exclusiveMinimum": 3, "exclusiveMaximum": 5},
    {"type": "number", "minimum": 0.001, "maximum": 0.002},
    {"type": "number", "multipleOf": 0.25, "maximum": -7},
    {"type": "string", "pattern": r"^A\d{10}$"},
    {"type": "string", "minLength": 40, "maxLength": 41},
    {"type": "string", "format": "date-time"},
    {"type": ["string", "null"], "enum": ["a", None]},
    {"type": "array", "items": {"enum": [1, 2, 3, 4]}, "minItems": 4, "uniqueItems": True},
    {"type": "array", "items": {"type": "string"}, "minItems": 9, "uniqueItems": True},
    {"prefixItems": [{"const": 1}, {"type": "boolean"}], "items": False, "minItems": 2},
    {"type": "array", "items": {"type": "integer"}, "contains": {"const": 7}},
    {"type": "object", "minProperties": 2, "additionalProperties": {"type": "integer"}},
    {"oneOf": [{"type": "integer", "multipleOf": 2}, {"type": "integer", "multipleOf": 3}]},
    {"type": "integer", "minimum": 0, "maximum": 3, "not": {"enum": [0, 1]}},
    {
        "$defs": {"a/b": {"properties": {"x": {"type": "integer", "minimum": 5}}}},
        "allOf": [{"$ref": "#/$defs/a~1b"}, {"properties": {"x": {"maximum": 5}}}],
        "required": ["x"],
    },
    {
        "properties": {"kind": {"enum": ["a", "b"]}},
        "required": ["kind"],
        "if": {"properties": {"kind": {"const": "a"}}},
        "then": {"required": ["extra"]},
    },
]


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: " ".join(schema))
def test_the_value_fits_its_schema(schema):
    validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
    for seed in range(20):
        validator.validate(instance_of(schema, "word", random.Random(seed)))


@pytest.mark.parametrize(
    "description", ['Stars.\nAlso: {"minimum":400,"maximum":401}', "{minimum: 400, maximum: 401}"]
)
def test_bounds_stated_in_a_description_are_kept(description):
    schema = {"type": "integer", "description": description}
    assert {instance_of(schema, "word", random.Random(seed)) for seed in range(20)} == {400, 401}


@pytest.mark.parametrize("provider", ["openai", "deepseek"])
def test_a_schema_that_travels_in_words_gets_a_value_that_fits_it(provider):
    schema = {"maxItems": 2, "type": "array", "items": {"type": "integer"}}
    with Simulator() as simulator:
        asking = arm(provider)
        sent = asking.outgoing(Prompt(MESSAGES, schema))
        reply = call(simulator.base_url(provider), ROUTES[provider], sent)
    text = asking.interpret(200, {}, reply.json()).text
    assert jsonschema_rs.is_valid(schema, json.loads(text))
