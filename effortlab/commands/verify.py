"""`effortlab verify`: checking a store or a bundle against its raw replies."""

from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, RehearseOption, StoreOption


def verify(
    manifest: Annotated[
        Path | None,
        typer.Argument(help="A bundle, or a manifest whose keys and verdicts to check too."),
    ] = None,
    rehearse: RehearseOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Check that the store is as it was written, and that its answers follow from raw replies."""
    from effortlab.output.terminal import escape_controls
    from effortlab.project import Project
    from effortlab.stores import store_at
    from effortlab_harness.runner import Findings, verify_store
    from effortlab_harness.store import connect

    found: Findings
    subject, identity = "store", list[str]()
    if manifest and manifest.suffix.lower() == ".zip":
        from effortlab.bundle import verify_bundle

        found = packed = verify_bundle(manifest)
        subject, identity = "bundle", packed.identity
    elif manifest:
        found = Project(manifest, store, rehearse).verify()
    else:
        with connect(store_at(store, rehearse), own_views=True) as con:
            found = verify_store(con)
        found.unchecked.append("Name a manifest to recompute its keys and verdicts too.")
    lines = [
        f"FAILED: {fault}"
        + (f" ({len(keys):,}, such as {keys[0][: 80 if identity else 16]})." if keys else ".")
        for fault, keys in found.faults.items()
    ]
    counts = ", ".join(f"{count:,} {kind}" for kind, count in found.checked.items())
    verdict = f"The {subject} {'fails' if found.faults else 'passes'}"
    lines += [f"{verdict}. Recomputed: {counts or 'nothing'}.", *found.unchecked, *identity]
    print(escape_controls("\n".join(lines)))
    raise typer.Exit(1 if found.faults else 0)
