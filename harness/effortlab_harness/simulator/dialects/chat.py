"""Chat Completions, as OpenAI, DeepSeek and a self-hosted server each speak it."""

import re
import time
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

import orjson

from effortlab_harness.simulator.dialects.base import (
    THOUGHTS,
    event,
    pieces,
    require_results,
    split_messages,
    text_of,
    unmarked,
)
from effortlab_harness.simulator.dialects.openai import (
    ROLES,
    TOOL_NAMES,
    OpenAIStyle,
    applied_effort,
    check_json_mode,
    checked_schema,
    openai_offer,
)
from effortlab_harness.simulator.question import (
    THINKING_TOKENS,
    Completion,
    Json,
    Question,
    Refusal,
    require,
)
from effortlab_harness.simulator.quota import Bucket

_FINISH_REASONS = {
    "finished": "stop",
    "truncated": "length",
    "blocked": "content_filter",
    "unknown": "host_restarted",
}
_DEEPSEEK_EFFORTS = {
    "none": "none",
    "minimal": "low",
    "low": "low",
    "medium": "high",
    "high": "high",
    "xhigh": "high",
    "max": "max",
    "ultra": "max",
}


class Chat(OpenAIStyle):
    """A compatible server such as vLLM, which ignores members that it does not know."""

    shows_reasoning = True
    tool_names = ".+"

    def read(self, body: Json, model: str) -> Question:
        messages = body["messages"]
        system, user = split_messages(messages, (*ROLES, "tool"))
        calls = [call for message in messages for call in message.get("tool_calls", ())]
        answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        require_results([call["id"] for call in calls], answered)
        for call in calls:
            orjson.loads(call["function"]["arguments"])
        results = [
            text_of(m["content"]) for m in takewhile(lambda m: m["role"] == "tool", messages[::-1])
        ]
        functions = [
            tool["function"] for tool in body.get("tools", ()) if tool["type"] == "function"
        ]
        if functions and re.search(r"gpt-(5\.[4-9]|[6-9])", model):
            require(
                applied_effort(model, body.get("reasoning_effort"), {}) == "none" or "/" in model,
                "Function tools with reasoning_effort are not supported here. Use /v1/responses.",
            )
        shape = body.get("response_format") or {"type": "text"}
        require(shape["type"] in ("text", "json_object", "json_schema"), "Invalid response_format.")
        limit = self.limit(body)
        require(limit > 0, "The output limit must be at least 1.")
        return Question(
            model=model,
            system=system,
            user=user,
            effort=self.effort(body, model),
            max_output_tokens=limit,
            schema=self.schema(shape) if shape["type"] == "json_schema" else None,
            wants_json=shape["type"] == "json_object",
            offer=openai_offer(
                functions, body.get("tool_choice", "auto"), self.tool_names, results[::-1]
            ),
        )

    def question_alone(self, body: Json) -> Json:
        body = super().question_alone(body)
        marker = (
            "prompt_cache_breakpoint" if body.pop("prompt_cache_options", None) else "cache_control"
        )
        return body | {"messages": [unmarked(message, marker) for message in body["messages"]]}

    def limit(self, body: Json) -> int:
        return int(body.get("max_completion_tokens") or body.get("max_tokens", 4096))

    def schema(self, shape: Json) -> Json:
        return dict(shape["json_schema"]["schema"])

    def effort(self, body: Json, model: str) -> str:
        template = body.get("chat_template_kwargs", {})
        switch = template.get("enable_thinking", template.get("thinking"))
        reasoning = body.get("reasoning", {})
        if switch is False or reasoning.get("enabled") is False:
            return "none"
        budget = body.get("thinking_token_budget", body.get("thinking_budget_tokens"))
        budget = reasoning.get("max_tokens", budget)
        if budget is not None and budget >= 0:
            return f"budget:{int(budget)}"
        level = body.get("reasoning_effort") or reasoning.get("effort")
        require(level is None or level in THINKING_TOKENS, f"Invalid reasoning_effort: {level}.")
        return level or ("medium" if switch else "none")

    def quota_tokens(self, question: Question) -> int:
        return question.input_tokens

    def reply(self, question: Question, completion: Completion) -> Json:
        message: Json = {"role": "assistant", "content": completion.text}
        if completion.reasoning_tokens and self.shows_reasoning:
            message["reasoning_content"] = THOUGHTS
        finish = _FINISH_REASONS[completion.ending]
        if completion.calls:
            finish, message["content"] = "tool_calls", None
            message["tool_calls"] = [
                {
                    "id": completion.call_id(number),
                    "type": "function",
                    "function": {
                        "name": call.name,
                        "arguments": orjson.dumps(call.arguments).decode(),
                    },
                }
                for number, call in enumerate(completion.calls)
            ]
        return {
            "id": f"chatcmpl-{completion.id}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": completion.served_model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": self.usage(completion),
        }

    def events(self, reply: Json, body: Json) -> Iterator[bytes]:
        [choice] = reply["choices"]
        outer: Json = reply | {"object": "chat.completion.chunk", "choices": [], "usage": None}

        def chunk(finish: str | None = None, **delta: Any) -> bytes:
            return event(
                outer | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
            )

        yield chunk(role="assistant", content=None if "tool_calls" in choice["message"] else "")
        for name in ("reasoning_content", "content"):
            yield from (chunk(**{name: text}) for text in pieces(choice["message"].get(name) or ""))
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            named = call["function"] | {"arguments": ""}
            yield chunk(tool_calls=[call | {"index": index, "function": named}])
            for text in pieces(call["function"]["arguments"]):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": text}}])
        yield chunk(choice["finish_reason"])
        if body.get("stream_options", {}).get("include_usage"):
            yield event(outer | {"usage": reply["usage"]})
        yield b"data: [DONE]\n\n"

    def usage(self, completion: Completion) -> Json:
        return {
            "prompt_tokens": completion.input_tokens,
            "completion_tokens": completion.output_tokens,
            "total_tokens": completion.input_tokens + completion.output_tokens,
            "prompt_tokens_details": {"cached_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": completion.reasoning_tokens},
        }


