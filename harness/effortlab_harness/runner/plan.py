"""What a run would buy, cost and take, worked out without sending anything."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from effortlab_harness.dispatch.limiter import lowest, quota_groups
from effortlab_harness.job import FollowUp, Job
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import Usage
from effortlab_harness.runner.listing import Listing
from effortlab_harness.runner.prepare import Prepared
from effortlab_harness.runner.protocol import edits_since, latest_revision
from effortlab_harness.runner.register import compare
from effortlab_harness.store.account import job_of, job_usd
from effortlab_harness.store.database import Connection
from effortlab_harness.store.handoffs import out_elsewhere

# Guesses for an arm with no stored replies. A pilot (`run --limit`) replaces them.
BYTES_PER_TOKEN = 3.0
OUTPUT_TOKENS = 1000
THINKING_SHARE = 0.4
"""Of max_output_tokens, for an arm that reasons."""
OUTPUT_TOKENS_PER_SECOND = 80
BATCH_HOURS = 24.0
_LEAST_CACHED_BYTES = 2000
_CACHE_SAMPLE_TASKS = 100
_UNTHINKING = ("none", "minimal", "off", "default")


@dataclass(frozen=True, slots=True)
class ArmPlan:
    """What a run would buy from one model at one effort."""

    model: str
    effort: str
    requests: int
    cached: int
    """Already settled or answered in the store, by any run."""
    to_send: int
    """Purchases: requests that share a key count once."""
    input_tokens: int
    output_tokens: int
    likely_usd: float | None
    worst_case_usd: float | None
    """Every call runs to max_output_tokens, and every re-ask is needed."""
    measured: bool
    """Whether the estimates come from this arm's stored replies."""
    cache_saved_usd: float = 0.0
    """What the provider's prompt cache takes off `likely_usd`, which already allows for it."""


@dataclass(frozen=True, slots=True)
class Plan:
    """What a run would buy, cost and take: the totals, and each arm's part."""

    run: str
    requests: int = 0
    cached: int = 0
    to_send: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    likely_usd: float | None = 0.0
    worst_case_usd: float | None = 0.0
    cache_saved_usd: float = 0.0
    hours: float = 0.0
    budget_usd: float | None = None
    spent_usd: float = 0.0
    """What already counts against the budget."""
    arms: list[ArmPlan] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """Why requests that this run had before are no longer cached."""
    cautions: list[str] = field(default_factory=list)

    @property
    def decision(self) -> str:
        """One of `nothing_to_buy`, `unpriced`, `uncapped`, `within_budget` and `over_budget`."""
        if not self.to_send:
            return "nothing_to_buy"
        if self.likely_usd is None:
            return "unpriced"
        if self.budget_usd is None:
            return "uncapped"
        total = self.spent_usd + self.likely_usd
        return "over_budget" if total > self.budget_usd else "within_budget"


