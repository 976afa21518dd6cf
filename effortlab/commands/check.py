"""`effortlab check`: trying each arm with one tiny call."""

from typing import TYPE_CHECKING, Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, JsonOption, ManifestArgument, StoreOption

if TYPE_CHECKING:
    from effortlab_harness.runner import ArmCheck

_HEADS = ("model", "effort", "result", "served by", "reasoning", "schema", "req/min", "tokens/min")


def check(
    manifest: ManifestArgument,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Check against the simulator, for free.")
    ] = False,
) -> None:
    """Try each arm with one tiny paid call: its key, model, effort, schema and limits."""
    import orjson

    from effortlab.output.terminal import escape_controls
    from effortlab.project import Project

    checks = Project(manifest, store, rehearse).try_arms()
    if as_json:
        print(orjson.dumps(checks, option=orjson.OPT_INDENT_2).decode())
    else:
        print(escape_controls(_describe(checks) + " All of it was simulated." * rehearse))
    raise typer.Exit(1 if any(arm.problem for arm in checks) else 0)


def _describe(checks: "list[ArmCheck]") -> str:
    from effortlab.output.display import dollars
    from effortlab.output.terminal import aligned

    def number(value: float | None) -> str:
        return "-" if value is None else f"{value:,.0f}"

    rows = [
        (
            arm.model,
            arm.effort,
            "FAILED" if arm.problem else "ok",
            arm.served_model or "-",
            number(arm.reasoning_tokens),
            {True: "met", False: "not met", None: "-"}[arm.schema_met],
            number(arm.requests_per_minute),
            number(arm.tokens_per_minute),
        )
        for arm in checks
    ]
    problems = [f"{a.model} at {a.effort}: {a.problem.rstrip('.')}." for a in checks if a.problem]
    costs = [arm.cost_usd for arm in checks if arm.cost_usd is not None]
    verdict = (
        f"{len(problems)} of {len(checks)} arms failed."
        if problems
        else "Every arm's key, model and effort were accepted."
    )
    spent = f" The check cost {dollars(sum(costs))}." if costs else ""
    return "\n".join([aligned(_HEADS, rows, left=4), *problems, verdict + spent])
