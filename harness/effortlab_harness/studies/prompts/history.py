"""Read the earlier tool calls and results in a conversation, in any provider's spelling.

They come out in one: an assistant's message with `tool_calls`, then a message of the role `tool`
for each call, in the calls' order.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import orjson
from pydantic.alias_generators import to_camel

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.repair import InvalidReply, recover_json
from effortlab_harness.job import ToolCall
from effortlab_harness.providers.documents import parse, table, tables
from effortlab_harness.providers.tools import call_of, is_unedited, sealed

Message = dict[str, Any]

_RESULT_ROLES = ("tool", "function", "ipython", "observation")
_CHAT_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_FILE_PARTS = ("image", "input_image", "image_url", "document", "input_file")


def has_calls(written: list[Any]) -> bool:
    """Whether these messages may need `in_one_spelling`. Most have only a role and a text."""
    for message in written:
        if type(message) is dict and (
            len(message) != 2
            or type(message.get("content")) is not str
            or message.get("role") in _RESULT_ROLES
        ):
            return True
    return False


def in_one_spelling(written: list[Any]) -> list[Any]:
    """Respell calls and results, and leave all else as it is. Raises unless they pair up."""
    messages: list[Any] = []
    # In a typed table even the user's message has `tool_calls`, and each call has the arguments
    # of all the others, as nulls.
    if all("tool_calls" in table(m) for m in written) and any(m["tool_calls"] for m in written):
        written = _without_nulls(written)
    # OpenAI's Responses API writes one turn as several items.
    for is_item, group in groupby(enumerate(written, 1), lambda each: _is_models_item(each[1])):
        numbered = list(group)
        items, number = [message for _, message in numbered], numbered[0][0]
        try:
            if is_item and any(item.get("type") == "function_call" for item in items):
                messages.append(_from_items(items))
                continue
            for number, message in numbered:  # noqa: B007 (for the error)
                messages += _respelled(message) if isinstance(message, dict) else [message]
        except InputError as error:
            raise InputError(f"message {number} {error}") from None
    return _paired(messages)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value


def _is_models_item(message: Any) -> bool:
    item = table(message)
    is_words = item.get("role") == "assistant" and not item.get("tool_calls")
    return is_words or item.get("type") in ("reasoning", "function_call")


def _from_items(items: list[Message]) -> Message:
    calls = [i | {"id": i.get("call_id")} for i in items if i.get("type") == "function_call"]
    text = "\n".join(_text(item.get("content")) for item in items if item.get("role"))
    has_reasoning = any(item.get("type") == "reasoning" for item in items)
    return _turn({"content": text}, calls, "responses", has_reasoning and _given(items))


def _given(parts: list[Message]) -> list[Message]:
    """A table gives each part the members of all the others, as nulls."""
    return [{name: value for name, value in part.items() if value is not None} for part in parts]


def _respelled(message: Message) -> list[Message]:
    parts = tables(message.get("content"))
    if message.get("type") == "function_call_output":
        return [_result(message.get("call_id"), None, message.get("output"))]
    if str(message.get("role")).lower() in _RESULT_ROLES:
        call_id, name = message.get("tool_call_id"), message.get("name")
        return [_result(call_id, name, message.get("content"), message.get("is_error"))]
    calls, results, others = [], [], []
    for part in parts:
        if call := part if part.get("type") == "tool_use" else _member(part, "Call"):
            calls.append(call)
        elif part.get("type") == "tool_result":
            content = part.get("content")
            results.append(_result(part.get("tool_use_id"), None, content, part.get("is_error")))
        elif result := _member(part, "Response"):
            response = table(result.get("response"))
            said = response["output"] if response.keys() == {"output"} else response
            results.append(_result(result.get("id"), result.get("name"), said))
        else:
            others.append(part)
    if results:
        return results + [message | {"content": others}] * bool(others)
    if calls:
        words = {"content": "".join(p.get("text") or "" for p in others if not p.get("thought"))}
        if calls[0].get("type") == "tool_use":
            return [_turn(words, calls, "messages", _given(parts))]
        own = [{to_camel(n) if "_" in n else n: v for n, v in p.items()} for p in _given(parts)]
        return [_turn(words, calls, "gemini", any("thoughtSignature" in p for p in own) and own)]
    if made := message.get("tool_calls") or message.get("function_call"):
        thought = {name: message[name] for name in _CHAT_REASONING if message.get(name)}
        return [_turn(message, made if isinstance(made, list) else [made], "chat", thought)]
    return [message]


def _member(part: Message, kind: str) -> Message:
    """Gemini's `functionCall` or `functionResponse`, in either of its spellings."""
    return table(part.get(f"function{kind}") or part.get(f"function_{kind.lower()}"))


