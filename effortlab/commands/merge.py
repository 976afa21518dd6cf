"""`effortlab merge`: adding other stores to this one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, RehearseOption, StoreOption


def merge(
    sources: Annotated[list[Path], typer.Argument(help="The stores to copy from.")],
    store: StoreOption = DEFAULT_STORE,
    rehearse: RehearseOption = False,
) -> None:
    """Add other stores' answers to this one, with no duplicates. They are only read."""
    from effortlab.output.terminal import escape_controls
    from effortlab.stores import rehearsal_store
    from effortlab_harness.runner import home_of
    from effortlab_harness.store import Layout, merge_store

    if rehearse:
        store, sources = rehearsal_store(store), [rehearsal_store(path) for path in sources]
    due = list(sources)

    def also(homes: Iterable[Path | None], at: int) -> None:
        for home in homes:
            is_new = home and home.resolve() not in map(Path.resolve, [store, *due])
            if home and is_new and Layout(home).exists():
                print(f"{home} is merged too, since the shards skipped what it holds.")
                due.insert(at, home)

    also(map(home_of, sources), at=0)
    for source in due:
        merged = merge_store(store, source)
        print(f"{source}: {merged.attempts:,} new attempts.")
        for arrival in merged.arrivals:
            if not arrival.is_new:
                alias = f" as {arrival.name}" * (arrival.name != arrival.run)
                fate = f"is already here{alias}; {arrival.filled:,} pending requests were filled"
            elif arrival.name == arrival.run:
                fate = "was added"
            else:
                fate = f"differs from the run of that name here, and was added as {arrival.name}"
            print(escape_controls(f"  {arrival.run} {fate}."))
        if merged.open_requests:
            print(
                f"  {merged.open_requests:,} requests are in batches that are still open there. "
                "They are not bought again here: collect them there and merge again, or run "
                "here with the same API key."
            )
        if merged.was_going:
            print(
                "  Its run is going, or this is a copy from before it ended. Merge it again then."
            )
        also(merged.homes, at=len(due))
