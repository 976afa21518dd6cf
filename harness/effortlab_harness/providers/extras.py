"""Name the additions to a request, such as streaming, that change neither answer nor key."""

import re
from typing import Literal

Extra = Literal["stream", "stream_options", "cache"]
Extras = frozenset[Extra]

STREAMING: Extras = frozenset({"stream", "stream_options"})
CACHING: Extras = frozenset({"cache"})

_REFUSALS = (400, 403, 404, 405, 406, 415, 422, 501)
"""The statuses that come before any work, so that another try is not a second purchase."""
_NAMED: tuple[tuple[Extras, re.Pattern[bytes]], ...] = (
    (CACHING, re.compile(rb"cache_control|prompt_cache")),
    (frozenset({"stream_options"}), re.compile(rb"stream_options|include_usage")),
    (STREAMING, re.compile(rb"\bstream", re.I)),
)


def refused(extras: Extras, status: int, body: bytes, *, own_route: bool) -> Extras:
    """Those of `extras` that an error may be about. `own_route`: streams have their own address."""
    # A complaint that quotes the model's own words came after the work, whatever words they are.
    if status in _REFUSALS and b"failed_generation" not in body:
        for named, wording in _NAMED:
            if named & extras and wording.search(body, 0, 2**16):
                return named & extras
    unserved = status in (406, 501) or (own_route and status in (404, 405))
    return extras & STREAMING if unserved else frozenset()