def _turn(message: Message, written: list[Any], spelling: str, parts: object) -> Message:
    """A message of calls. `parts` are what only a model of the format `spelling` can take."""
    text, calls = _text(message.get("content")), []
    for each in written:
        function = table(table(each).get("function")) or table(each)
        given = (function.get(name) for name in ("arguments", "input", "args"))
        arguments = next((value for value in given if value is not None), None)
        call = call_of(0, table(each).get("id"), function.get("name"), arguments)
        if not call["name"]:
            raise InputError("has a tool call with no name. Give it one.")
        calls.append(call if table(each).get("id") else call | {"id": ""})
    turn: Message = {"role": "assistant", "content": text, "tool_calls": [*map(_repaired, calls)]}
    if original := message.get("original"):
        if not (isinstance(original, str) and is_unedited(original, text, calls)):
            raise InputError(
                'was edited, so its "original" no longer fits it. Undo that, or remove "original".'
            )
        turn |= {name: message[name] for name in ("model", "effort") if message.get(name)}
        turn["original"] = parse(original.encode())
    elif parts:
        turn["original"] = {"author": spelling, "parts": parts}
    return turn


def _repaired(call: ToolCall) -> ToolCall:
    """Servers refuse arguments that are not plain JSON, even those that their model wrote."""
    try:
        value, text, _ = recover_json(call["arguments"])
    except InvalidReply:
        value = None
    if not isinstance(value, dict):
        raise InputError(f'calls "{call["name"][:80]}" with arguments that are no JSON object.')
    return {"id": call["id"], "name": call["name"], "arguments": text}


def _result(call_id: Any, name: Any, content: Any, is_error: Any = None) -> Message:
    if content is None:
        raise InputError("is a tool's result with no content. Give it one, if only an empty text.")
    result = {"role": "tool", "tool_call_id": call_id, "name": name, "content": _text(content)}
    return result | {"is_error": True} if is_error else result


def _text(content: Any) -> str:
    """A text, the texts of a list of parts, or any other value as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = tables(content)
    if isinstance(content, list) and len(parts) == len(content):
        if any(part.get("type") in _FILE_PARTS for part in parts):
            raise InputError("holds a file, which only a user's own message may.")
        if all(isinstance(part.get("text"), str) and _is_text_part(part) for part in parts):
            return "\n".join(part["text"] for part in parts)
    return orjson.dumps(content, default=str).decode()


def _is_text_part(part: Message) -> bool:
    return str(part.get("type")).endswith("text") or part.keys() <= {"text", "thoughtSignature"}


def _paired(messages: list[Any]) -> list[Any]:
    """Put each turn's results in its calls' order. A result with no id takes the next free call."""
    paired: list[Any] = []
    at = 0
    while at < len(messages):
        turn, at = messages[at], at + 1
        paired.append(turn)
        if table(turn).get("role") == "tool":
            raise InputError("a tool's result follows no call. Put the model's call before it.")
        if not table(turn).get("tool_calls"):
            continue
        if not any(table(each).get("role") in ("user", "human") for each in paired):
            raise InputError("a tool call comes before any message from the user. Add one.")
        results = []
        while at < len(messages) and table(messages[at]).get("role") == "tool":
            results.append(messages[at])
            at += 1
        calls = turn["tool_calls"]
        if len(results) != len(calls):
            raise InputError(
                f"a message makes {len(calls)} tool calls, and {len(results)} results follow it. "
                'Give each call one message with the role "tool".'
            )
        for number, call in enumerate(calls, 1):
            result = _result_of(call, results)
            call["id"] = call["id"] or str(result["tool_call_id"] or f"call_{len(paired)}_{number}")
            paired.append(result | {"tool_call_id": call["id"], "name": call["name"]})
        if "original" in turn:
            turn["original"] = sealed(turn["original"], turn["content"], calls)
    return paired


def _result_of(call: ToolCall, results: list[Message]) -> Message:
    by_id = (r for r in results if call["id"] and r["tool_call_id"] == call["id"])
    free = (r for r in results if not (call["id"] and r["tool_call_id"]))
    result = next(by_id, None) or next((r for r in free if r["name"] in (None, call["name"])), None)
    if result is None:
        raise InputError(f'the call of "{call["name"][:80]}" has no result with its id. Add one.')
    results.remove(result)
    return result


def arm_of_last_turn(messages: Sequence[Mapping[str, Any]]) -> tuple[str, str] | None:
    """The model and effort that made the last stored turn among these messages, if any did."""
    made = ((m["model"], m["effort"]) for m in reversed(messages) if "model" in m and "effort" in m)
    return next(made, None)
