"""What a bundle holds, as both packing and checking know it."""

import hashlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from effortlab_harness.runner import latest_revision
from effortlab_harness.store import Connection

STORE, CONTENTS, README = "store.duckdb", "bundle.json", "README.txt"
WITHOUT = {
    "prices": "Without prices the report cannot be rebuilt, so all of report/ is taken on "
    "trust. The scores, tokens and costs are all in the store.",
    "text": "Without text, no prompt or reasoning can be read, and a reply that held reasoning is "
    "kept only as its answer.",
}
_README = """This is the study "{run}", packed by effortlab. Checking it needs no API key:

    effortlab verify BUNDLE.zip     the digests, the answers, and every file of the report
    effortlab analyze BUNDLE.zip    builds the report again, into report/

report/ is the report as it was packed, store.duckdb has the answers, and inputs/ the files read.
{without}
A pass shows that the report follows from the replies in the store. It cannot show that a provider
sent them, or that no other study was tried: whoever edits a store can recompute its digests.
Compare the protocol's digest, which verify prints, with the one published before the run.
"""


def readme(contents: Mapping[str, Any]) -> bytes:
    """Write the note to the referee, from `bundle.json` alone so that it can be checked."""
    without = "".join(f"{WITHOUT[name]}\n" for name in contents["without"])
    return _README.format(run=contents["run"], without=without).encode()


def versions() -> dict[str, str]:
    """The programs on which the bytes of a report depend."""
    return {name: version(name) for name in ("effortlab", "matplotlib", "fonttools", "pypdf")}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> dict[str, Path]:
    """Every file under a folder, by its path from there."""
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    return {path.relative_to(folder).as_posix(): path for path in paths}


def unrecorded_inputs(con: Connection, run: str, folder: Path) -> dict[str, str]:
    """The SHA-256 of each packed input that the run did not read, or read in another version."""
    revision = latest_revision(con, run)
    recorded = {*revision.inputs.values(), *revision.hashes.values()} if revision else set()
    digests = {name: sha256(path) for name, path in files_in(folder / "inputs").items()}
    return {name: digest for name, digest in digests.items() if digest not in recorded}
