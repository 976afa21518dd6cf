"""Progress, plans and status, in words and tables for a terminal."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from effortlab.output.terminal import aligned, escape_controls, is_terminal
from effortlab_harness.dispatch import ModelProgress, Progress
from effortlab_harness.log import log

if TYPE_CHECKING:
    from effortlab_harness.runner import ArmPlan, Plan, RunStatus

LOG_SECONDS = 30.0


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unpriced"
    if 0 < usd < 0.0001:
        return "under $0.0001"
    return f"${usd:,.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def watching() -> Iterator[Callable[[Progress], None]]:
    """A live table on a terminal, and a log line now and then anywhere else."""
    if not is_terminal():
        yield _log_now_and_then()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)

    def show(progress: Progress) -> None:
        live.start()
        live.update(Text(_progress_table(progress)), refresh=True)

    try:
        yield show
    finally:
        live.stop()


def _log_now_and_then() -> Callable[[Progress], None]:
    due = time.monotonic() + LOG_SECONDS / 6

    def show(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + LOG_SECONDS
        for model in progress.models.values():
            if model.settled == model.cached == model.requests:
                continue
            held = model.standing(running=True)
            log(
                "progress",
                model=model.name,
                done=model.settled,
                of=model.requests,
                cached=model.cached,
                per_second=round(model.per_second, 1),
                cost_usd=model.cost_usd and round(model.cost_usd, 4),
                left=duration(model.seconds_left),
                **({"held_up": str(held)} if held.detail else {}),
            )

    return show


def _bar(model: ModelProgress, width: int = 16) -> str:
    filled = width * model.settled // max(model.requests, 1)
    return "#" * filled + "." * (width - filled)


PROGRESS_HEADS = ("model", "", "done", "cached", "rate", "spend", "left")


def progress_row(model: ModelProgress) -> list[str]:
    return [
        model.name,
        _bar(model),
        f"{model.settled:,}/{model.requests:,}",
        f"{model.cached:,}",
        f"{model.per_second:,.1f}/s",
        "-" if model.cost_usd is None else dollars(model.cost_usd),
        duration(model.seconds_left),
    ]


def _progress_table(progress: Progress) -> str:
    table = aligned(PROGRESS_HEADS, map(progress_row, progress.models.values()), left=2)
    return escape_controls("\n".join([table, *progress.notices(running=True)]))


def spend_omissions(progress: Progress) -> list[str]:
    """What a run's spend leaves out."""
    unpriced = [model.name for model in progress.models.values() if model.is_unpriced]
    parts = [f"no price is known for {', '.join(unpriced)}"] if unpriced else []
    if progress.unconfirmed_usd > 1e-9:
        most = dollars(progress.unconfirmed_usd)
        parts.append(f"up to {most} more may be billed, for calls that were cut off or are out")
    return parts


def describe_spend(progress: Progress) -> str:
    models = progress.models.values()
    is_whole = not any(model.is_unpriced for model in models)
    is_known = is_whole or any(model.cost_usd is not None for model in models)
    spent = f"{dollars(progress.cost_usd)} spent{' in all' * is_whole}"
    return "; ".join([*[spent] * is_known, *spend_omissions(progress)])


def summary(progress: Progress, simulated: bool) -> str:
    """How a run ended."""
    if progress.unfinished:
        return f"{progress.run}: nothing was bought. It is {progress.standing(running=False)}"
    if not progress.models:
        return f"{progress.run}: nothing is due."
    models = progress.models.values()
    counts = ", ".join(f"{n:,} {state}" for state, n in progress.counts.items() if n)
    if not counts:
        return f"{progress.run}: there is nothing to ask."
    cached = sum(model.cached for model in models)
    lines = [
        f"{progress.run}{' (simulated)' if simulated else ''}: {counts}; {cached:,} were cached; "
        f"{describe_spend(progress)}.",
        *progress.notices(running=False),
    ]
    if not progress.pending and (batches := progress.open_batches):
        lines.append(
            f"Paid for, but not collected: {', '.join(batches[:5])}. Run again, with the model, "
            f"address and key that sent it, or give it up with `effortlab release {batches[0]}`."
        )
    invalid, rejected = progress.counts["invalid"], progress.counts["rejected"]
    if invalid + rejected:
        share = (invalid + rejected) / sum(model.requests for model in models)
        lines.append(
            f"{invalid + rejected:,} of the requests ({share:.1%}) got no usable answer."
            + "".join(f" Most often: {reason}" for reason in progress.failures[:1])
        )
        steps = ["`effortlab status` lists the causes, and `effortlab show KEY` prints one"]
        steps += ["after a fix, `effortlab run --redo-invalid` asks the invalid again"] * bool(
            invalid
        )
        steps += ["the next run tries the rejected again"] * bool(rejected)
        lines.append(f"{'; '.join(steps)}.")
    return "\n".join(lines)


