"""Where a model is served, and by what."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from effortlab_harness.manifest.model import Model, Server

_HOSTED = {
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
    "anthropic": "https://api.anthropic.com/v1",
    "deepseek": "https://api.deepseek.com",
}
_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")


@dataclass(frozen=True, slots=True)
class Address:
    """A base URL in one spelling, so that a trailing slash or a capital buys nothing again."""

    origin: str
    path: str
    query: str = ""

    @classmethod
    def parse(cls, url: str) -> "Address":
        parts = urlsplit(url)
        host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
        return cls(f"{parts.scheme}://{host}", _ROUTE.sub("", parts.path.rstrip("/")), parts.query)

    def url(self, route: str = "", query: str = "") -> str:
        joined = "&".join(filter(None, (self.query, query)))
        return f"{self.origin}{self.path}{route}" + (f"?{joined}" if joined else "")


def addresses_of(model: Model) -> tuple[Address, ...]:
    given = model.base_url or _HOSTED[model.provider]
    return tuple(dict.fromkeys(map(Address.parse, (given,) if isinstance(given, str) else given)))


def server_of(model: Model) -> Server | None:
    if model.server or model.provider not in ("openai", "compatible"):
        return model.server
    parts = urlsplit(addresses_of(model)[0].origin)
    host = parts.hostname or ""
    if host.endswith(".azure.com"):
        return "azure"
    if model.provider == "compatible":
        if f".{host}".endswith(".openrouter.ai"):
            return "openrouter"
        if host == "ollama.com" or parts.port == 11434:
            return "ollama"
    return None
