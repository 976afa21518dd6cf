"""`effortlab bundle`: packing a study for a referee."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, RehearseOption, StoreOption


class Licensed(StrEnum):
    prices = "prices"
    text = "text"


def bundle(
    manifest: ManifestArgument,
    out: Annotated[Path, typer.Option("--out", help="The .zip file to write.")],
    without: Annotated[
        list[Licensed] | None,
        typer.Option("--without", help="Leave out prices, or articles and documents. Repeatable."),
    ] = None,
    rehearse: RehearseOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Pack a study into one file, which a referee gives to `verify` and `analyze`."""
    from effortlab.bundle import write_bundle
    from effortlab.output.terminal import escape_controls
    from effortlab_harness.studies import load_manifest

    left_out = [str(each) for each in without or ()]
    digest, found = write_bundle(load_manifest(manifest), store, out, left_out, rehearse)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in found.checked.items())
    lines = [f"Wrote {out}, with SHA-256 {digest}.", f"A referee can recompute {counts}."]
    print(escape_controls("\n".join([*lines, *found.unchecked])))
