"""`effortlab release`: giving up work that is out elsewhere."""

from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, RehearseOption, StoreOption


def release(
    name: Annotated[
        str, typer.Argument(metavar="ID", help="Its id, as `status` or the refused run shows it.")
    ],
    store: StoreOption = DEFAULT_STORE,
    rehearse: RehearseOption = False,
) -> None:
    """Give up a batch, shard, Dask run or lost journal, so that the next run buys it again."""
    from effortlab.output.terminal import escape_controls
    from effortlab.stores import store_at
    from effortlab_harness.batch import release_batch
    from effortlab_harness.runner import release_handoff

    store = store_at(store, rehearse)
    if released := release_handoff(store, name):
        handoff, usd = released
        print(escape_controls(f"Released the work in {handoff.place}. The next run buys it again."))
        if usd:
            print(f"It may have cost up to ${usd:,.2f}, which counts against the run's budget.")
        return
    print(
        f"Released a batch of {release_batch(store, name):,} requests. It is not cancelled at the "
        "provider, so its worst-case cost still counts against the run's budget."
    )
