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


def addresses_of(model: Model, *, keyed: bool = False) -> tuple[Address, ...]:
    """The base address of each replica, completed with the path that its cloud needs.

    `keyed` gives the one that request keys hold, which has one path for all of a host's models.
    """
    addresses, host = [Address.parse(url) for url in model.base_urls], model.host
    if host.path and host.name == model.provider:
        short, rest = host.path
        if host.other_path and not keyed:
            pattern, other = host.other_path
            rest = rest if re.search(pattern, f"{addresses[0].origin} {model.model}") else other
        addresses = [
            replace(each, path=each.path + rest) if re.fullmatch(short, each.path) else each
            for each in addresses
        ]
    return tuple(dict.fromkeys(addresses))
