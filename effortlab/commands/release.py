from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, StoreOption


def release(
    batch: Annotated[str, typer.Argument(help="The batch's id, as `status` shows it.")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Give up an open batch, so that the next run buys its requests again."""
    import effortlab_harness.batch.release

    lines = effortlab_harness.batch.release.release(store, batch)
    print(
        f"Released a batch of {lines:,} requests. It is not cancelled at the provider, so its "
        "worst-case cost still counts against the run's budget."
    )
