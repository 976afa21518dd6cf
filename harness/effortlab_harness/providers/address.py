"""Work out the URLs at which a model is served."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from effortlab_harness.manifest.model import Model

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
    """The base address of each replica, completed with the path that its cloud needs."""
    addresses = [Address.parse(url) for url in model.base_urls]
    if model.host.path and model.host.name == model.provider:
        short, rest = model.host.path
        addresses = [
            replace(each, path=each.path + rest) if re.fullmatch(short, each.path) else each
            for each in addresses
        ]
    return tuple(dict.fromkeys(addresses))
