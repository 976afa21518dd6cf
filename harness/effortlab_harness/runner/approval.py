"""What must hold before a run records anything: its API keys, and the user's yes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from effortlab_harness.dispatch.progress import ArmProgress, ModelProgress, Progress
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.log import log
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.listing import MEMORY_MB
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.prepare import Prepared
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from effortlab_harness.transport.auth import Auth

if TYPE_CHECKING:
    from effortlab_harness.runner.plan import Plan


def ask_once(confirm: Callable[[Plan], bool]) -> Callable[[Plan], bool]:
    """Wrap `confirm`, so that its answer for the first round that costs money stands for all."""
    answers: list[bool] = []

    def ask(plan: Plan) -> bool:
        if not answers:
            answers.append(confirm(plan))
        return answers[0]

    return ask


def _check_rerouting(arm: Arm, job: Job, source: str) -> None:
    if other := arm.rerouted_to:
        fact = f"{arm.model.model} is now answered, and billed, as {other}"
        # A study's report would put the wrong name, and the wrong cutoff, to its findings.
        if job.guards_revisions:
            raise InputError(f'{source}: model "{arm.model.name}": {fact}. Name that model.')
        log("note", model=arm.model.name, about_the_model=fact)


def approve(
    prepared: Prepared, layout: Layout, auth_of: Callable[[Arm], Auth], options: Options
) -> Progress | None:
    """Require an API key for each model with work to buy, then ask before uncapped spending.

    Returns None to go ahead or, if the user declines, the progress that the run ends with.
    """
    manifest, job, arms = prepared.manifest, prepared.job, prepared.arms
    paying, keyless = set(), {}
    for model in manifest.models:
        arm = next(arm for arm in arms if arm.model is model)
        try:
            _check_rerouting(arm, job, manifest.source)
            # A server of one's own has no price and takes no key.
            if options.buyer or auth_of(arm).key or arm.pricing:
                paying.add(arm.model.name)
        except InputError as error:
            keyless[arm.model.name] = error
    confirm = options.confirm if paying and manifest.budget_usd is None else None
    if not (keyless or confirm):
        return None
    from effortlab_harness.runner.plan import make_plan  # Most runs need no plan.

    with connect(layout.database, lean=True, memory_mb=MEMORY_MB) as con:
        plan = make_plan(
            con, prepared, options.limit, options.sample, redo_invalid=options.redo_invalid
        )
    buying = [arm for arm in plan.arms if arm.to_send]
    for part in buying:
        if part.model in keyless:
            raise keyless[part.model]
    if not (confirm and paying & {part.model for part in buying}) or confirm(plan):
        return None
    progress = Progress(manifest.name)
    for part in buying:
        shown = ModelProgress(
            part.model, {}, note="the cost was not accepted", reason=Reason.DECLINED
        )
        shown = progress.models.setdefault(part.model, shown)
        shown.arms[part.effort] = ArmProgress(part.effort, part.to_send)
    return progress
