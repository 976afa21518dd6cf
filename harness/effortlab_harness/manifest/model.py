"""`[[models]]`: whom to ask, and how fast."""

import re
from collections.abc import Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from effortlab_harness.manifest.host import Host
from effortlab_harness.manifest.hosts import HOSTS, PROVIDERS, SERVERS, behind, server_at
from effortlab_harness.manifest.section import Section

if TYPE_CHECKING:
    Provider = str
    Server = str
else:
    Provider, Server = Literal[PROVIDERS], Literal[SERVERS]

_FRAMING_HEADERS = ("content-length", "content-type", "transfer-encoding", "connection")
_SECRET_HEADER = re.compile(r"(authorization|key|token|secret|password|cookie)$", re.I)


class Price(Section):
    """USD per million tokens."""

    input: NonNegativeFloat = Field(description="Price of prompt tokens in a live call.")
    output: NonNegativeFloat = Field(description="Price of output tokens, reasoning included.")
    cached_input: NonNegativeFloat | None = Field(
        None, description="Price of prompt tokens read from the provider's cache; else `input`."
    )
    cache_write: NonNegativeFloat | None = Field(
        None,
        description="Price of prompt tokens written to the provider's cache; else 1.25 times "
        "`input` for openai and anthropic, and `input` for the rest.",
    )
    batch_factor: float = Field(
        0.5, ge=0, le=1, description="The share of these prices that a Batch line costs."
    )
    off_peak_factor: float = Field(
        1.0, ge=0, le=1, description="The share that is due outside DeepSeek's peak hours."
    )


