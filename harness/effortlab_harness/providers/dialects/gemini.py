"""The Gemini Developer API's generateContent."""

import base64
from collections.abc import Mapping
from itertools import groupby
from typing import Any
from urllib.parse import quote

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, Tools
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers import media
from effortlab_harness.providers.dialects.base import (
    Dialect,
    Structure,
    Turns,
    ended,
    stop_sequences,
    unrecognised,
)
from effortlab_harness.providers.documents import (
    count,
    joined,
    merged,
    nested,
    string,
    table,
    tables,
)
from effortlab_harness.providers.fitting import fitted, one_type_to_an_enum
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import GEMINI, translate
from effortlab_harness.providers.streams.base import Json
from effortlab_harness.providers.streams.gemini import GeminiPartials
from effortlab_harness.providers.tools import call_of, parts_for

_FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "MODEL_ARMOR"),
)
# Any other ending, `OTHER` among them, is a fault that may pass.
_FINISHES: dict[str | None, Outcome] = {
    "STOP": "answered",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "MALFORMED_RESPONSE": "empty",
    "MALFORMED_FUNCTION_CALL": "empty",
    "UNEXPECTED_TOOL_CALL": "empty",
    "TOO_MANY_TOOL_CALLS": "empty",
    "MISSING_THOUGHT_SIGNATURE": "rejected",
    "PUP_LIMITED_DISABLED": "fatal",
    **dict.fromkeys(_FILTERS, "blocked"),
}
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()
"""Google's stand-in for the signature of a call that the model did not make itself."""
_SAMPLING = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
}


def model_route(model: Model) -> str:
    return "/models/" + quote(model.model.removeprefix("models/"), safe="")


def _logprobs(result: Json) -> list[Json]:
    """Reshape Gemini's log-probabilities as the other formats have them."""

    def entry(candidate: Json) -> Json:
        return {"token": candidate.get("token"), "logprob": candidate.get("logProbability", 0)}

    chosen = [entry(candidate) for candidate in tables(result.get("chosenCandidates"))]
    for each, top in zip(chosen, tables(result.get("topCandidates")), strict=False):
        each["top_logprobs"] = [entry(candidate) for candidate in tables(top.get("candidates"))]
    return chosen


