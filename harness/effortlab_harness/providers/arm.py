"""Turn prompts into request bodies and replies into outcomes, for one model at one effort."""

import base64
import sys
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, Prompt
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.address import addresses_of
from effortlab_harness.providers.caching import Marks, SharedOpenings, own_marks
from effortlab_harness.providers.catalog import look_up
from effortlab_harness.providers.cut_prompts import why_cut
from effortlab_harness.providers.dialects.anthropic import Messages
from effortlab_harness.providers.dialects.base import Dialect, Structure, Turns
from effortlab_harness.providers.dialects.chat import Chat, DeepSeek
from effortlab_harness.providers.dialects.gemini import Gemini
from effortlab_harness.providers.dialects.responses import Responses
from effortlab_harness.providers.dialects.vertex import VertexGemini, VertexMessages
from effortlab_harness.providers.documents import merged, parse, string, table
from effortlab_harness.providers.efforts import controls_of
from effortlab_harness.providers.extras import CACHING, STREAMING, Extras
from effortlab_harness.providers.failures import failure, passed_off_as_text
from effortlab_harness.providers.fields import LIMIT_NAMES, check_beside_efforts, check_fields
from effortlab_harness.providers.headers import header, quota, request_id
from effortlab_harness.providers.media import as_shown
from effortlab_harness.providers.pricing import dearer_field, pricing_of
from effortlab_harness.providers.reply import REPLIES, Cause, ParsedReply, Quota, Usage
from effortlab_harness.providers.schemas import instruction
from effortlab_harness.providers.streams.guard import BYTES_PER_TOKEN, Afford, room_left, tokens_in
from effortlab_harness.providers.streams.incoming import BROKEN, OVERRAN, Incoming
from effortlab_harness.providers.tools import turn_of

_DIALECTS: dict[str, type[Dialect]] = {
    "openai": Responses,
    "gemini": Gemini,
    "anthropic": Messages,
    "deepseek": DeepSeek,
    "compatible": Chat,
    "vertex gemini": VertexGemini,
    "vertex claude": VertexMessages,
}
_FRAMES_KEPT = 256
_BYTES_PER_TOKEN = 3
_NEVER_CACHED = 1024
"""Characters: a shorter prompt has too few tokens for OpenAI to cache it unasked."""
_CHARACTERS_PER_TOKEN = 3


