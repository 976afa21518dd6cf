"""Where each run in a store stands, and why anything is not moving."""

from dataclasses import asdict, dataclass, field
from typing import Any

import orjson

from effortlab_harness.dispatch.progress import ArmProgress, ModelProgress, Progress, live_runs
from effortlab_harness.dispatch.standing import KILLED_NOTE, Reason, Standing
from effortlab_harness.store import schema
from effortlab_harness.store.database import Connection
from effortlab_harness.store.failures import failures_by_cause
from effortlab_harness.store.handoffs import Handoff, lost_journals, out_elsewhere
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.queries import Record, records, spend
from effortlab_harness.store.reader import connect
from effortlab_harness.store.steps import stale_steps

FLAGS_WHILE_RUNNING = 50_000
"""A running job with more requests is not checked for treatment flags, so that status is quick."""
_CAUSES_SHOWN = 5


@dataclass(slots=True)
class RunStatus:
    """One run as `status` and the viewer show it."""

    progress: Progress
    running: bool
    simulated: bool
    budget_usd: float | None
    batches: list[dict[str, Any]] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    """The commonest causes of invalid and rejected requests."""
    study: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """The fields that the studies add: the run's row in each view named `<field>_status`."""

    @property
    def standing(self) -> Standing:
        return self.progress.standing(self.running)

    def as_json(self) -> dict[str, Any]:
        models = self.progress.models.values()
        costs = [model.cost_usd for model in models if model.cost_usd is not None]
        return {
            "run": self.progress.run,
            "running": self.running,
            "state": asdict(self.standing),
            "simulated": self.simulated,
            "requests": sum(model.requests for model in models),
            **self.progress.counts,
            "cost_usd": sum(costs) if costs else None,
            "unconfirmed_usd": self.progress.unconfirmed_usd,
            "unpriced_models": [model.name for model in models if model.is_unpriced],
            "budget_usd": self.budget_usd,
            "models": [
                {
                    "model": model.name,
                    "cost_usd": model.cost_usd,
                    "in_flight": model.in_flight,
                    "per_second": model.per_second,
                    "held_up_by": model.note,
                    "state": asdict(model.standing(self.running)),
                    "arms": [_arm_json(arm) for arm in model.arms.values()],
                }
                for model in models
            ],
            "open_batches": self.batches,
            "treatment_flags": self.flags,
            "failures": self.reasons,
            **self.study,
        }


def _arm_json(arm: ArmProgress) -> dict[str, Any]:
    counts = {name: value for name, value in asdict(arm).items() if name != "cached"}
    return {**counts, "pending": arm.requests - arm.settled}


def read_status(layout: Layout, memory_mb: int = 1024) -> list[RunStatus]:
    """Read every run of a store, oldest first."""
    return read_store_status(layout, memory_mb)[0]


def read_store_status(
    layout: Layout, memory_mb: int = 1024
) -> tuple[list[RunStatus], list[Handoff]]:
    """Read every run of a store, and the work whose records it lacks."""
    layout.require()
    views = {v.removesuffix("_status"): v for v in schema.view_names() if v.endswith("_status")}
    before = live_runs(layout)
    with connect(layout.database, lean=True, memory_mb=memory_mb, creates=False) as con:
        # A run that starts or ends meanwhile would otherwise pass for one that was killed.
        live = before | live_runs(layout)
        runs = con.execute(
            "SELECT run, simulated, settings, arms FROM runs ORDER BY started_at"
        ).fetchall()
        statuses = [
            _status(con, run, simulated, orjson.loads(settings), orjson.loads(arms), live.get(run))
            for run, simulated, settings, arms in runs
        ]
        stale = stale_steps(con)
        for status in statuses:
            status.progress.unfinished = stale.get(status.progress.run)
            for name, view in views.items():
                status.study[name] = next(iter(_records(con, view, status.progress.run)), None)
        out = [each for each in out_elsewhere(con) if each.kind == "store" or each.run not in live]
        return statuses, [*lost_journals(con, layout), *out]


def _is_large(progress: Progress) -> bool:
    return sum(model.requests for model in progress.models.values()) > FLAGS_WHILE_RUNNING


def _status(
    con: Connection,
    run: str,
    simulated: bool,
    settings: dict[str, Any],
    arms: list[dict[str, Any]],
    live: Progress | None,
) -> RunStatus:
    # A run that has only just started has published no counts.
    progress = live if live and live.models else _stored_progress(con, run, arms)
    status = RunStatus(progress, live is not None, simulated, settings["budget_usd"])
    status.batches = _records(con, "open_batches", run)
    if not live:
        progress.open_batches = [batch["batch"] for batch in status.batches]
        for name, stop in last_stops(con, run).items():
            if (model := progress.models.get(name)) and model.pending:
                model.hold_up(*stop)
    if live and _is_large(live):
        return status
    flags = con.execute(
        "SELECT model, effort, flag FROM treatment_flags WHERE run = ? ORDER BY ALL", [run]
    )
    status.flags = [f"{model} at {effort} {flag}" for model, effort, flag in flags.fetchall()]
    if progress.counts["invalid"] + progress.counts["rejected"]:
        status.reasons = commonest_failures(con, run)
    return status


def commonest_failures(con: Connection, run: str) -> list[str]:
    """A line for each of the commonest causes of failure, and one that counts the rest."""
    causes = failures_by_cause(con, run, _CAUSES_SHOWN)
    rest = causes[0].of_all - sum(cause.requests for cause in causes) if causes else 0
    return [*map(str, causes), *[f"{rest:,} more, for other reasons"] * bool(rest)]


def last_stops(con: Connection, run: str) -> dict[str, tuple[str | None, Reason | None]]:
    """Why each model's part of the run last ended, as `ModelProgress.hold_up` takes it."""
    query = "SELECT model, arg_max((reason, kind), stopped_at) FROM log_stops WHERE run = ?"
    # Stores of formats 1 and 2 have the words alone.
    return {
        model: (note, Reason.KILLED if note == KILLED_NOTE else Reason.named(kind))
        for model, (note, kind) in con.execute(f"{query} GROUP BY model", [run]).fetchall()
    }


def _records(con: Connection, view: str, run: str) -> list[Record]:
    return records(con, f"FROM {view} WHERE run = ?", [run])


def _stored_progress(con: Connection, run: str, arms: list[dict[str, Any]]) -> Progress:
    progress = Progress(run)
    counts = con.execute(
        "SELECT model, effort, state, count(*) FROM states WHERE run = ? GROUP BY ALL", [run]
    ).fetchall()
    in_order = [(arm["model"], arm["effort"], "pending", 0) for arm in arms]
    for name, effort, state, count in in_order + counts:
        model = progress.models.setdefault(name, ModelProgress(name, {}))
        arm = model.arms.setdefault(effort, ArmProgress(effort))
        arm.requests += count
        if state != "pending":
            setattr(arm, state, count)
    paid = spend(con, run)
    progress.unconfirmed_usd = paid.unconfirmed_usd
    for name, cost_usd in paid.cost_usd.items():
        progress.models.setdefault(name, ModelProgress(name, {})).cost_usd = cost_usd
    buyers = con.execute("SELECT DISTINCT model FROM log_attempts WHERE run = ?", [run]).fetchall()
    for name in progress.models.keys() - {name for (name,) in buyers}:
        for arm in progress.models[name].arms.values():
            arm.cached = arm.settled
    return progress
