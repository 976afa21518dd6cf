"""Where a model is served."""

import re
from dataclasses import dataclass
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
    return tuple(dict.fromkeys(map(Address.parse, model.base_urls)))
