from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, RehearseOption, StoreOption


def release(
    batch: Annotated[str, typer.Argument(help="The batch's id, as `status` shows it.")],
    store: StoreOption = DEFAULT_STORE,
    rehearse: RehearseOption = False,
) -> None:
    """Give up an open batch, so that the next run buys its requests again."""
    from effortlab.stores import store_at
    from effortlab_harness.batch import release_batch

    lines = release_batch(store_at(store, rehearse), batch)
    print(
        f"Released a batch of {lines:,} requests. It is not cancelled at the provider, so its "
        "worst-case cost still counts against the run's budget."
    )
