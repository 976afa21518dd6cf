"""The Gemini Developer API's generateContent."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from effortlab_harness.job import Attachment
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
from effortlab_harness.providers.streams import Assembler, Json, fused

# The list of reasons keeps growing, nearly always by another filter: those are `blocked`.
_FINISHES: dict[str | None, Outcome] = {
    "STOP": "answered",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "MALFORMED_RESPONSE": "empty",
    "MALFORMED_FUNCTION_CALL": "empty",
    "UNEXPECTED_TOOL_CALL": "empty",
    "OTHER": "empty",
    "PUP_LIMITED_DISABLED": "fatal",
    "FINISH_REASON_UNSPECIFIED": "failed",
    None: "failed",
}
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


class _Partials(Assembler):
    """Joins Gemini's events, each of which is a reply with the next few parts."""

    def __init__(self) -> None:
        self._outer: Json = {}
        self._candidate: Json = {}

    def take(self, events: list[Json]) -> None:
        candidates = []
        for event in events:
            candidates += tables(event.pop("candidates", None))[:1]
            self._outer |= event
        self._candidate = fused([self._candidate, *candidates])
        # Ratings are repeated, not continued.
        for candidate in candidates:
            if "safetyRatings" in candidate:
                self._candidate["safetyRatings"] = candidate["safetyRatings"]
        self.begun = bool(table(self._candidate.get("content")).get("parts"))
        blocked = table(self._outer.get("promptFeedback")).get("blockReason")
        self.ended = bool(self._candidate.get("finishReason") or blocked)

    def document(self) -> Json:
        return ({"candidates": [self._candidate]} if self._candidate else {}) | self._outer


class Gemini(Dialect):
    """Writes and reads Gemini's generateContent format."""

    key_header = "x-goog-api-key"
    assembler = _Partials
    takes = media.GEMINI
    late_system_messages = False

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
            parts = tables(table(candidates[0].get("content")).get("parts"))
            text = joined([part for part in parts if not part.get("thought")], "text")
            reasoning = joined([part for part in parts if part.get("thought")], "text")
            why = string(candidates[0].get("finishReason"))
            reading = ended(_FINISHES.get(why, "blocked"), why, text, reasoning)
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
