"""A line of an OpenAI Batch request file, for Chat Completions or for Responses."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.schema import ReplySchema, nests_deeper
from effortlab_harness.studies.prompts.messages import Message, read_messages, user_message

MAX_REQUEST_DEPTH = 128

# How a reply is delivered and whether the provider keeps it are for the run to say.
_DELIVERY = ("stream", "stream_options", "background", "store")
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True, slots=True)
class BatchLine:
    model: Any
    effort: Any
    messages: list[Message]
    schema: ReplySchema | None
    fields: dict[str, Any]
    """The rest of the body, as Chat Completions spells it."""


def is_batch_line(row: dict[str, Any]) -> bool:
    return "custom_id" in row and "body" in row


def read_batch_line(row: dict[str, Any]) -> BatchLine:
    if not isinstance(row["body"], dict):
        raise InputError('"body" must be a JSON object.')
    if nests_deeper(row["body"], MAX_REQUEST_DEPTH):
        raise InputError(f"a request may nest at most {MAX_REQUEST_DEPTH} levels deep.")
    body = {name: value for name, value in row["body"].items() if value is not None}
    url = str(row.get("url", "/v1/responses" if "input" in body else "/v1/chat/completions"))
    if url.endswith("/responses"):
        _respell_as_chat(body)
    elif not url.endswith("/chat/completions"):
        raise InputError(
            f"the url is {url[:80]!r}. Only /v1/chat/completions and /v1/responses can be run."
        )
    if body.pop("n", 1) != 1:
        raise InputError('"n" asks for several answers. Remove it and set prompts.generations.')
    if "functions" in body or any(_is_function(tool) for tool in _member(body, "tools", list)):
        raise InputError("a function call is not an answer that can be stored. Use a JSON schema.")
    for name in _DELIVERY:
        body.pop(name, None)
    for name in _OUTPUT_LIMITS:
        if name in body:
            body["max_tokens"] = limit = body.pop(name)
            if type(limit) is not int or limit < 1:
                raise InputError(f'"{name}" must be a whole number above zero.')
    return BatchLine(
        model=body.pop("model", None),
        effort=body.pop("reasoning_effort", None),
        messages=read_messages(body.pop("messages", None)),
        schema=_take_schema(body),
        fields=body,
    )


def _respell_as_chat(body: dict[str, Any]) -> None:
    asked = body.pop("input", None)
    messages = asked if isinstance(asked, list) else [user_message(asked)]
    if "instructions" in body:
        messages = [{"role": "system", "content": body.pop("instructions")}, *messages]
    body["messages"] = messages
    body["reasoning_effort"] = _member(body, "reasoning", dict).get("effort")
    text = _member(body, "text", dict)
    if "verbosity" in text:
        body["verbosity"] = text["verbosity"]
    if form := _member(text, "format", dict):
        has_schema = form.get("type") == "json_schema"
        body["response_format"] = (
            {"type": "json_schema", "json_schema": form} if has_schema else form
        )
    body.pop("reasoning", None)
    body.pop("text", None)


def _take_schema(body: dict[str, Any]) -> ReplySchema | None:
    form = _member(body, "response_format", dict)
    if form.get("type") == "json_object":
        return None
    body.pop("response_format", None)
    if form.get("type", "text") == "text":
        return None
    return _compiled(orjson.dumps(_member(form, "json_schema", dict).get("schema")))


@lru_cache(maxsize=64)
def _compiled(schema: bytes) -> ReplySchema:
    """Most files repeat one schema on each line."""
    return ReplySchema(orjson.loads(schema), "its response format")


def _member(parent: dict[str, Any], name: str, kind: type) -> Any:
    member = parent.get(name) or kind()
    if not isinstance(member, kind):
        raise InputError(f'"{name}" must be a JSON {"array" if kind is list else "object"}.')
    return member


def _is_function(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.get("type") in ("function", "custom")
