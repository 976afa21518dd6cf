"""Classify a provider's error. Status alone misleads: a 429 can be final, and a 400 a bad key."""

import re
from collections.abc import Mapping
from typing import Any

from effortlab_harness.providers.documents import count, parse, string, table, tables
from effortlab_harness.providers.headers import duration_s, retry_after_s
from effortlab_harness.providers.reply import Cause, Outcome, ParsedReply

_LONGEST_MESSAGE = 400

_BY_CODE: dict[Outcome, set[str]] = {
    "fatal": {
        "insufficient_quota",
        "credit_balance_exhausted",
        "billing_error",
        "billing_hard_limit_reached",
        "billing_not_active",
        "organization_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "project_spend_limit_exceeded",
        "enforced_spend_limit_reached",
        "invalid_api_key",
        "authentication_error",
        "model_not_found",
        "API_KEY_INVALID",
        "FAILED_PRECONDITION",
        "exceeded_current_quota_error",
        "data_residency_mismatch",
    },
    "throttled": {"in_flight_budget_exhausted", "token_limit_exceeded"},
    "failed": {"capacity_exceeded", "resource_unavailable"},
    "rejected": {
        "context_length_exceeded",
        "exceed_context_size_error",
        "content_filter",
        "content_policy_violation",
        "invalid_prompt",
        "bio_policy",
        "misalignment_policy_violation",
    },
    "empty": {"json_validate_failed", "tool_use_failed", "output_parse_failed"},
}

# The status that an error stands for when it arrives inside a 200 or on a Batch line.
_IMPLIED_STATUS = {
    "invalid_request_error": 400,
    "invalid_request": 400,
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "permission_error": 403,
    "PERMISSION_DENIED": 403,
    "not_found_error": 404,
    "NOT_FOUND": 404,
    "request_too_large": 413,
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "slow_down": 429,
    "RESOURCE_EXHAUSTED": 429,
}
_GRPC_STATUS = {3: 400, 5: 404, 7: 403, 8: 429, 9: 402, 11: 400, 16: 401}

_FATAL = re.compile(
    r"You have reached your specified|Your credit balance is too low|Insufficient Balance"
    r"|(Incorrect|Invalid) API key",
    re.I,
)
_BAD_OUTPUT = re.compile(
    r"failed to (generate (a )?(valid )?json|call a function|parse tool call arguments)"
    r"|(model('s)? (output|response)|generated (json|output|text)) "
    r"(did not|does not|failed|is not valid|was not valid|could not be parsed)",
    re.I,
)
"""A complaint about what the model wrote, and not about what we sent."""
_ABOUT_AN_IMAGE = re.compile(r"(\w+_)?image(_\w+)?")
_DAILY = re.compile(r"per[ -]day|\((RPD|TPD)\)", re.I)
_TOO_LONG = re.compile(r"context|too (long|large)|token count", re.I)
_FILTERED = re.compile(r"content.?(filter|policy)|invalid.prompt|moderat", re.I)


def failure(
    status: int, headers: Mapping[str, str], document: Any, body: bytes = b""
) -> ParsedReply:
    """Read an error reply. `body` is quoted when it holds no error object."""
    error = _error_object(document)
    details = tables(error.get("details")) or [table(error.get("details"))]
    labels = [error.get(name) for name in ("code", "status", "type")]
    labels += [detail.get(name) for detail in details for name in ("reason", "error_code")]
    labels.append(table(error.get("metadata")).get("reason"))
    codes = [code for label in labels if (code := string(label))]
    message = string(error.get("message")) or body[:4096].decode("utf-8", "replace")
    message = " ".join(message.split())[:_LONGEST_MESSAGE]

    meant = _implied_status(error, codes) if status < 300 else status
    outcome = _outcome(meant, codes, message, error, details)
    if outcome == "rejected" and headers.get("x-should-retry") == "true":
        outcome = "failed"
    delays = [duration_s(string(detail.get("retryDelay"))) for detail in details]
    delays.append(retry_after_s(headers))
    label = " ".join([f"HTTP {status}" if status >= 300 else "error", *codes[:1]])
    return ParsedReply(
        outcome,
        string(error.get("failed_generation")),
        reason=f"{label[:100]}: {message}" if message else label[:100],
        retry_after_s=max((delay for delay in delays if delay is not None), default=None),
        cause=_cause(meant, f"{label}: {message}"),
    )


def passed_off_as_text(text: str | None) -> Any:
    """The error document that a gateway has put where the model's words should be, if it has."""
    document = table(parse(text.encode())) if text and '"error"' in text[:40] else {}
    return document if "message" in table(document.get("error")) else None


def _cause(status: int, wording: str) -> Cause | None:
    if _TOO_LONG.search(wording):
        return Cause.PROMPT_TOO_LONG
    if _FILTERED.search(wording):
        return Cause.CONTENT_FILTERED
    return Cause.FILE_NOT_READY if status in (400, 403, 404) and "file" in wording.lower() else None


def _error_object(document: Any) -> dict[str, Any]:
    outer = table(document) or next(iter(tables(document)), {})
    error = outer.get("error")
    if type(error) is str:
        return {"message": error}
    # Anthropic's Batch lines nest the error twice; older vLLM puts it at the top.
    return table(table(error).get("error")) or table(error) or outer


def _implied_status(error: dict[str, Any], codes: list[str]) -> int:
    number = count(error.get("code")) or 0
    if 400 <= number < 600:
        return number
    named = (_IMPLIED_STATUS[code] for code in codes if code in _IMPLIED_STATUS)
    if any(map(_ABOUT_AN_IMAGE.fullmatch, codes)):
        return 400
    return next(named, _GRPC_STATUS.get(number, 500))


def _outcome(
    status: int,
    codes: list[str],
    message: str,
    error: dict[str, Any],
    details: list[dict[str, Any]],
) -> Outcome:
    for outcome, known in _BY_CODE.items():
        if not known.isdisjoint(codes):
            return outcome
    if _FATAL.match(message):
        return "fatal"
    if status != 429 and ("failed_generation" in error or _BAD_OUTPUT.search(message)):
        return "empty"
    if status == 429:
        return _over_limit(message, details)
    if status >= 500 or status in (408, 409, 425, 498, 499):
        return "failed"
    if status == 403 and "reasons" in table(error.get("metadata")):
        return "rejected"  # OpenRouter's moderation, which concerns one prompt
    if status < 400 or status in (401, 402, 403, 404, 405, 407, 410):
        return "fatal"
    return "rejected"


def _over_limit(message: str, details: list[dict[str, Any]]) -> Outcome:
    # Gemini words every 429 like a billing problem; only the violated quota's id tells them apart.
    violations = [entry for detail in details for entry in tables(detail.get("violations"))]
    if violations:
        lasting = (
            "PerDay" in (string(entry.get("quotaId")) or "") or entry.get("quotaValue") == "0"
            for entry in violations
        )
        return "fatal" if any(lasting) else "throttled"
    if message.startswith("Request too large"):
        return "rejected"  # larger than a whole minute's allowance, so waiting cannot help
    return "fatal" if _DAILY.search(message) else "throttled"
