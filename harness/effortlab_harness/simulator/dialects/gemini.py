"""Gemini's generateContent."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from effortlab_harness.simulator.dialects.base import (
    Dialect,
    by_prefix,
    event,
    offer_of,
    only_known,
    pieces,
    require_results,
    text_of,
)
from effortlab_harness.simulator.question import (
    Cause,
    Completion,
    Json,
    Offer,
    Question,
    Refusal,
    require,
    signature,
)

_ALL = ("minimal", "low", "medium", "high")
# Each family's levels, and the one applied when none is sent.
_LEVELS = {
    "gemini-2.5": ((), "medium"),
    "gemini-3.1-flash-lite": (_ALL, "minimal"),
    "gemini-3-flash-preview": (_ALL, "high"),
    "gemini-3.1-pro-preview": (_ALL[1:], "high"),
    "gemini-3.7-flash": (_ALL[1:], "high"),
    "gemini-3.8-flash": (_ALL[1:], "high"),
}
_ERRORS: dict[Cause, tuple[int, str]] = {
    "invalid": (400, "INVALID_ARGUMENT"),
    "not_found": (404, "NOT_FOUND"),
    "unknown_model": (404, "NOT_FOUND"),
    "bad_key": (400, "INVALID_ARGUMENT"),
    "empty_account": (402, "RESOURCE_EXHAUSTED"),
    "daily_quota": (429, "RESOURCE_EXHAUSTED"),
    "too_many_requests": (429, "RESOURCE_EXHAUSTED"),
    "too_many_tokens": (429, "RESOURCE_EXHAUSTED"),
    "server_error": (500, "INTERNAL"),
    "timeout": (504, "DEADLINE_EXCEEDED"),
    "overloaded": (503, "UNAVAILABLE"),
}
_QUOTA_IDS: dict[Cause, str] = {
    "daily_quota": "GenerateRequestsPerDayPerProjectPerModel",
    "too_many_requests": "GenerateRequestsPerMinutePerProjectPerModel",
    "too_many_tokens": "GenerateContentPaidTierInputTokensPerModelPerMinute",
}
_FINISH_REASONS = {
    "finished": "STOP",
    "truncated": "MAX_TOKENS",
    "blocked": "SAFETY",
    "unknown": "HOST_RESTARTED",
}
_MEMBERS = frozenset(
    {"model", "contents", "systemInstruction", "generationConfig", "safetySettings", "store"}
    | {"tools", "toolConfig", "cachedContent", "serviceTier"}
)
_SETTINGS = frozenset(
    {"maxOutputTokens", "thinkingConfig", "responseMimeType", "responseJsonSchema", "seed"}
    | {"responseSchema", "responseFormat", "temperature", "topP", "topK", "stopSequences"}
    | {"candidateCount", "responseModalities", "responseLogprobs", "logprobs", "mediaResolution"}
)
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()
_MODES = {"AUTO": "auto", "VALIDATED": "auto", "ANY": "required", "NONE": "none"}
RPC = "type.googleapis.com/google.rpc"


def camel(members: Mapping[str, Any]) -> Json:
    """Respell members in camel case, since protocol buffers take either spelling."""
    return {to_camel(name) if "_" in name else name: value for name, value in members.items()}


class Gemini(Dialect):
    """Plays the Gemini Developer API."""

    id_header = None
    keepalive = b"\r\n\r\n"

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-goog-api-key") or super().key(headers)

    def read(self, body: Json, model: str) -> Question:
        body = camel(body)
        only_known(body, _MEMBERS)
        settings = camel(body.get("generationConfig", {}))
        only_known(settings, _SETTINGS)
        require(body["contents"], "contents is not specified.")
        for turn in body["contents"]:
            require(turn.get("role", "user") in ("user", "model"), "Use the role user or model.")
        schema = settings.get("responseJsonSchema")
        is_json = settings.get("responseMimeType") == "application/json"
        require(schema is None or is_json, "A response schema needs the MIME type of JSON.")
        require(schema is None or "responseSchema" not in settings, "Set only one response schema.")
        offer = _offer(body, model)
        require(
            not (offer and is_json and model.startswith("gemini-2")),
            "Function calling with a response mime type: 'application/json' is unsupported",
        )
        return Question(
            model=model,
            system=text_of(body.get("systemInstruction", {}).get("parts", ())),
            user="\n\n".join(text_of(turn["parts"]) for turn in body["contents"]),
            effort=_effort(model, camel(settings.get("thinkingConfig", {}))),
            max_output_tokens=int(settings.get("maxOutputTokens", 65536)),
            schema=schema,
            offer=offer,
            wants_json=is_json and schema is None,
        )

    def reply(self, question: Question, completion: Completion) -> Json:
        content: Json = {"role": "model"}
        if completion.text:
            content["parts"] = [{"text": completion.text, "thoughtSignature": "c2ltdWxhdGVk"}]
        if completion.calls:
            content["parts"] = [
                {"functionCall": {"name": call.name, "args": call.arguments}}
                for call in completion.calls
            ]
            content["parts"][0]["thoughtSignature"] = signature(
                question.model, completion.calls[0].name
            )
        counts = {
            "promptTokenCount": completion.input_tokens,
            "candidatesTokenCount": completion.output_tokens - completion.reasoning_tokens,
            "thoughtsTokenCount": completion.reasoning_tokens,
            "totalTokenCount": completion.input_tokens + completion.output_tokens,
        }
        finish = _FINISH_REASONS[completion.ending]
        return {
            "candidates": [{"content": content, "finishReason": finish, "index": 0}],
            "usageMetadata": {name: count for name, count in counts.items() if count},
            "modelVersion": completion.served_model,
            "responseId": completion.id,
        }

    def events(self, reply: Json, body: Json) -> Iterator[bytes]:
        [candidate] = reply["candidates"]
        counts = {"promptTokenCount": reply["usageMetadata"].get("promptTokenCount", 0)}
        partials = []
        if "functionCall" in next(iter(candidate["content"].get("parts", ())), {}):
            begun = {"content": candidate["content"], "index": 0}
            partials.append(reply | {"candidates": [begun], "usageMetadata": counts})
            candidate = {name: value for name, value in candidate.items() if name != "content"}
        for part in candidate.get("content", {}).get("parts", ()):
            *earlier, last = pieces(part["text"])
            for text in earlier:
                begun = {"content": {"role": "model", "parts": [{"text": text}]}, "index": 0}
                partials.append(reply | {"candidates": [begun], "usageMetadata": counts})
            content = {"role": "model", "parts": [part | {"text": last}]}
            candidate = candidate | {"content": content}
        for partial in (*partials, reply | {"candidates": [candidate]}):
            yield event(partial).replace(b"\n", b"\r\n")

    def error(self, refusal: Refusal) -> tuple[int, Json]:
        code, status = _ERRORS[refusal.cause]
        message = refusal.message
        details: list[Json] = []
        if refusal.cause == "bad_key":
            details.append({"@type": f"{RPC}.ErrorInfo", "reason": "API_KEY_INVALID"})
        if refusal.cause in _QUOTA_IDS:
            # The real service speaks of billing in its mildest 429 too.
            message = f"You exceeded your current quota, check your plan and billing. {message}"
            violations = [{"quotaId": _QUOTA_IDS[refusal.cause]}]
            details.append({"@type": f"{RPC}.QuotaFailure", "violations": violations})
        if refusal.retry_after_s is not None:
            delay = f"{refusal.retry_after_s:.3f}s"
            details.append({"@type": f"{RPC}.RetryInfo", "retryDelay": delay})
        error = {"code": code, "message": message, "status": status, "details": details}
        return code, {"error": error}

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return {}


def _offer(body: Json, model: str) -> Offer | None:
    """Read the tools, and refuse earlier calls that lack their results or their signature."""
    calls: list[Json] = []
    results: list[Json] = []
    for turn in body["contents"]:
        results = [part for part in turn["parts"] if "functionResponse" in part]
        require_results(
            [part["functionCall"]["name"] for part in calls],
            [part["functionResponse"]["name"] for part in results],
        )
        calls = [part for part in turn["parts"] if "functionCall" in part]
        if calls and not model.startswith("gemini-2"):
            own = signature(model, calls[0]["functionCall"]["name"])
            require(
                calls[0].get("thoughtSignature") in (own, _UNSIGNED),
                "Function call is missing a thought_signature in functionCall parts.",
            )
    require(not calls, "A function call must be followed by its response.")
    tools = [camel(tool).get("functionDeclarations", ()) for tool in body.get("tools", ())]
    declared = [camel(function) for functions in tools for function in functions]
    config = camel(camel(body.get("toolConfig", {})).get("functionCallingConfig", {}))
    return offer_of(
        [(each["name"], each.get("parametersJsonSchema", {"type": "object"})) for each in declared],
        r"[A-Za-z_][\w.:-]{0,127}",
        _MODES[config.get("mode", "AUTO")],
        config.get("allowedFunctionNames", []),
        [text_of([result]) for result in results],
    )


def _effort(model: str, thinking: Json) -> str:
    only_known(thinking, ("thinkingLevel", "thinkingBudget", "includeThoughts"))
    levels, default = by_prefix(_LEVELS, model, (_ALL, "minimal"))
    level, budget = thinking.get("thinkingLevel"), thinking.get("thinkingBudget")
    require(level is None or budget is None, "Set only one of thinking budget and thinking level.")
    if budget is not None:
        return "medium" if budget < 0 else f"budget:{int(budget)}"
    require(
        level is None or level.lower() in levels,
        f"Thinking level {level} is not supported for this model.",
    )
    return str(level or default).lower()
