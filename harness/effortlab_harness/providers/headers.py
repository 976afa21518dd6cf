"""Read waits, rate limits and the request's id from a reply's headers."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from effortlab_harness.providers.documents import amount
from effortlab_harness.providers.reply import Quota

_REQUEST_IDS = ("x-request-id", "request-id", "x-ds-trace-id", "apim-request-id")
_OUTPUT_LIMIT = "anthropic-ratelimit-output-tokens-limit"
_UNIT_S = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d{1,12})?)(ms|s|m|h)")


def header(headers: Mapping[str, str], name: str) -> str | None:
    """A header's value as valid Unicode; HTTP clients keep bad bytes as lone surrogates."""
    value = headers.get(name)
    return value.encode("utf-8", "replace").decode("utf-8") if value else None


def request_id(headers: Mapping[str, str]) -> str | None:
    name = next(filter(headers.get, _REQUEST_IDS), None)
    return name and header(headers, name)


def duration_s(text: str | None) -> float | None:
    """Seconds in `48s`, `120ms`, `6m0s`, or Azure's bare number."""
    if not text:
        return None
    if spans := _SPAN.findall(text):
        return sum(float(number) * _UNIT_S[unit] for number, unit in spans)
    return amount(text)


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The longer of the stated delays: Azure has been seen to send two that disagree."""
    milliseconds = amount(headers.get("retry-after-ms"))
    delays = (milliseconds and milliseconds / 1000, _delay_s(headers.get("retry-after")))
    return max((delay for delay in delays if delay is not None), default=None)


def _delay_s(text: str | None) -> float | None:
    if not text:
        return None
    if (seconds := amount(text)) is not None:
        return seconds
    try:
        moment = parsedate_tz(text)
        return max(0.0, mktime_tz(moment) - time.time()) if moment else None
    except (ValueError, OverflowError):
        return None


def quota(headers: Mapping[str, str], names: tuple[str, str, str, str]) -> Quota | None:
    """Read the rate limits. `names` are the headers for the members of `Quota`, in order."""
    if names[0] not in headers and names[1] not in headers:
        return None
    requests, tokens, requests_left, tokens_left = (amount(headers.get(name)) for name in names)
    # A limit of zero means "not metered" on some gateways; it cannot be paced against.
    output = amount(headers.get(_OUTPUT_LIMIT))
    return Quota(requests or None, tokens or None, requests_left, tokens_left, output or None)
