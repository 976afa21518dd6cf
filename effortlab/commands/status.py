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
    """Show each run's progress and spend, its open batches, and why anything is held up."""
    import orjson

    from effortlab.output.display import describe_status
    from effortlab.output.terminal import escape_controls
    from effortlab.stores import store_at
    from effortlab_harness.runner import read_status
    from effortlab_harness.store import Layout

    while True:
        runs = read_status(Layout(store_at(store, rehearse)))
        if as_json:
            print(orjson.dumps({"runs": [run.as_json() for run in runs]}).decode(), flush=True)
        else:
            if follow:
                from rich.console import Console

                Console().clear()
            text = "\n\n".join(map(describe_status, runs)) or "The store has no runs yet."
            print(escape_controls(text), flush=True)
        if not (follow and any(run.running for run in runs)):
            return
        time.sleep(FOLLOW_SECONDS)
