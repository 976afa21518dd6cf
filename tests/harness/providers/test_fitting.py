"""Schemas as pydantic writes them, against the simulator's statement of each provider's rules."""

import datetime
import enum
import json
import random
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field, create_model

from effortlab_harness.job import Prompt
from effortlab_harness.simulator.dialects.schema_rules import check_anthropic, check_strict
from effortlab_harness.simulator.instances import instance_of
from tests.harness.providers.arms import MESSAGES, SCHEMA, arm


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, ge=0)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Optionals(BaseModel):
    note: str | None = None
    colour: Colour = Field(Colour.RED, description="Its colour.", examples=["red"])
    mood: Literal["glad", "sad", None] = None
    tags: list[str] = Field(default_factory=list)
    cat: Cat | None = None
    dog: Dog = Field(default_factory=Dog)


class Kinds(BaseModel):
    amount: Decimal = Field(max_digits=6, decimal_places=2)
    day: datetime.date
    id: uuid.UUID
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    span: tuple[int, int]
    seen: set[int]
    level: Literal[1, 2, "top"]


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


Wide = create_model("Wide", **{f"n{number}": (int, 0) for number in range(30)})
LOOKAHEAD = {"type": "string", "pattern": r"^(?!\.?$)\d*\.?\d*$"}


def sent(schema, provider, **settings):
    return json.loads(arm(provider, **settings).outgoing(Prompt(MESSAGES, schema)))


def enforced(schema, provider):
    body = sent(schema, provider)
    if provider == "gemini":
        return body["generationConfig"]["responseJsonSchema"]
    shape = body["text" if provider == "openai" else "output_config"]["format"]
    assert shape.get("strict", True)
    (check_strict if provider == "openai" else check_anthropic)(shape["schema"])
    return shape["schema"]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
@pytest.mark.parametrize("model", [Optionals, Kinds, Tree, Wide])
def test_an_ordinary_model_is_enforced_and_what_fits_it_is_valid(provider, model):
    schema = model.model_json_schema()
    if (provider, model) == ("anthropic", Tree):  # It has no recursion.
        assert json.loads(sent(schema, provider)["system"].rpartition("\n")[2]) == schema
        return
    form = enforced(schema, provider)
    assert form["type"] == "object" and schema == model.model_json_schema()
    assert not jsonschema_rs.is_valid(form, dict.fromkeys(model.model_fields, False))
    for seed in range(10):
        value = instance_of(form, "word", random.Random(seed))
        if "amount" in value:  # Only the description bounds a decimal's digits.
            value["amount"] = "1.50"
        assert jsonschema_rs.is_valid(form, value) and jsonschema_rs.is_valid(schema, value)


@pytest.mark.parametrize("provider", ["openai", "compatible"])
def test_a_pattern_that_looks_ahead_goes_in_words(provider):
    body = sent(SCHEMA | {"properties": {"score": LOOKAHEAD}}, provider)
    shape = body["text"]["format"] if "text" in body else body["response_format"]["json_schema"]
    score = shape["schema"]["properties"]["score"]
    assert shape["strict"] and "pattern" not in score and "(?!" in score["description"]


def test_no_value_is_forced_on_a_property_that_could_only_be_left_out():
    shape = sent(SCHEMA | {"required": []}, "openai")["text"]["format"]
    assert (shape["strict"], shape["schema"]["required"]) == (False, [])


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "deepseek", "compatible"])
def test_a_schema_that_fits_is_sent_as_the_key_has_it(provider):
    asking, prompt = arm(provider), Prompt(MESSAGES, SCHEMA)
    assert asking.outgoing(prompt) == asking.encode(prompt)


def test_the_key_keeps_the_form_in_which_answers_were_bought():
    keyed = json.loads(arm("openai").encode(Prompt(MESSAGES, Optionals.model_json_schema())))
    assert keyed["text"]["format"]["schema"] == Optionals.model_json_schema()