class Model(Section):
    name: str = Field(
        "",
        min_length=1,
        description="The `model` column of the views; unique. Else `model`, after its last slash.",
    )
    provider: Provider = Field(
        description="The service, or `compatible` for any server of Chat Completions. It may "
        'instead open `model`, as in `"openai/gpt-5.6-luna"`.'
    )
    model: str = Field(
        min_length=1, description="The provider's name for the model; on Azure, the deployment."
    )
    server: Server | None = Field(
        None,
        description="Which compatible server this is, so that its quirks are met. OpenRouter, "
        "Azure and Ollama are recognised by their usual addresses.",
    )
    efforts: tuple[str, ...] = Field(
        (),
        description="One arm each; the first is the baseline. Left out, the one arm is `default` "
        "and sends no reasoning control.",
    )
    effort_fields: dict[str, dict[str, Any]] = Field(
        {}, description="The request fields of an effort, sent in place of the built-in control."
    )
    thinking_budgets: dict[str, NonNegativeInt] = Field(
        {}, description="The reasoning tokens that an effort may spend, for models with a budget."
    )
    fields: dict[str, Any] = Field(
        {}, description="Further request fields for every arm, in the provider's own dialect."
    )
    schema_in_prompt: bool = Field(
        False,
        description="Put the reply's schema in the system message, for a model or an account that "
        "has no structured output.",
    )
    max_output_tokens: PositiveInt = Field(
        8000, description="The output limit of every arm, reasoning included."
    )
    identity: str | None = Field(
        None,
        min_length=1,
        description="Stands for the provider and base URL in request keys, so that a server can "
        "move without its answers being bought again.",
    )
    snapshot: str | None = Field(
        None,
        min_length=1,
        description="Any text, such as today's date. It is never sent, but enters the request "
        "keys, so a model whose alias moves is asked afresh for each snapshot.",
    )
    knowledge_cutoff: date | None = Field(
        None,
        description="The last day of the training data; reports split their sample there. It is "
        "in no request, so changing it buys nothing.",
    )

    base_url: str | tuple[str, ...] | None = Field(
        None, description="The address up to and including the version, or a list of replicas."
    )
    api_key_env: str | None = Field(
        None,
        description="The environment variable that holds the key; else the provider's usual one. "
        "`compatible` sends no key unless this is set.",
    )
    api_key_command: tuple[str, ...] = Field(
        (),
        description="A command that prints a token, in place of a key. It is run again every five "
        "minutes, before a JWT expires, and after a 401.",
    )
    headers: dict[str, str] = Field(
        {}, description="Further HTTP headers. They are stored with the run, so give no secret."
    )
    header_env: dict[str, str] = Field(
        {}, description="Headers whose values are secret, each with the variable that holds it."
    )
    delivery: Literal["live", "batch"] = Field(
        "live",
        description="`batch` uses the Batch API of openai, gemini, anthropic, azure or groq.",
    )
    stream: bool = Field(
        True,
        description="Stream live calls, so that no gateway cuts a long one for its silence. "
        "Replies are stored whole either way.",
    )
    prompt_cache: bool = Field(
        True,
        description="Ask OpenAI and Anthropic to cache a long opening that prompts share, and "
        "pass on your own cache markers.",
    )
    poll_seconds: PositiveFloat = Field(60, description="How often an open batch is looked at.")
    deadline_hours: PositiveFloat | None = Field(
        None,
        description="This long after the first batch, the open ones are cancelled and collected, "
        "and the rest goes live.",
    )
    batch_requests: PositiveInt = Field(
        10_000, description="The most requests in one batch; the provider's own cap also holds."
    )
    batch_queued_tokens: PositiveInt | None = Field(
        None, description="The most input tokens in open batches; else learnt from refusals."
    )
    concurrency: PositiveInt = Field(64, description="The most live calls in flight.")
    requests_per_minute: PositiveFloat | None = Field(
        None, description="A limit on live calls; else learnt from headers and 429s."
    )
    tokens_per_minute: PositiveFloat | None = Field(
        None, description="A limit on tokens, counted by the provider's rule; else learnt."
    )
    quota: str | None = Field(
        None, description="Models that give the same name here share their limits."
    )
    timeout_seconds: PositiveFloat = Field(
        1800, description="The total deadline of one call, from sending to the last byte."
    )
    off_peak_only: bool = Field(False, description="Wait out DeepSeek's peak hours.")
    price: Price | None = Field(
        None, description="USD per million tokens, in place of the built-in table."
    )

    @property
    def base_urls(self) -> tuple[str, ...]:
        given = self.base_url or HOSTS[self.provider].base_url or ()
        return (given,) if isinstance(given, str) else given

    @property
    def served_by(self) -> str | None:
        """`server`, or else the one that is known by its address."""
        return self.server or server_at(self.provider, self.base_urls[0])

    @property
    def host(self) -> Host:
        server, host = self.served_by, HOSTS[self.provider]
        if host.family and host.family[0] in self.model:
            return host.family[1]
        return (behind(self.provider, server) if server else None) or host

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, given: Any) -> Any:
        """One string, such as "openai/gpt-5.6-luna", can stand for the first three keys."""
        table = {"model": given} if isinstance(given, str) else given
        if not isinstance(table, Mapping) or not isinstance(model := table.get("model"), str):
            return given
        if "provider" not in table and (table is not given or "/" in model):
            provider, _, model = model.strip().partition("/")
            if provider.lower() not in HOSTS or not model:
                raise ValueError(
                    'names no provider; write it as "openai/gpt-5.6-luna", with one of '
                    + ", ".join(PROVIDERS)
                )
            table = {**table, "provider": provider.lower(), "model": model}
        return {"name": model.rpartition("/")[2] or model, **table}

    @field_validator("snapshot", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, date | int) else given

    @field_validator("efforts")
    @classmethod
    def _distinct(cls, efforts: tuple[str, ...]) -> tuple[str, ...]:
        for effort in efforts:
            if not effort.strip():
                raise ValueError("has an empty name; name each effort")
            if efforts.count(effort) > 1:
                raise ValueError(f'has "{effort}" twice; list each effort once')
        return efforts

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None:
            _check_variable(name)
        return name

    @field_validator("headers", "header_env")
    @classmethod
    def _plain_headers(cls, headers: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise ValueError("has a name that no header can have; use letters, digits and -")
            if name.lower() in _FRAMING_HEADERS:
                raise ValueError(f'has "{name}", which each call sets for itself; remove it')
            if info.field_name == "header_env":
                _check_variable(value)
            elif _SECRET_HEADER.search(name):
                raise ValueError(
                    f'has "{name}", whose value would be stored with the run; put it in a '
                    f'variable, and write header_env = {{ "{name}" = "THE_VARIABLE" }}'
                )
            elif not (value.isascii() and value.isprintable()):
                raise ValueError(f'has a line break or a character beyond ASCII in "{name}"')
        return headers

    @field_validator("base_url")
    @classmethod
    def _plain_addresses(cls, given: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        if given == ():
            raise ValueError("is an empty list; give at least one address")
        for url in (given,) if isinstance(given, str) else given or ():
            _check_address(url)
        return given

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        for key in ("effort_fields", "thinking_budgets"):
            for effort in getattr(self, key):
                if effort not in self.efforts:
                    raise ValueError(f'{key} has "{effort}", which efforts lacks; add it there')
        for effort in self.effort_fields:
            if effort in self.thinking_budgets:
                raise ValueError(
                    f'effort_fields and thinking_budgets both set "{effort}"; keep one'
                )
        if not self.base_urls:
            example = HOSTS[self.provider].example_url
            raise ValueError(f'base_url is missing; give one such as "{example}"')
        if self.api_key_env and self.api_key_command:
            raise ValueError("api_key_env and api_key_command are both set; keep one")
        if self.server and not behind(self.provider, self.server):
            raise ValueError(f'server "{self.server}" needs provider = "compatible"')
        if self.server and self.base_url is None:
            raise ValueError(f'base_url is missing; server "{self.server}" needs one')
        if self.delivery == "batch" and not self.host.batch:
            raise ValueError(
                f'delivery is "batch", but {self.provider} has no Batch API of a known shape; '
                'use "live"'
            )
        if self.off_peak_only and not self.host.peak_hours:
            raise ValueError("off_peak_only is for deepseek, whose prices vary by hour; remove it")
        return self


def _check_variable(name: str) -> None:
    # The value is never repeated: it may be the key itself.
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or (
        re.search(r"[A-Za-z0-9]{24}", name) and not name.isupper()
    ):
        raise ValueError("must be the name of an environment variable, not the key itself")


def _check_address(url: str) -> None:
    """The manifest is stored and reported, so neither it nor these messages may hold a secret."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if "@" in url.partition("//")[2].partition("/")[0] or (
        usable and any(name != "api-version" for name, _ in parse_qsl(parts.query, True))
    ):
        raise ValueError(
            "carries a user name, password or query, which would be stored with the run; "
            "remove it, and name the key's variable in api_key_env"
        )
    if not usable or parts.fragment or re.search(r"\s", url):
        raise ValueError('must be an address such as "http://127.0.0.1:8000/v1"')


TRANSPORT_KEYS = frozenset(
    {
        "base_url",
        "api_key_env",
        "api_key_command",
        "headers",
        "header_env",
        "delivery",
        "stream",
        "prompt_cache",
        "poll_seconds",
        "deadline_hours",
        "batch_requests",
        "batch_queued_tokens",
        "concurrency",
        "requests_per_minute",
        "tokens_per_minute",
        "quota",
        "timeout_seconds",
        "off_peak_only",
        "price",
    }
)
"""Editing one of these is a transport-only amendment, unless it changes a request key."""
