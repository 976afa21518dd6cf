"""Define what each wire format must supply, with the parts that the formats share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, ToolCall, Tools
from effortlab_harness.manifest.hosts import HOSTS, server_at
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers import media
from effortlab_harness.providers.caching import SYSTEM, Marks, in_parts
from effortlab_harness.providers.catalog import look_up
from effortlab_harness.providers.documents import amount, count, string, table
from effortlab_harness.providers.extras import Extra
from effortlab_harness.providers.fitting import all_required, fitted, tuples_as_lists
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import OPENAI_STRICT, translate
from effortlab_harness.providers.streams.base import Assembler

Turns = list[dict[str, Any]]

BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
EXPLICIT_CACHE = {"prompt_cache_options": {"mode": "explicit"}}
CHARGES_FOR_WRITES = re.compile(r"gpt-(5\.[6-9]|[6-9])")
"""Unless told otherwise, these write each long prompt to the cache, at a surcharge."""
CALL_ENDINGS = ("tool_calls", "tool_call", "tool_use", "function_call")
_TICKS_PER_USD = 10**10


@dataclass(frozen=True, slots=True)
class Structure:
    """How a schema is put to a provider."""

    fields: Mapping[str, Any]
    in_words: bool = False
    """The fields do not carry the schema, so it must follow the system message."""


class Dialect(ABC):
    """Writes requests and reads replies in one wire format, for one model."""

    format: str
    route: str
    """Follows the base URL."""
    stream_route: tuple[str, str] | None = None
    """The route and query of a stream, where it has its own."""
    key_header = "Authorization"
    assembler: type[Assembler]
    quota_headers = (
        "x-ratelimit-limit-requests",
        "x-ratelimit-limit-tokens",
        "x-ratelimit-remaining-requests",
        "x-ratelimit-remaining-tokens",
    )
    least_cached_tokens: int | None = None
    """The shortest opening that is worth a marker; None where we add none of our own."""
    unsent: tuple[str, ...] = ()
    """Fields that the provider refuses even at their default."""
    takes = media.OPENAI
    late_system_messages = True
    """Whether a system message may follow the start of the conversation."""
    tool_names = r"[\w-]{1,64}"

    def __init__(self, model: Model) -> None:
        self.model = model
        self.host = model.host
        self.info = look_up(self.host.catalog, re.sub(self.host.decoration, "", model.model))
        # Ollama speaks the other formats too.
        by_address = HOSTS[server_at("compatible", model.base_urls[0]) or self.host.name]
        self._cuts_prompts = self.host.cuts_prompts or by_address.cuts_prompts
        self.takes = replace(self.takes, **self.host.media)
        self.author = f"{self.format} {model.model}"
        """Names whoever can use the signatures in this model's replies."""
        self.extras: dict[Extra, Mapping[str, Any]] = {"stream": {"stream": True}}
        """The fields of each extra that the format has."""

    def authorization(self, api_key: str | None) -> dict[str, str]:
        """The headers that carry the API key."""
        if not api_key:
            return {}
        name = self.host.key_header or self.key_header
        if name == "Authorization" or (self.host.key_header and api_key.startswith("eyJ")):
            return {"Authorization": f"Bearer {api_key}"}
        return {name: api_key}

    @abstractmethod
    def level(self, level: str) -> Mapping[str, Any]:
        """The fields that ask for this effort."""

    def budget(self, tokens: int) -> Mapping[str, Any] | None:
        """The fields that allow so many reasoning tokens, where that can be asked."""
        return None

    def sampling_fault(self, reasons: set[bool]) -> str | None:
        """Why the model must get no temperature, given whether each arm is known to reason."""
        return None

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The fields of every request, which a manifest's `fields` may override."""

    @abstractmethod
    def limit(self, max_output_tokens: int) -> dict[str, Any]:
        """The fields that cap the output."""

    @abstractmethod
    def structure(self, schema: Mapping[str, Any]) -> Structure:
        """Say how to ask for a reply that fits `schema`."""

    def sent_structure(self, schema: Mapping[str, Any]) -> Structure:
        """As `structure`, for the body that is sent, which may improve on the one that is keyed."""
        if self.host.lacks_schemas and re.search(self.host.lacks_schemas, self.model.model):
            return self.in_words(schema)
        return self.structure(self.fit(schema))

    def in_words(self, schema: Mapping[str, Any]) -> Structure:
        """Ask for `schema` in the system message."""
        return Structure({}, in_words=True)

    def amend(self, body: dict[str, Any]) -> None:
        """Adjust a body on its way out to what the host takes. Its request key stays as it is."""
        for name in self.unsent:
            if body.get(name) == 1:
                del body[name]

    def offer(self, tools: Tools, request: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that offer `tools` beside the others of `request`.

        Raises `InputError` for a combination that the provider would refuse or ignore.
        """
        for function in tools.functions:
            if not re.fullmatch(self.tool_names, function["name"], re.ASCII):
                raise InputError(
                    f'{self.host.name} refuses the tool name "{function["name"][:80]}". Use up to '
                    "64 letters, digits, underscores and hyphens."
                )
        if tools.choice == "required" and (why := self.forcing_fault(request)):
            raise InputError(
                f'{self.model.model} cannot be made to call a tool{why}. Set tool_choice to "auto".'
            )
        fields = self.tool_fields(tools, request)
        # The provider's own tools, such as a web search, may be there already.
        return fields | {"tools": [*request.get("tools", ()), *fields["tools"]]}

    def forcing_fault(self, request: Mapping[str, Any]) -> str | None:
        """Why no call can be required in this request, as the end of a sentence."""
        return None if self.host.forces_tools else f" at {self.host.name}"

    @abstractmethod
    def tool_fields(self, tools: Tools, request: Mapping[str, Any]) -> dict[str, Any]:
        """Spell `tools` in this format."""

    @abstractmethod
    def with_calls(self, turns: Turns, control: Mapping[str, Any]) -> Turns:
        """Rewrite the turns of earlier calls and their results in this format."""

    @abstractmethod
    def original(self, document: dict[str, Any]) -> Any:
        """The parts of a reply of calls that the model must get back with the results."""

    def fit(self, schema: Mapping[str, Any]) -> Mapping[str, Any]:
        """Rewrite the schema so that the provider can enforce as much of it as possible."""
        strict = fitted(schema, all_required, tuples_as_lists)
        return strict if translate(strict, OPENAI_STRICT) else fitted(schema)

    @abstractmethod
    def conversation(self, system: str, turns: Turns) -> dict[str, Any]:
        """The fields that hold the system text and the turns."""

    def mark(self, conversation: dict[str, Any], marks: Marks) -> None:
        """Add cache markers, where the format has the extra "cache"."""
        messages = conversation["messages"]
        # Chat Completions has the system text as its first message.
        first_turn = int(messages[0]["role"] == "system")
        for index, own in marks.items():
            apart = index == SYSTEM and not first_turn
            holder, name = (
                (conversation, "system") if apart else (messages[first_turn + index], "content")
            )
            controls = [(end, self.marker(given)) for end, given in own]
            if holder.get(name):
                holder[name] = in_parts(holder[name], controls, "text")

    def marker(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The members that mark a part for the cache. `given` is the user's own, if any."""
        return {"cache_control": given if "type" in given else {"type": "ephemeral"}}

    @abstractmethod
    def read(self, document: dict[str, Any]) -> ParsedReply:
        """The outcome and texts of a success body with no top-level error."""

    @abstractmethod
    def usage(self, document: dict[str, Any]) -> Usage | None:
        """Read the token counts of a reply; None if it has none."""

    def stated_usd(self, document: dict[str, Any]) -> float | None:
        """The charge that a reply states, as xAI's and OpenRouter's do."""
        if type(usage := document.get("usage")) is not dict:
            return None
        if "cost_in_usd_ticks" in usage:
            ticks = amount(usage["cost_in_usd_ticks"])
            return ticks and ticks / _TICKS_PER_USD
        if not self.host.states_cost:
            return None
        cost = amount(usage.get("cost"))
        if not usage.get("is_byok"):
            return cost
        # With a key of one's own, OpenRouter's `cost` is only its fee.
        paid = amount(table(usage.get("cost_details")).get("upstream_inference_cost"))
        return paid + (cost or 0) if paid else None

    def may_have_cut(self, document: dict[str, Any], input_tokens: int) -> bool:
        """Whether this reply is from a server that shortens a prompt rather than refuse it."""
        return self._cuts_prompts

    def quota_tokens(self, input_tokens: int, output_tokens: int | None) -> int:
        """What a call counts against the limit of tokens a minute."""
        if self.host.reserves_output:
            return max(input_tokens, self.model.max_output_tokens)
        return input_tokens

    def respell(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Translate a prompt's own fields, which come in the spelling of Chat Completions."""
        return fields

    def _refuse(self, fields: dict[str, Any], *names: str) -> None:
        """Drop these fields where they hold their default, and refuse them otherwise."""
        for name in (*names, "logit_bias"):
            value = fields.pop(name, None)
            if value or (name == "seed" and value is not None):
                raise InputError(
                    f'the request has "{name}", for which {self.model.provider} has no place. '
                    "Remove it."
                )

    @abstractmethod
    def file_part(self, file: Attachment, data: str) -> dict[str, Any]:
        """Write a file as a message part. `data` is its base64 or, in the keyed body, its hash."""

    def text_part(self, text: str) -> dict[str, Any]:
        return {"type": "text", "text": text}

    def with_files(self, turns: Turns, data: Callable[[Attachment], str]) -> Turns:
        """Rewrite the turns that have files as lists of this format's parts."""

        def part(part: str | Attachment) -> dict[str, Any]:
            return (
                self.text_part(part) if isinstance(part, str) else self.file_part(part, data(part))
            )

        return [
            turn
            if type(turn["content"]) is str
            else turn | {"content": [*map(part, turn["content"])]}
            for turn in turns
        ]

    def split(self, messages: Sequence[Mapping[str, Any]]) -> tuple[str, Turns]:
        """Separate the opening system text from the turns after it."""
        system: list[str] = []
        turns: Turns = []
        for message in messages:
            role, content = message.get("role"), message.get("content")
            if type(content) is not str and Attachment not in map(type, content or ()):
                content = _text_of(content)
            if "tool_calls" in message or "tool_call_id" in message:
                turns.append(dict(message))
            elif role == "user" or role == "assistant":
                turns.append({"role": role, "content": content})
            elif role != "system" and role != "developer":
                raise InputError(f"a message has the role {role!r}; use system, user or assistant.")
            elif not turns:
                system.append(content if type(content) is str else _text_of(content))
            elif self.late_system_messages:
                turns.append({"role": "system", "content": content})
            else:
                raise InputError(
                    f"{self.model.provider} takes system messages only at the start; move it there."
                )
        if not turns:
            raise InputError("the prompt has no user message; add one.")
        return "\n\n".join(system), turns


def _text_of(content: Any) -> str:
    if isinstance(content, list | tuple) and all(
        isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content
    ):
        return "\n".join(part["text"] for part in content)
    raise InputError("a message's content is not text; only text can be sent.")


def data_uri(file: Attachment, data: str) -> str:
    return f"data:{file.media_type};base64,{data}"


def stop_sequences(stop: Any) -> Any:
    return [stop] if isinstance(stop, str) else stop


def ended(
    outcome: Outcome,
    why: object,
    text: str | None,
    reasoning: str | None,
    calls: list[ToolCall] | None = None,
) -> ParsedReply:
    """A reply that stopped for the provider's reason `why`. Unfinished text is kept as evidence."""
    if text is not None and text.isspace():
        text = None
    if outcome == "answered":
        if not calls and why in CALL_ENDINGS:
            return ParsedReply("empty", text, reasoning, "the reply's tool call is missing")
        if text or calls:
            return ParsedReply(outcome, text, reasoning, calls=calls or None)
        return ParsedReply("empty", None, reasoning, "the reply has no text")
    detail = " ".join(why.split())[:200] if isinstance(why, str) else "no reason given"
    return ParsedReply(
        outcome, text, reasoning, f"{_ENDINGS[outcome]} ({detail})", calls=calls or None
    )


_ENDINGS: dict[Outcome, str] = {
    "empty": "the reply is unusable",
    "truncated": "truncated at the output limit",
    "blocked": "refused or blocked",
    "failed": "the reply did not finish",
    "rejected": "the provider will not serve this request",
    "fatal": "the account is restricted",
}


def openai_choice(tools: Tools, named: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of either of OpenAI's APIs for which calls to make. `named` forces one tool."""
    fields: dict[str, Any] = {} if tools.parallel else {"parallel_tool_calls": False}
    if tools.choice != "auto":
        fields["tool_choice"] = {"type": "function", **named} if tools.only else tools.choice
    return fields


def unrecognised() -> ParsedReply:
    """The reading of a success body that holds no reply."""
    return ParsedReply("failed", reason="a success status came with a body that is not a reply")


def openai_usage(document: dict[str, Any], sent: str, made: str) -> Usage | None:
    """Token counts in either of OpenAI's APIs, which differ in the names `sent` and `made`."""
    usage = table(document.get("usage"))
    input_tokens, output_tokens = count(usage.get(sent)), count(usage.get(made))
    total = count(usage.get("total_tokens")) or 0
    if input_tokens is None or (output_tokens is None and total <= input_tokens):
        return None
    details = table(usage.get(f"{sent}_details"))
    cached = count(details.get("cached_tokens")) or count(usage.get("prompt_cache_hit_tokens")) or 0
    written = (
        count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")) or 0
    )
    lifetimes = table(details.get("cache_write_tokens_details"))
    reasoning = count(
        table(usage.get(f"{made}_details")).get("reasoning_tokens", usage.get("reasoning_tokens"))
    )
    # What is billed but itemised nowhere else shows in the total: mostly reasoning.
    beside = max(total - input_tokens - (output_tokens or 0), 0)
    if beside == cached + written:
        input_tokens, beside = input_tokens + beside, 0
    if output_tokens is not None:
        reasoning = reasoning or beside or reasoning
        if not total and reasoning and reasoning > output_tokens:
            beside = reasoning
    cached = min(cached, input_tokens)
    written = min(written, input_tokens - cached)
    return Usage(
        input_tokens,
        (output_tokens or 0) + beside,
        reasoning,
        cached,
        written,
        long_write_tokens=min(count(lifetimes.get("ttl_12h_tokens")) or 0, written),
        tier=string(document.get("service_tier")),
    )
