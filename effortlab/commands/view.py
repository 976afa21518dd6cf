"""`effortlab view`: serving the store to a browser."""

from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, RehearseOption, StoreOption


def view(
    store: StoreOption = DEFAULT_STORE,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The loopback port; 0 takes any free one.")
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Open no browser.")] = False,
    rehearse: RehearseOption = False,
) -> None:
    """Show the store in a browser, during a run too. Ctrl-C stops it."""
    import asyncio
    import threading
    import webbrowser
    from contextlib import suppress

    from effortlab.stores import rehearsal_store
    from effortlab.viewer.server import serving
    from effortlab_harness.store import Layout

    async def serve() -> None:
        path = rehearsal_store(store) if rehearse else store
        async with serving(path, port) as address:
            print(address, flush=True)
            if not Layout(path).exists():
                typer.echo(f"There is no store at {path} yet. Check --store.", err=True)
            typer.echo("Ctrl-C stops the viewer, and no run.", err=True)
            if not no_open:
                # Opening some browsers returns only when they close.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
