"""`effortlab power`: what a longer study could detect, and what it would cost."""

from __future__ import annotations

from typing import Annotated

import typer

from effortlab.commands.options import (
    DEFAULT_STORE,
    JsonOption,
    ManifestArgument,
    RehearseOption,
    StoreOption,
)
from effortlab.output.terminal import escape_controls


def power(
    manifest: ManifestArgument,
    store: StoreOption = DEFAULT_STORE,
    target: Annotated[
        float | None,
        typer.Option(
            help="The effect to detect: bps a day for a study, by default its threshold, or "
            "a difference in score for a comparison, by default its margin."
        ),
    ] = None,
    max_dates: Annotated[int, typer.Option(help="Most formation dates to consider.")] = 2500,
    max_generations: Annotated[int, typer.Option(help="Most generations to consider.")] = 10,
    budget: Annotated[float | None, typer.Option(help="Most dollars for one contrast.")] = None,
    rehearse: RehearseOption = False,
    as_json: JsonOption = False,
) -> None:
    """From a pilot: the effect that more dates or rows could detect, and what they would cost.

    Other tasks may still be pending. Nothing is sent.
    """
    import orjson

    from effortlab.designs.base import PowerQuestion
    from effortlab.project import Project

    project = Project(manifest, store, rehearse)
    question = PowerQuestion(target, budget, max_dates, max_generations)
    found = project.power(question)
    if not as_json:
        print(escape_controls(project.design.describe_power(found, question)))
        return
    document = {"run": project.name, "simulated": found.simulated}
    document[project.design.target_name] = getattr(found, project.design.target_name)
    document |= {name: getattr(found, name).to_dict("records") for name in ("designs", "cheapest")}
    print(orjson.dumps(document, option=orjson.OPT_INDENT_2).decode())
