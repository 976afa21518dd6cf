"""`effortlab status`: where each run stands."""

import time
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, JsonOption, RehearseOption, StoreOption

FOLLOW_SECONDS = 3.0


def status(
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep showing it until no run is going.")
    ] = False,
    rehearse: RehearseOption = False,
) -> None:
    """Show each run's progress and spend, its work that is out, and why anything is held up."""
    import orjson

    from effortlab.output.display import describe_status
    from effortlab.output.terminal import escape_controls
    from effortlab.stores import store_at
    from effortlab_harness.runner import read_store_status
    from effortlab_harness.store import Layout

    while True:
        layout = Layout(store_at(store, rehearse))
        runs, out = read_store_status(layout)
        if as_json:
            document = {"runs": [run.as_json() for run in runs], "open_handoffs": out}
            print(orjson.dumps(document).decode(), flush=True)
        else:
            if follow:
                from rich.console import Console

                Console().clear()
            parts = [*map(describe_status, runs), *(f"{each.advice(layout)}." for each in out)]
            text = "\n\n".join(parts) or "The store has no runs yet."
            print(escape_controls(text), flush=True)
        if not (follow and any(run.running for run in runs)):
            return
        time.sleep(FOLLOW_SECONDS)