def make_plan(
    con: Connection,
    prepared: Prepared,
    limit: int | None = None,
    sample: int | None = None,
    *,
    redo_invalid: bool = False,
) -> Plan:
    """Count what is cached and what is left to send, and estimate the cost and time of the rest."""
    manifest, job, arms, listing = prepared.manifest, prepared.job, prepared.arms, prepared.listing
    reopened = "'pending', 'rejected'" + ", 'invalid'" * redo_invalid
    rows = con.execute(
        f"""WITH replies AS (
            SELECT key, sum(input_tokens) / count(*) AS input, sum(output_tokens) AS output,
                sum(seconds) AS seconds,
                -- This run has judged its own live replies, so one with no verdict is asked again.
                bool_or(outcome = 'answered' AND (run <> $run OR batch IS NOT NULL)) AS answered
            FROM log_attempts WHERE outcome IN ('answered', 'empty', 'truncated', 'blocked')
            GROUP BY key
        ), listed AS (
            SELECT *, coalesce(state NOT IN ({reopened}), answered, false) AS cached,
                $idle OR key IN (SELECT key FROM open_batch_keys) AS claimed
            FROM {listing.table} LEFT JOIN replies USING (key)
            LEFT JOIN (SELECT key, state FROM verdicts WHERE run = $run) USING (key)
            WHERE (position < coalesce($limit, position + 1) OR position >= $follow_ups)
                AND {listing.in_sample(sample) if sample else "true"}
        )
        SELECT arm, count(*), count(*) FILTER (cached),
            count(*) FILTER (weight > 0 AND NOT (cached OR claimed)),
            avg(bytes) FILTER (weight > 0 AND NOT (cached OR claimed)),
            sum(input) / sum(bytes) FILTER (input IS NOT NULL), avg(output), avg(seconds),
            count(*) FILTER (weight > 0 AND position < $follow_ups AND NOT $idle
                AND coalesce(state IN ({reopened}), true)), avg(bytes)
        FROM listed GROUP BY arm ORDER BY arm""",
        {"run": manifest.name, "limit": limit, "follow_ups": job.follow_ups_from()}
        | {"idle": not job.buys or _is_settled(con, manifest, listing)},
    ).fetchall()
    rows = _with_follow_ups(rows, arms, job.follow_up())
    plans = [_plan_arm(arms[row[0]], job, manifest.reasks, *row[1:7]) for row in rows]
    seconds = {row[0]: row[7] for row in rows}
    by_arm = {arms[row[0]]: (plan, seconds[row[0]]) for row, plan in zip(rows, plans, strict=True)}
    has_work = any(plan.to_send for plan in plans)
    return Plan(
        run=manifest.name,
        requests=sum(plan.requests for plan in plans),
        cached=sum(plan.cached for plan in plans),
        to_send=sum(plan.to_send for plan in plans),
        input_tokens=sum(plan.input_tokens for plan in plans),
        output_tokens=sum(plan.output_tokens for plan in plans),
        likely_usd=_total([plan.likely_usd for plan in plans]),
        worst_case_usd=_total([plan.worst_case_usd for plan in plans]),
        cache_saved_usd=math.fsum(plan.cache_saved_usd for plan in plans),
        hours=_hours(by_arm),
        budget_usd=manifest.budget_usd,
        spent_usd=job_usd(con, manifest.name),
        arms=plans,
        cautions=[
            *(
                f"Its work in {each.place} is not collected, so a run would refuse. See `status`."
                for each in out_elsewhere(con)
                if job_of(each.run) == job_of(manifest.name)
            ),
            *job.facts().get("cautions", ()),
            *(job.plan_notes(max(plan.requests for plan in plans)) if has_work else ()),
        ],
        changes=_explain_changes(con, manifest, job, listing),
    )


def _with_follow_ups(
    rows: list[tuple[Any, ...]], arms: Sequence[Arm], follow_up: FollowUp | None
) -> list[tuple[Any, ...]]:
    """Add to the counts of each arm a follow-up, such as a judge's, for each answer to come."""
    if not follow_up or not (calls := sum(coming for *_, coming, _ in rows)):
        return rows
    size = calls * follow_up.added_bytes + sum(
        coming * (prompt_bytes + BYTES_PER_TOKEN * min(output or OUTPUT_TOKENS, OUTPUT_TOKENS))
        for *_, output, _, coming, prompt_bytes in rows
    )
    at = [(arm.model.name, arm.effort) for arm in arms].index(follow_up[:2])
    by_arm = {row[0]: row for row in rows}
    _, requests, cached, to_send, mean_bytes, *rest = by_arm.get(at, (at, 0, 0, 0, *[None] * 4))
    mean_bytes = (size + to_send * (mean_bytes or 0)) / (to_send + calls)
    by_arm[at] = (at, requests + calls, cached, to_send + calls, mean_bytes, *rest)
    return [by_arm[arm] for arm in sorted(by_arm)]


def _is_settled(con: Connection, manifest: Manifest, listing: Listing) -> bool:
    """Whether the run skipped what it lacks, and nothing has changed since."""
    last = latest_revision(con, manifest.name)
    if not (last and last.is_settled and last.listing == listing.digest):
        return False
    return all(edit.kind == "transport" for edit in edits_since(last, manifest))


def _total(amounts: list[float | None]) -> float | None:
    return None if None in amounts else math.fsum(amount or 0.0 for amount in amounts)