class OpenAIChat(Chat):
    """Plays OpenAI's own Chat Completions, which is stricter than a compatible server."""

    shows_reasoning = False
    tool_names = TOOL_NAMES
    quota_tokens = OpenAIStyle.quota_tokens

    def read(self, body: Json, model: str) -> Question:
        require(
            "max_tokens" not in body or model.startswith("gpt-4"),
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        )
        return check_json_mode(super().read(body, model))

    def schema(self, shape: Json) -> Json:
        return checked_schema(shape["json_schema"])

    def effort(self, body: Json, model: str) -> str:
        return applied_effort(model, body.get("reasoning_effort"), body)


class DeepSeekChat(Chat):
    """Plays DeepSeek, which has JSON mode but no schemas, and maps some efforts to others."""

    id_header = "x-ds-trace-id"
    tool_names = TOOL_NAMES

    def read(self, body: Json, model: str) -> Question:
        question = super().read(body, model)
        if question.effort != "none":
            require(
                not question.offer or question.offer.choice != "required",
                "Thinking mode does not support this tool_choice.",
            )
            require(
                all(
                    "reasoning_content" in turn for turn in body["messages"] if "tool_calls" in turn
                ),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )
        return check_json_mode(question)

    def limit(self, body: Json) -> int:
        return int(body.get("max_tokens", 8192))

    def schema(self, shape: Json) -> Json:
        raise Refusal("invalid", "This response_format type is unavailable now.")

    def effort(self, body: Json, model: str) -> str:
        asked = body.get("reasoning_effort", "high")
        require(asked in _DEEPSEEK_EFFORTS, f"reasoning_effort: unknown variant `{asked}`.")
        switch = body.get("thinking", {}).get("type")
        require(switch in (None, "enabled", "disabled"), f"thinking: unknown variant `{switch}`.")
        if switch == "disabled":
            return "none"
        return "high" if (switch, asked) == ("enabled", "none") else _DEEPSEEK_EFFORTS[asked]

    def usage(self, completion: Completion) -> Json:
        usage = super().usage(completion)
        if not completion.reasoning_tokens:
            del usage["completion_tokens_details"]
        hits = {"prompt_cache_hit_tokens": 0, "prompt_cache_miss_tokens": completion.input_tokens}
        return usage | hits

    def error(self, refusal: Refusal) -> tuple[int, Json]:
        status, body = super().error(refusal)
        # The code says nothing here: only the status tells the causes apart.
        body["error"] |= {"type": "unknown_error", "code": "invalid_request_error"}
        statuses = {"empty_account": 402, "daily_quota": 402, "unknown_model": 400}
        return statuses.get(refusal.cause, status), body

    def quota_headers(self, buckets: Mapping[str, Bucket]) -> dict[str, str]:
        return {}

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return {}
