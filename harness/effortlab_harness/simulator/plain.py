"""Answer prompts that no other responder knows. Each reply shows which prompt it answers."""

import contextlib
import hashlib
import json
import random
import re

import orjson

from effortlab_harness.simulator.instances import instance_of
from effortlab_harness.simulator.question import Json, Question, ToolUse

_ANNOUNCED = re.compile(r"JSON Schema:\n(\{.*\})$")
_SCHEMA_START = re.compile(r'\{\s*"(?:type|properties|title|description|\$\w+|anyOf|required)"\s*:')
_SCHEMA_MARKS = frozenset({"properties", "items", "$schema", "$defs", "anyOf", "oneOf", "enum"})


def fingerprint(user_text: str) -> str:
    """Sixteen hex digits that stand for a prompt, in plain replies and in the ledger."""
    return hashlib.sha256(user_text.encode()).hexdigest()[:16]


def plain_reply(user_text: str, model: str, effort: str) -> str:
    return f"Simulated reply to prompt {fingerprint(user_text)} by {model} at effort {effort}."


def call_tool(question: Question, rng: random.Random) -> list[ToolUse]:
    """Call a tool that the prompt names, or any, unless the model has just been given results."""
    offer = question.offer
    if not offer or offer.choice == "none" or (offer.results and offer.choice == "auto"):
        return []
    names = [name for name in offer.tools if name.lower() in question.user.lower()]
    name = rng.choice(names or list(offer.tools))
    return [ToolUse(name, instance_of(offer.tools[name], fingerprint(question.user), rng))]


def reply(question: Question, rng: random.Random) -> str:
    """Write a value that fits the question's schema, or else one line of text."""
    schema = question.schema
    if schema is None:
        schema = _schema_in(question.system)
    if schema is None and question.wants_json:
        schema = _schema_in(question.user)
    if schema is not None:
        return orjson.dumps(instance_of(schema, fingerprint(question.user), rng)).decode()
    text = plain_reply(question.user, question.model, question.effort)
    return orjson.dumps({"reply": text}).decode() if question.wants_json else text


def _schema_in(text: str) -> Json | None:
    """Find a schema in the prompt, where it travels if the provider has no field for it."""
    if announced := _ANNOUNCED.search(text):
        with contextlib.suppress(ValueError):
            return dict(orjson.loads(announced[1]))
    for start in _SCHEMA_START.finditer(text):
        try:
            found: Json = json.JSONDecoder().raw_decode(text, start.start())[0]
        except ValueError:
            continue
        if not _SCHEMA_MARKS.isdisjoint(found):
            return found
    return None
