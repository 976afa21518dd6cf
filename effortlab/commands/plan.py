"""`effortlab plan`: what a run would buy, or one request as it would be sent."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from effortlab.commands.options import (
    DEFAULT_STORE,
    JsonOption,
    ManifestArgument,
    RehearseOption,
    StoreOption,
)
from effortlab_harness.errors import InputError

if TYPE_CHECKING:
    from effortlab.project import Project


def plan(
    manifest: ManifestArgument,
    store: StoreOption = DEFAULT_STORE,
    rehearse: RehearseOption = False,
    as_json: JsonOption = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Plan only the first N tasks.")
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Plan only N random rows, as `run` picks."),
    ] = None,
    request: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Print this task's request body for each arm, exactly as it would be sent. "
            "`first` takes the first task.",
        ),
    ] = None,
) -> None:
    """Show requests, cached answers, tokens, dollars and hours. Sends nothing."""
    import orjson

    from effortlab.output.display import describe_plan, plan_as_json
    from effortlab.output.terminal import escape_controls
    from effortlab.project import Project

    project = Project(manifest, store, rehearse)
    if request is not None:
        _print_request(project, request)
        return
    planned = project.plan(limit=limit, sample=sample)
    if as_json:
        print(orjson.dumps(plan_as_json(planned), option=orjson.OPT_INDENT_2).decode())
    else:
        print(escape_controls(describe_plan(planned)))


def _print_request(project: "Project", name: str) -> None:
    from effortlab_harness.dispatch import task_key
    from effortlab_harness.job import NothingDue
    from effortlab_harness.runner import all_arms

    path, arms, example = project.manifest.source, all_arms(project.manifest), None
    try:
        job = project.first_round()
    except NothingDue as why:
        raise InputError(f"{path}: {why}, so there is no request to show.") from None
    for task in job.tasks():
        example = example or task.id
        if name in (task.id, "first"):
            for arm in arms:
                if task.arms is None or (arm.model.name, arm.effort) in task.arms:
                    body = arm.encode(task.prompt)
                    about = f"{arm.model.name} at {arm.effort}, key {task_key(arm, task, body)}"
                    extras = arm.extras if arm.model.delivery == "live" else None
                    url = (arm.stream_urls if extras and "stream" in extras else arm.urls)[0]
                    print(f"POST {url}  ({about})", file=sys.stderr, flush=True)
                    print(arm.outgoing(task.prompt, extras).decode(), flush=True)
            return
    raise InputError(f'{path}: no task has the id "{name}". The first is "{example}".')
