"""A line of a Batch request file: OpenAI's, for either of its APIs, Anthropic's or Gemini's."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson
from pydantic.alias_generators import to_snake

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.attachments import Attachments
from effortlab_harness.inputs.schema import ReplySchema, nests_deeper
from effortlab_harness.studies.prompts.messages import Message, read_messages, user_message
from effortlab_harness.studies.prompts.tools import is_function, listed

MAX_REQUEST_DEPTH = 128

# How a reply is delivered and whether the provider keeps it are for the run to say.
_DELIVERY = ("stream", "stream_options", "background", "store")
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True, slots=True)
class BatchLine:
    """One request of a Batch file, in no provider's spelling."""

    model: Any
    effort: Any
    messages: list[Message]
    schema: ReplySchema | None
    tools: dict[str, Any]
    """Its function tools, with `tool_choice` and `parallel_tool_calls`."""
    fields: dict[str, Any]
    """The rest of the body, as Chat Completions spells it."""


def is_batch_line(row: dict[str, Any]) -> bool:
    request = row.get("request")
    return ("custom_id" in row and ("body" in row or isinstance(row.get("params"), dict))) or (
        isinstance(request, dict) and "contents" in request
    )


def settings_of_line(row: dict[str, Any]) -> dict[str, Any]:
    """Pick what a line asks for beside its messages, but for what leaves an answer standing."""
    body = next(row[name] for name in ("body", "params", "request") if name in row)
    others = ("messages", "input", "contents", *_DELIVERY, *_OUTPUT_LIMITS)
    return {name: value for name, value in body.items() if name not in others}


def read_batch_line(row: dict[str, Any], files: Attachments) -> BatchLine:
    holder = next(name for name in ("body", "params", "request") if name in row)
    if not isinstance(row[holder], dict):
        raise InputError(f'"{holder}" must be a JSON object.')
    if nests_deeper(row[holder], MAX_REQUEST_DEPTH):
        raise InputError(f"a request may nest at most {MAX_REQUEST_DEPTH} levels deep.")
    body = {name: value for name, value in row[holder].items() if value is not None}
    if holder != "body":
        if not all(map(is_function, listed(body.get("tools")))):
            raise InputError("only function tools can be run, not a provider's own. Remove those.")
        if not body.get("tools"):
            body.pop("tools", None)
        body = _from_anthropic(body) if holder == "params" else _from_gemini(body)
    url = str(row.get("url", "/v1/responses" if "input" in body else "/v1/chat/completions"))
    if url.endswith("/responses"):
        _respell_as_chat(body)
    elif not url.endswith("/chat/completions"):
        raise InputError(
            f"the url is {url[:80]!r}. Only /v1/chat/completions and /v1/responses can be run."
        )
    if body.pop("n", 1) != 1:
        raise InputError('"n" asks for several answers. Remove it and set prompts.generations.')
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
        messages=read_messages(body.pop("messages", None), files),
        schema=_take_schema(body),
        tools=_take_tools(body),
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


def _from_anthropic(body: dict[str, Any]) -> dict[str, Any]:
    output, thinking = _member(body, "output_config", dict), _member(body, "thinking", dict)
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    effort = output.get("effort") or thinking.get("budget_tokens") or thinking.get("type")
    respelled = ("system", "output_config", "thinking", "stop_sequences", "metadata")
    return _given(
        {name: value for name, value in body.items() if name not in respelled},
        messages=[*system, *_member(body, "messages", list)],
        stop=body.get("stop_sequences"),
        reasoning_effort=None if effort == "disabled" else effort,
        response_format=_format(_member(output, "format", dict).get("schema")),
    )


def _from_gemini(body: dict[str, Any]) -> dict[str, Any]:
    body = _snake(body)
    config = _snake(_member(body, "generation_config", dict))
    thinking = _snake(_member(config, "thinking_config", dict))
    turns = _member(body, "contents", list)
    if system := _member(body, "system_instruction", dict):
        turns = [{**system, "role": "system"}, *turns]
    if "response_schema" in config:
        raise InputError('"responseSchema" is not JSON Schema. Use "responseJsonSchema".')
    is_json = config.pop("response_mime_type", None) == "application/json"
    form = _format(config.pop("response_json_schema", None))
    respelled = (
        "contents",
        "system_instruction",
        "generation_config",
        "thinking_config",
        "tool_config",
    )
    calling = _snake(
        _member(_snake(_member(body, "tool_config", dict)), "function_calling_config", dict)
    )
    allowed, choice = _member(calling, "allowed_function_names", list), calling.get("mode")
    if len(allowed) > 1:
        raise InputError('"allowedFunctionNames" may name one tool. Offer only those, in "tools".')
    names = {"stop_sequences": "stop", "candidate_count": "n"}
    return _given(
        {names.get(k, k): value for k, value in (body | config).items() if k not in respelled},
        messages=[
            {"role": turn.get("role", "user"), "content": turn.get("parts")}
            if isinstance(turn, dict)
            else turn
            for turn in turns
        ],
        reasoning_effort=thinking.get("thinking_level") or thinking.get("thinking_budget") or None,
        tool_choice={"name": allowed[0]} if allowed else choice,
        response_format=form or ({"type": "json_object"} if is_json else None),
    )


def _snake(members: dict[str, Any]) -> dict[str, Any]:
    """Gemini takes each name in two spellings."""
    return {to_snake(name): value for name, value in members.items()}


def _given(body: dict[str, Any], **more: Any) -> dict[str, Any]:
    return body | {name: value for name, value in more.items() if value is not None}


def _format(schema: Any) -> dict[str, Any] | None:
    return schema and {"type": "json_schema", "json_schema": {"schema": schema}}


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


def _take_tools(body: dict[str, Any]) -> dict[str, Any]:
    """Take the function tools out of a body. A provider's own, such as a web search, stay."""
    if not (body.get("tools") or "functions" in body):
        return {}
    tools = listed(body.get("tools")) + listed(body.pop("functions", None))
    if any(isinstance(t, dict) and t.get("type") == "custom" and not is_function(t) for t in tools):
        raise InputError("a custom tool takes free text, which cannot be checked. Use a function.")
    if not (functions := [tool for tool in tools if is_function(tool)]):
        return {}
    body["tools"] = [tool for tool in tools if not is_function(tool)]
    if not body["tools"]:
        del body["tools"]
    if "function_call" in body:
        body["tool_choice"] = body.pop("function_call")
    settings: dict[str, Any] = {
        name: body.pop(name) for name in ("tool_choice", "parallel_tool_calls") if name in body
    }
    return {"tools": functions, **settings}