def describe_status(status: RunStatus) -> str:
    progress = status.progress
    state = status.standing.label
    if status.running and (left := progress.seconds_left):
        state += f", about {duration(left)} left"
    elif not status.running and progress.pending:
        state += f", with {progress.pending:,} pending"
    elif not status.running and (forward := status.study.get("forward")):
        missed = f"; missed: {', '.join(forward['missed'][-5:])}" if forward["missed"] else ""
        state = f"a forward run, last on {forward['last_morning']}{missed}; head {forward['head']}"
    # Few runs miss or skip a task, and the table should fit in 80 columns.
    counts = ["requests", "valid", "repaired", "invalid", "rejected"]
    counts += [state for state in ("missed", "skipped") if progress.counts[state]]
    heads = ("model", "effort", *counts, "pending")
    rows = [
        (
            model.name,
            arm.effort,
            *(f"{getattr(arm, count):,}" for count in counts),
            f"{arm.requests - arm.settled:,}",
        )
        for model in progress.models.values()
        for arm in model.arms.values()
    ]
    budget = "" if status.budget_usd is None else f"; the budget is {dollars(status.budget_usd)}"
    spend = describe_spend(progress) + budget
    return "\n".join(
        [
            f"{progress.run}{' (simulated)' if status.simulated else ''}: {state}.",
            aligned(heads, rows, left=2),
            f"{spend[0].upper()}{spend[1:]}.",
            *progress.notices(status.running),
            *(["Open batches:", _batches(status.batches)] if status.batches else []),
            *(f"Failed: {reason}" for reason in status.reasons),
            *(f"Check the treatment: {flag}." for flag in status.flags),
        ]
    )


def _batches(batches: Sequence[dict[str, object]]) -> str:
    heads = [name for name in batches[0] if name != "run"]
    return aligned(heads, [[str(batch[name]) for name in heads] for batch in batches], len(heads))


def _plan_row(model: str, effort: str, part: Plan | ArmPlan) -> list[str]:
    counts = (f"{count:,}" for count in (part.requests, part.cached, part.to_send))
    tokens = f"{_rounded(part.input_tokens)}/{_rounded(part.output_tokens)}"
    return [model, effort, *counts, tokens, *map(dollars, (part.likely_usd, part.worst_case_usd))]


def _rounded(count: int) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= 0.9995 * size:
            return f"{count / size:.3g}{unit}"
    return str(count)


def plan_as_json(plan: Plan) -> dict[str, object]:
    """Gather a plan's figures, with its verdict in a sentence and in a word."""
    headline = f"{plan.to_send:,} of {plan.requests:,} requests are left to buy"
    if plan.to_send and plan.likely_usd is not None:
        headline += f", for about {dollars(plan.likely_usd)}"
    return {"headline": f"{headline}.", "decision": plan.decision, **asdict(plan)}


def describe_plan(plan: Plan) -> str:
    counts = ("requests", "cached", "to send", "tokens in/out")
    rows = [_plan_row(arm.model, arm.effort, arm) for arm in plan.arms]
    rows.append(_plan_row("total", "", plan))
    lines = [aligned(("model", "effort", *counts, "likely", "at most"), rows, left=2)]
    if plan.cached + plan.to_send < plan.requests:
        lines.append(
            "The others repeat one of these, are already in an open batch, or are not needed."
        )
    lines += [f"{reason}." for reason in plan.changes]
    lines += [f"Note: {caution}" for caution in plan.cautions]
    if not plan.to_send:
        return "\n".join([*lines, "There is nothing to buy."])
    if plan.cache_saved_usd > 0:
        saved = dollars(plan.cache_saved_usd)
        lines.append(f"The likely cost allows for about {saved} saved by prompt caching.")
    lines.append(f"Allow about {duration(max(3600 * plan.hours, 1))}.")
    if any(arm.to_send and not arm.measured for arm in plan.arms):
        lines.append(
            "Tokens, likely cost and time are guesses until `run --limit 20` measures them."
        )
    if plan.likely_usd is None:
        lines.append("Give each unpriced model a `price` to see the cost.")
    elif plan.decision == "over_budget":
        lines.append(f"budget_usd will stop the run at {dollars(plan.budget_usd)}.")
    return "\n".join(lines)