class Gemini(Dialect):
    """Writes and reads Gemini's generateContent format."""

    format = "gemini"
    key_header = "x-goog-api-key"
    assembler = GeminiPartials
    takes = media.GEMINI
    late_system_messages = False
    tool_names = r"[A-Za-z_][\w.:-]{0,127}"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.route = f"{model_route(model)}:generateContent"
        self.stream_route = f"{model_route(model)}:streamGenerateContent", "alt=sse"
        self.extras["stream"] = {}

    def level(self, level: str) -> Mapping[str, Any]:
        if level == "none":
            return self.budget(0)
        return nested("generationConfig.thinkingConfig.thinkingLevel", level.upper())

    def budget(self, tokens: int) -> Mapping[str, Any]:
        return nested("generationConfig.thinkingConfig.thinkingBudget", tokens)

    def settings(self) -> dict[str, Any]:
        return {"store": False}

    def limit(self, max_output_tokens: int) -> dict[str, Any]:
        return {"generationConfig": {"maxOutputTokens": max_output_tokens}}

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        config: dict[str, Any] = {"responseMimeType": "application/json"}
        if translated := translate(schema, GEMINI):
            config["responseJsonSchema"] = translated
        return Structure({"generationConfig": config}, in_words=not translated)

    def fit(self, schema: Mapping[str, Any]) -> Mapping[str, Any]:
        return fitted(schema, one_type_to_an_enum)

    @property
    def _is_before_3(self) -> bool:
        return "gemini-2" in self.model.model

    def tool_fields(self, tools: Tools, request: Mapping[str, Any]) -> dict[str, Any]:
        if not tools.parallel:
            raise InputError("Gemini cannot be held to one call. Remove parallel_tool_calls.")
        if self._is_before_3 and "responseMimeType" in table(request.get("generationConfig")):
            raise InputError(
                f"{self.model.model} takes tools or a reply schema, but not both. "
                "Set schema_in_prompt."
            )
        declared = [
            {name: each[name] for name in ("name", "description") if name in each}
            | {"parametersJsonSchema": each["parameters"]}
            for each in tools.functions
        ]
        is_strict = any(each.get("strict") for each in tools.functions)
        mode = {"required": "ANY", "none": "NONE", "auto": is_strict and "VALIDATED"}[tools.choice]
        config = {"mode": mode} | ({"allowedFunctionNames": [tools.only]} if tools.only else {})
        fields: dict[str, Any] = {"tools": [{"functionDeclarations": declared}]}
        return fields | {"toolConfig": {"functionCallingConfig": config}} if mode else fields

    def with_calls(self, turns: Turns, control: Mapping[str, Any]) -> Turns:
        rewritten: Turns = []
        for are_results, group in groupby(turns, lambda turn: turn["role"] == "tool"):
            if are_results:
                # Results come in the order of their calls, and repeat a call's id if it has one.
                calls = (p["functionCall"] for p in rewritten[-1]["content"] if "functionCall" in p)
                rewritten.append({"role": "user", "content": [*map(_result, calls, group)]})
            else:
                rewritten += (self._turn(turn) if "tool_calls" in turn else turn for turn in group)
        return rewritten

    def _turn(self, turn: dict[str, Any]) -> dict[str, Any]:
        if not (parts := parts_for(self.author, turn)):
            parts = [
                {"functionCall": {"name": call["name"], "args": orjson.loads(call["arguments"])}}
                for call in turn["tool_calls"]
            ]
            if not self._is_before_3:
                parts[0]["thoughtSignature"] = _UNSIGNED
            if turn["content"]:
                parts.insert(0, {"text": turn["content"]})
        return {"role": "assistant", "content": parts}

    def original(self, document: dict[str, Any]) -> Any:
        return [part for part in _parts_of(tables(document["candidates"])[0]) if any(part.values())]

    def respell(self, fields: dict[str, Any]) -> dict[str, Any]:
        self._refuse(fields)
        config = {name: fields.pop(chat) for chat, name in _SAMPLING.items() if chat in fields}
        if fields.pop("logprobs", None):
            config["responseLogprobs"] = True
        if "top_logprobs" in fields:
            config["logprobs"] = fields.pop("top_logprobs")
        if "stop" in fields:
            config["stopSequences"] = stop_sequences(fields.pop("stop"))
        if table(fields.pop("response_format", None)).get("type") == "json_object":
            config["responseMimeType"] = "application/json"
        return merged(fields, {"generationConfig": config})

    def file_part(self, file: Attachment, data: str) -> dict[str, Any]:
        return {"inlineData": {"mimeType": file.media_type, "data": data}}

    def text_part(self, text: str) -> dict[str, Any]:
        return {"text": text}

    def conversation(self, system: str, turns: Turns) -> dict[str, Any]:
        contents = [
            {
                "role": "user" if turn["role"] == "user" else "model",
                "parts": [{"text": said}] if type(said := turn["content"]) is str else said,
            }
            for turn in turns
        ]
        if system:
            return {"systemInstruction": {"parts": [{"text": system}]}, "contents": contents}
        return {"contents": contents}

    def read(self, document: dict[str, Any]) -> ParsedReply:
        if candidates := tables(document.get("candidates")):
            parts = _parts_of(candidates[0])
            text = joined([part for part in parts if not part.get("thought")], "text")
            reasoning = joined([part for part in parts if part.get("thought")], "text")
            why = string(candidates[0].get("finishReason"))
            made = (table(part["functionCall"]) for part in parts if "functionCall" in part)
            calls = [
                call_of(number, call.get("id"), call.get("name"), call.get("args"))
                for number, call in enumerate(made, 1)
            ]
            reading = ended(_FINISHES.get(why, "failed"), why, text, reasoning, calls)
            reading.logprobs = _logprobs(table(candidates[0].get("logprobsResult"))) or None
        elif why := string(table(document.get("promptFeedback")).get("blockReason")):
            reading = ended("blocked", why, None, None)
        else:
            reading = unrecognised()
        reading.served_model = string(document.get("modelVersion"))
        return reading

    def usage(self, document: dict[str, Any]) -> Usage | None:
        counts = table(document.get("usageMetadata"))
        input_tokens = count(counts.get("promptTokenCount"))
        if input_tokens is None:
            return None
        # Zero counts are left out, and the candidates' count excludes the thoughts.
        thoughts = count(counts.get("thoughtsTokenCount")) or 0
        written = count(counts.get("candidatesTokenCount")) or 0
        input_tokens += count(counts.get("toolUsePromptTokenCount")) or 0
        # A gateway may leave the thoughts to the total, or count them among the candidates too.
        made = (count(counts.get("totalTokenCount")) or 0) - input_tokens
        output_tokens = made if made >= max(written, thoughts) else written + thoughts
        cached = min(count(counts.get("cachedContentTokenCount")) or 0, input_tokens)
        thoughts = thoughts or output_tokens - written
        tier = string(counts.get("serviceTier"))
        return Usage(input_tokens, output_tokens, thoughts, cached, tier=tier)


def _parts_of(candidate: Json) -> list[Json]:
    return tables(table(candidate.get("content")).get("parts"))


def _result(call: Json, turn: Json) -> Json:
    named = {name: call[name] for name in ("id", "name") if call.get(name)}
    response = {"error" if turn.get("is_error") else "output": turn["content"]}
    return {"functionResponse": named | {"response": response}}