class Arm:
    """One model at one effort: it encodes requests, and reads and prices replies, with no I/O."""

    def __init__(
        self,
        dialect: Dialect,
        effort: str,
        controls: Mapping[str, Mapping[str, Any]],
        openings: SharedOpenings | None,
    ) -> None:
        model, host = dialect.model, dialect.host
        addresses = addresses_of(model)
        self.model = model
        self.effort = effort
        self.control = controls[effort]
        self.endpoint = (
            model.identity or f"{host.format} {addresses_of(model, keyed=True)[0].url()}"
        )
        # A beta feature can change an answer, which no other header does.
        for name, value in sorted((name.lower(), value) for name, value in model.headers.items()):
            if name.endswith("-beta"):
                self.endpoint += f" {name}={value}"
        self.simulated = self.endpoint.startswith("simulated")
        self.urls = tuple(address.url(dialect.route) for address in addresses)
        streamed = dialect.stream_route or (dialect.route,)
        self.stream_urls = tuple(address.url(*streamed) for address in addresses)
        wanted: Extras = STREAMING if model.stream else frozenset()
        self.extras = (wanted | CACHING if model.prompt_cache else wanted).intersection(
            dialect.extras
        )
        """What a live call adds to the body, unless the server refuses it."""
        self.context_tokens: int | None = None
        """What a server that cuts prompts last said of its context."""
        self.key_variables = (model.api_key_env,) if model.api_key_env else host.key_variables
        self.pricing = pricing_of(model, self.control)
        self._takes = dialect.takes
        self._dialect = dialect
        self._controls = controls
        self._openings = openings
        # By the ids of the schema and the tools. Each entry holds both, so no id is reused.
        self._frames: dict[tuple[int, int, bytes, Extras | None], tuple[bytes, str, object]] = {}

    @property
    def rerouted_to(self) -> str | None:
        """The other model that answers under this one's retired name, at its maker's own API."""
        info = look_up(self.model.host.name, self.model.model)
        return info.rerouted_to if info else self.model.host.rerouted.get(self.model.model)

    def headers(self, api_key: str | None) -> dict[str, str]:
        return {"Content-Type": "application/json", **self._dialect.authorization(api_key)}

    def encode(self, prompt: Prompt) -> bytes:
        """Write the body that the request key is made from. Its bytes must never drift."""
        return self._body(prompt, None)

    def outgoing(self, prompt: Prompt, extras: Extras | None = None) -> bytes:
        """Write the body that is sent: with these extras, or else as a Batch line."""
        return self._body(prompt, self.extras - STREAMING if extras is None else extras)

    def size(self, prompt: Prompt, body: bytes) -> int:
        """The keyed body's length, with each file as the text that would take as many tokens."""
        files = prompt.attachments
        return len(body) + (
            _BYTES_PER_TOKEN * self._takes.tokens(files, self.model.model) if files else 0
        )

    def incoming(self, afford: Afford | None = None) -> Incoming:
        """Make a reader for one reply. `afford` is asked when a stream passes its output limit."""
        room = BYTES_PER_TOKEN * self.model.max_output_tokens
        return Incoming(self._dialect.assembler, partial(self._guard, afford), room)

    def _guard(self, afford: Afford | None, so_far: dict[str, Any]) -> int:
        tokens = tokens_in(so_far, self._dialect.read(so_far).reasoning)
        return room_left(*tokens, self.model.max_output_tokens, afford)

    def cached_prefix(self, prompt: Prompt) -> tuple[int, int] | None:
        """An id for the opening that this prompt has cached, and its size in characters."""
        if prompt.cache_marks and "cache" in self.extras:
            index, end, _ = prompt.cache_marks[-1]
            texts = [str(message["content"]) for message in prompt.messages[: index + 1]]
            texts[-1] = texts[-1][:end]
            return hash(tuple(texts)), sum(map(len, texts))
        if self._openings is None:
            return None
        shared = self._shared_opening(prompt, *self._dialect.split(prompt.messages))
        return shared[1:] if shared else None

    def _shared_opening(
        self, prompt: Prompt, system: str, turns: Turns
    ) -> tuple[int, int, int] | None:
        if self._openings is None or _has_calls(turns):
            return None
        # Tools come first in what is cached, so prompts with other tools share nothing.
        tools = str(hash(orjson.dumps(prompt.tools))) if prompt.tools and system else ""
        return self._openings.longest(tools + system, turns)

    def _body(self, prompt: Prompt, extras: Extras | None) -> bytes:
        system, turns = self._dialect.split(prompt.messages)
        shared = self._openings and self._shared_opening(prompt, system, turns)
        if files := prompt.attachments:
            self._takes.check(files, self.model.model)
            turns = self._dialect.with_files(turns, _hash if extras is None else _base64)
        marks: Marks = {}
        if _has_calls(turns):
            turns = self._dialect.with_calls(turns, self.control)
        elif extras and "cache" in extras:
            if prompt.cache_marks:
                marks = own_marks(prompt, len(turns))
            elif shared:
                marks = {shared[0]: [(sys.maxsize, {})]}
            elif not files and len(system) + sum(len(t["content"]) for t in turns) < _NEVER_CACHED:
                extras -= CACHING
        try:
            own = orjson.dumps(prompt.fields) if prompt.fields else b""
            which = id(prompt.schema), id(prompt.tools), own, extras
            frame = self._frames.get(which)
            if frame is None:
                if len(self._frames) >= _FRAMES_KEPT:
                    self._frames.clear()
                frame = self._frames[which] = (
                    *self._frame(prompt, extras),
                    (prompt.schema, prompt.tools),
                )
            opening, schema_in_words, _ = frame
            if schema_in_words:
                system = f"{system}\n\n{schema_in_words}" if system else schema_in_words
            conversation = self._dialect.conversation(system, turns)
            if marks:
                self._dialect.mark(conversation, marks)
            return opening + orjson.dumps(conversation)[1:]
        except orjson.JSONEncodeError as error:
            raise InputError(f"the prompt cannot be written as JSON: {error}.") from None

    def _frame(self, prompt: Prompt, extras: Extras | None) -> tuple[bytes, str]:
        """The body up to the conversation, and what the system message must add."""
        dialect, schema, is_sent = self._dialect, prompt.schema, extras is not None
        structure = Structure({})
        if schema is not None and self.model.schema_in_prompt:
            structure = Structure({}, in_words=True)
        elif schema is not None:
            structure = dialect.sent_structure(schema) if is_sent else dialect.structure(schema)
        fields, limit = self._own_fields(prompt)
        body = merged(
            dialect.settings(),
            dialect.limit(limit),
            structure.fields,
            dialect.extras["cache"] if extras and "cache" in extras else {},
            # Sorted, so that reordering a manifest's lines buys nothing again.
            *(dict(sorted(layer.items())) for layer in (self.model.fields, fields, self.control)),
            *(dialect.extras[extra] for extra in sorted(STREAMING & (extras or set()))),
        )
        if prompt.tools:
            body = merged(body, dialect.offer(prompt.tools, body))
        if is_sent:
            dialect.amend(body)
        in_words = instruction(schema) if schema is not None and structure.in_words else ""
        return orjson.dumps(body)[:-1] + b",", in_words

    def _own_fields(self, prompt: Prompt) -> tuple[dict[str, Any], int]:
        """A prompt's own fields and output limit, which may not raise its worst-case cost."""
        fields = {name: value for name, value in (prompt.fields or {}).items() if value is not None}
        limit = self.model.max_output_tokens
        for name in LIMIT_NAMES:
            asked = fields.pop(name, None)
            if asked is None:
                continue
            if type(asked) is not int or asked < 1:
                raise InputError(f'the request\'s "{name}" must be a whole number above 0.')
            limit = min(asked, limit)
        check_fields("the request", fields)
        check_beside_efforts("the request", fields, self._dialect, self._controls)
        if self.pricing and not self.model.price and (priced := dearer_field(self.model, fields)):
            raise InputError(
                f'the request has "{priced}", whose price the built-in table lacks. '
                f"Remove it, or give {self.model.name} a price."
            )
        return self._dialect.respell(fields), limit

    def decode(
        self, status: int, headers: Mapping[str, str], body: bytes, prompt: Prompt | None = None
    ) -> ParsedReply:
        """Read the reply to `prompt`. Never raises, whatever the bytes."""
        document = parse(body)
        reading = self.interpret(status, headers, document, body)
        if prompt and reading.usage and reading.outcome in REPLIES:
            read = reading.usage.input_tokens
            if (
                read
                and self._dialect.may_have_cut(document, read)
                and (why := why_cut(prompt, read, self.context_tokens))
            ):
                # Not the model's fault: with a larger context, the next run can have its answer.
                reading.outcome, reading.reason = "rejected", why
                reading.cause = Cause.PROMPT_TOO_LONG
        return reading

    def interpret(
        self, status: int, headers: Mapping[str, str], document: Any, body: bytes = b""
    ) -> ParsedReply:
        """Read a reply whose body is already parsed, as `decode` does."""
        if not 200 <= status < 300:
            refused = failure(status, headers, document, body)
            refused.stated_usd = self._dialect.stated_usd(table(document))
            return refused
        if type(document) is not dict:
            fault = "is not a JSON object" if body.strip() else "is empty"
            return ParsedReply("failed", reason=f"a success status came with a body that {fault}")
        reading, usage = self._dialect.read(document), self._dialect.usage(document)
        broken = string(document.get(BROKEN))
        error = document if document.get("error") or document.get("object") == "error" else None
        if not (usage and usage.output_tokens):
            error = error or passed_off_as_text(reading.text)
        if document.get(OVERRAN) is True:
            reading.outcome, reading.reason = "truncated", f"truncated: {broken}"
        elif broken or error:
            refusal = failure(status, headers, error) if error else None
            reading = _unfinished(reading, refusal, broken)
        elif reading.calls and reading.outcome == "answered":
            parts = self._dialect.original(document)
            reading.turn = turn_of(reading.text, reading.calls, self._dialect.author, parts)
        # A broken stream's counts are from before the break, and zeros beside a text are none.
        is_blank = usage and not (usage.input_tokens or usage.output_tokens) and reading.text
        stated = self._dialect.stated_usd(document)
        if usage and not (broken or is_blank):
            reading.usage, usage.billed_usd = usage, stated
            if self._openings:
                self._openings.served(usage)
        else:
            # A stream that broke may have stated a running total.
            reading.stated_usd = stated if error or not broken else None
            reading.seen_tokens = sum(tokens_in(document, reading.reasoning))
        # Azure names the dated model only in a header.
        reading.served_model = (
            header(headers, "x-ms-served-model")
            or reading.served_model
            or string(document.get("model"))
        )
        return reading

    def cost_usd(self, usage: Usage | None, at: datetime, batch: bool) -> float | None:
        """The charge that the reply states, else the listed one; None when neither is known."""
        if usage is None:
            return None
        return self.pricing.cost_usd(usage, at, batch) if self.pricing else usage.billed_usd

    def cache_saved_usd(self, usage: Usage | None, at: datetime, batch: bool) -> float | None:
        return self.pricing.cache_saved_usd(usage, at, batch) if self.pricing and usage else None

    def quota(self, headers: Mapping[str, str]) -> Quota | None:
        """Read the rate limits from a reply's headers."""
        return quota(headers, self._dialect.quota_headers)

    def request_id(self, headers: Mapping[str, str]) -> str | None:
        return request_id(headers)

    def quota_tokens(self, input_tokens: int, output_tokens: int | None) -> int:
        """What a call counts against tokens a minute; `output_tokens` is None before the reply."""
        return self._dialect.quota_tokens(input_tokens, output_tokens)


