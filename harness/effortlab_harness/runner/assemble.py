"""Building each model's runner, with the budget, limits and backlog that it starts from."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from effortlab_harness.dispatch.budget import Budget
from effortlab_harness.dispatch.limiter import limiters_of
from effortlab_harness.dispatch.policy import FailurePolicy
from effortlab_harness.dispatch.progress import ArmProgress, ModelProgress, Progress
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.dispatch.state import ModelState
from effortlab_harness.dispatch.wakeup import Wakeup
from effortlab_harness.errors import InputError
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.backlog import FileBacklog
from effortlab_harness.runner.claims import Claims
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.orphans import with_open_batches
from effortlab_harness.runner.pending import PendingRequests
from effortlab_harness.runner.prepare import Prepared
from effortlab_harness.store.account import JOB, job_of, job_usd
from effortlab_harness.store.database import Connection
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.queries import spend
from effortlab_harness.transport.auth import Auth


def open_batches(con: Connection, run: str) -> list[str]:
    query = "SELECT batch FROM open_batches WHERE run = ?"
    return [batch for (batch,) in con.execute(query, [run]).fetchall()]


def assemble_runners(
    con: Connection,
    prepared: Prepared,
    journal: Journal,
    claims: Claims,
    auth_of: Callable[[Arm], Auth],
    options: Options,
) -> list[ModelRunner]:
    """Build every model's runner and read its backlog. Any fault of the input shows by now."""
    manifest, job, arms, listing = prepared.manifest, prepared.job, prepared.arms, prepared.listing
    simulated = any(arm.simulated for arm in arms)
    progress = Progress(manifest.name, budget_usd=manifest.budget_usd, simulated=simulated)
    recorder = Recorder(journal, progress, manifest.reasks, job.check_version)
    spent = spend(con, manifest.name)
    paid, progress.unconfirmed_usd = spent.cost_usd, spent.unconfirmed_usd
    pending = PendingRequests(
        job, arms, listing, recorder, datetime.now(UTC), options.limit, options.sample
    )
    budget, wakeup = Budget(manifest.budget_usd, 0.0), Wakeup()
    recall_spend(con, manifest, budget)
    progress.open_batches = open_batches(con, manifest.name)
    collecting = with_open_batches(con, manifest.name, arms) if progress.open_batches else []
    models = [[arm for arm in arms if arm.model is model] for model in manifest.models]
    for former in (list(own) for own in collecting if own[0] not in arms):
        with suppress(InputError):
            auth_of(former[0])
            models.append(former)
    limiters = limiters_of([arm for own in models for arm in own], options.shares_limits)
    runners = []
    for own in models:
        model = own[0].model
        shown = ModelProgress(model.name, {a.effort: ArmProgress(a.effort) for a in own})
        shown.cost_usd = paid.get(model.name)
        progress.models[model.name] = shown
        runner = ModelRunner(
            ModelState(own, shown, wakeup),
            FailurePolicy(shown, manifest.outage_hours),
            budget,
            recorder,
            FileBacklog(pending, shown, journal),
            limiters[model.name],
            claims,
            manifest.admission_tasks if model in manifest.models else 0,
            options.detach,
        )
        if own in collecting:
            runner.expect_batches()
        runner.backlog.read(con)
        if refusal := runner.backlog.refusal(collects_dask=bool(options.buyer)):
            raise InputError(f"{refusal}.")
        runner.had_work = runner.has_work
        if not runner.has_work:
            runner.close()
        elif not options.buyer:
            runner.state.auth = auth_of(own[0])
        runners.append(runner)
    return runners


def recall_spend(con: Connection, manifest: Manifest, budget: Budget) -> None:
    """Tell the budget what the job has spent, and which models billed beyond their worst case."""
    if budget.cap_usd is None:
        return
    budget.committed_usd = job_usd(con, manifest.name)
    if not budget.committed_usd:
        return
    bills = con.execute(
        f"""SELECT model, max(cost_usd), max(output_tokens), bool_or(cost_usd > usd)
        FROM log_attempts LEFT JOIN (SELECT attempt, usd FROM log_holds) USING (attempt)
        WHERE {JOB} = ? AND cost_usd > 0 GROUP BY ALL""",
        [job_of(manifest.name)],
    ).fetchall()
    limits = {model.name: model.max_output_tokens for model in manifest.models}
    for name, most_usd, most_tokens, passed_hold in bills:
        if passed_hold or (most_tokens or 0) > limits.get(name, math.inf):
            budget.expect_overrun(name, most_usd)
