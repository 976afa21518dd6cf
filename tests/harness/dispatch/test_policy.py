"""The policy's rules, which live calls and Batch lines share."""

import pytest

from effortlab_harness.dispatch.policy import Failure, FailurePolicy, Reject, Retry, Stop
from effortlab_harness.dispatch.progress import ArmProgress, ModelProgress
from effortlab_harness.providers.reply import Cause, ParsedReply

FAILED, FATAL = ParsedReply("failed", reason="why"), ParsedReply("fatal", reason="why")


def policy_after(replies=0, failures=0, seconds=0.0):
    policy = FailurePolicy(ModelProgress("m", {"low": ArmProgress("low")}), outage_hours=12)
    for _ in range(replies):
        policy.on_success("low", failures, seconds)
    return policy


@pytest.mark.parametrize(
    ("status", "seconds", "usual_seconds", "billed"),
    [
        (None, 0.01, 0, False),
        (None, 0.6, 0, True),
        (None, 1, 60, False),
        (502, 0.1, 0, False),
        (502, 31, 600, True),
        (503, 1, 1, False),
        (503, 31, 1, True),
        (504, 0.01, 60, True),
        (200, 0.01, 60, True),
    ],
)
def test_a_failure_may_be_billed_if_the_model_had_time_to_run(
    status, seconds, usual_seconds, billed
):
    assert policy_after(50, 0, usual_seconds).may_be_billed(FAILED, status, seconds) == billed


def test_a_slow_refusal_is_free():
    assert not policy_after().may_be_billed(ParsedReply("throttled"), 429, 60)


@pytest.mark.parametrize(
    ("replies", "status", "seconds", "decision"),
    [
        (1, None, 5, Retry),
        (1, 404, 5, Retry),
        (1, 404, 301, Stop),
        (0, None, 0, Stop),
        (1, 401, 0, Stop),
        (1, 402, 0, Stop),
    ],
)
def test_a_bad_certificate_or_a_404_may_pass_once_the_model_has_answered(
    replies, status, seconds, decision
):
    failure = Failure(FATAL, "low", status, in_a_row=9, outage_seconds=seconds)
    assert isinstance(policy_after(replies).on_failure(failure), decision)


@pytest.mark.parametrize(
    ("others_needed", "own", "decision"),
    [(0, 7, Retry), (0, 8, Reject), (2, 40, Retry), (2, 50, Reject)],
)
def test_a_request_gets_more_tries_while_others_need_retries_too(others_needed, own, decision):
    failure = Failure(FAILED, "low", 500, failures=own, isolated_failures=own)
    assert isinstance(policy_after(100, others_needed).on_failure(failure), decision)


def test_a_refusal_is_judged_by_its_cause_and_not_by_its_words():
    worded = ParsedReply("rejected", reason="the context is too long")
    typed = ParsedReply("rejected", reason="no", cause=Cause.PROMPT_TOO_LONG)
    policy = policy_after(1)
    assert not isinstance(policy.on_failure(Failure(worded, "low")), Reject)
    assert policy.on_failure(Failure(typed, "low")) == Reject("no")