def _unfinished(arrived: ParsedReply, error: ParsedReply | None, broken: str | None) -> ParsedReply:
    """A failure that keeps what had arrived before it."""
    reading = error or ParsedReply("failed", reason=f"the stream broke: {broken}")
    reading.text, reading.reasoning = arrived.text or reading.text, arrived.reasoning
    reading.calls = arrived.calls
    reading.served_model = arrived.served_model
    if broken and reading.cause is None:
        reading.cause = Cause.STREAM_BROKEN
        # A request that the model had begun to answer was not an invalid one.
        if reading.outcome == "rejected" and (reading.text or reading.reasoning):
            reading.outcome = "failed"
    return reading


def _has_calls(turns: Turns) -> bool:
    # Calls come with a question and a result, so most prompts need no search.
    return len(turns) > 2 and any("tool_calls" in turn for turn in turns)


def _hash(file: Attachment) -> str:
    return file.sha256


def _base64(file: Attachment) -> str:
    return base64.b64encode(as_shown(file)).decode()


def arms_of(model: Model) -> list[Arm]:
    """Build a model's arms, the baseline first. An `InputError` starts with the key at fault."""
    host = model.host
    dialect = _DIALECTS[host.dialect or host.format](model)
    controls = controls_of(dialect)
    check_fields("fields", model.fields)
    check_beside_efforts("fields", model.fields, dialect, controls)
    for effort, fields in model.effort_fields.items():
        check_fields(f"effort_fields.{effort}", fields)
    known = dialect.info
    if known and model.max_output_tokens > known.max_output_tokens:
        raise InputError(
            f"max_output_tokens is above the {known.max_output_tokens:,} that {model.model} "
            "allows. Lower it."
        )
    if model.max_output_tokens < (least := host.least_output_tokens):
        raise InputError(f"max_output_tokens must be at least {least} for {host.name}. Raise it.")
    openings = None
    # A manifest's own marker for the whole prompt leaves no room for ours.
    if model.prompt_cache and dialect.least_cached_tokens and "cache_control" not in model.fields:
        least_characters = dialect.least_cached_tokens * _CHARACTERS_PER_TOKEN
        openings = SharedOpenings(least_characters, model.concurrency)
    arms = [Arm(dialect, effort, controls, openings) for effort in controls]
    if model.off_peak_only and arms[0].pricing is None:
        raise InputError(f"off_peak_only needs a price, and {model.model} has none. Set price.")
    return arms