def _plan_arm(
    arm: Arm,
    job: Job,
    reasks: int,
    requests: int,
    cached: int,
    to_send: int,
    mean_bytes: float | None,
    tokens_per_byte: float | None,
    mean_output: float | None,
) -> ArmPlan:
    model, size = arm.model, math.ceil(mean_bytes or 0)
    thinking = 0 if arm.effort in _UNTHINKING else THINKING_SHARE * model.max_output_tokens
    guess = min(OUTPUT_TOKENS + thinking, model.max_output_tokens)
    usage = Usage(
        input_tokens=round(size * (tokens_per_byte or 1 / BYTES_PER_TOKEN)),
        output_tokens=round(guess if mean_output is None else mean_output),
    )
    likely = worst = None if to_send else 0.0
    saved, most, to_send = 0.0, to_send, job.likely_purchases(model.name, arm.effort, to_send)
    if arm.pricing:
        if size >= _LEAST_CACHED_BYTES:
            read, written = _cache_shares(arm, job, to_send)
            usage.cached_tokens = int(read * usage.input_tokens)
            usage.cache_write_tokens = int(written * usage.input_tokens)
        batch, at = model.delivery == "batch", datetime.now(UTC)
        if model.off_peak_only:
            at = datetime.fromtimestamp(at.timestamp() + arm.pricing.seconds_to_off_peak(at), UTC)
        likely = to_send * arm.pricing.cost_usd(usage, at, batch)
        saved = to_send * (arm.cache_saved_usd(usage, at, batch) or 0.0)
        calls = most * (1 + reasks)
        worst = calls * arm.pricing.worst_case_usd(size, model.max_output_tokens, batch)
    return ArmPlan(
        model.name,
        arm.effort,
        requests,
        cached,
        to_send,
        to_send * usage.input_tokens,
        to_send * usage.output_tokens,
        likely,
        worst,
        measured=mean_output is not None,
        cache_saved_usd=saved,
    )


def _cache_shares(arm: Arm, job: Job, to_send: int) -> tuple[float, float]:
    """Estimate from the first tasks how much input the prompt cache reads, and writes."""
    seen: set[int] = set()
    read = written = total = 0
    for task in itertools.islice(job.tasks(), min(to_send, _CACHE_SAMPLE_TASKS)):
        total += len(arm.encode(task.prompt))
        if prefix := arm.cached_prefix(task.prompt):
            name, characters = prefix
            read += characters * (name in seen)
            written += characters * (name not in seen)
            seen.add(name)
    total = max(total, read + written, 1)
    return read / total, written / total


def _hours(plans: dict[Arm, tuple[ArmPlan, float | None]]) -> float:
    """Estimate the run's length. Quotas run side by side, so the slowest sets it."""
    hours = [0.0]
    for models in quota_groups(list(plans)):
        calls = tokens = call_seconds = 0.0
        for arm, (plan, seconds) in plans.items():
            if arm.model not in models or not plan.to_send:
                continue
            if arm.model.delivery == "batch":
                hours.append(arm.model.deadline_hours or BATCH_HOURS)
                continue
            each = (plan.input_tokens // plan.to_send, plan.output_tokens // plan.to_send)
            calls += plan.to_send
            tokens += plan.to_send * arm.quota_tokens(*each)
            call_seconds += plan.to_send * (seconds or 1 + each[1] / OUTPUT_TOKENS_PER_SECOND)
        hours += [
            call_seconds / min(model.concurrency for model in models) / 3600,
            calls / (lowest(model.requests_per_minute for model in models) or math.inf) / 60,
            tokens / (lowest(model.tokens_per_minute for model in models) or math.inf) / 60,
        ]
    return max(hours)


def _explain_changes(con: Connection, manifest: Manifest, job: Job, listing: Listing) -> list[str]:
    last = latest_revision(con, manifest.name)
    if last is None or last.listing == listing.digest:
        return []
    changes, edits = compare(con, manifest.name, job, listing), edits_since(last, manifest)
    hashes = job.hashes()
    files = [
        f"{n} changed" for n in {**last.hashes, **hashes} if hashes.get(n) != last.hashes.get(n)
    ]
    in_models = [
        str(edit)
        for edit in edits
        if edit.key.startswith("models.") and (edit.kind != "transport" or "base_url" in edit.key)
    ]
    elsewhere = [str(edit) for edit in edits if edit.key.startswith(("study.", "prompts."))]

    def because(causes: list[str], otherwise: str) -> str:
        return "; ".join(causes) or otherwise

    reasons = []
    if changes.new_prompt:
        cause = because(elsewhere + files, "the input data changed")
        reasons.append(
            f'{changes.new_prompt:,} requests have a new prompt, first in "{changes.example}": '
            f"{cause}"
        )
    if changes.new_settings:
        cause = because(in_models + elsewhere + files, "their schema or request fields changed")
        reasons.append(
            f"{changes.new_settings:,} requests have a new key, not a new prompt: {cause}"
        )
    if changes.added:
        cause = because(in_models + elsewhere, "the input has grown")
        reasons.append(f"{changes.added:,} requests are new: {cause}")
    if changes.removed:
        reasons.append(f"{changes.removed:,} requests are no longer wanted; their replies are kept")
    return reasons
