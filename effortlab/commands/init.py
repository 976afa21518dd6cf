"""`effortlab init`: writing example files."""

from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, StoreOption

_EXAMPLES = ("reviews.toml", "compare.toml")


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write example manifests, prompts and data to edit. Nothing is overwritten."""
    from effortlab.workspace import write_workspace

    for path, written in write_workspace(folder, store):
        print(f"{'wrote' if written else 'kept '} {path}")
    reviews, compare = ((folder / "manifests" / name).as_posix() for name in _EXAMPLES)
    print(
        f"\nTry it, free and with no key:\n  effortlab run {reviews} --rehearse\n"
        f"Or find which effort and prompt to pay for:\n  effortlab run {compare} --rehearse\n"
        f"  effortlab analyze {compare} --rehearse"
    )
