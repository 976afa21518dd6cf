"""The files that a path names: itself, those under a folder, or the matches of a glob."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from effortlab_harness.errors import InputError

_LITTER = ("thumbs.db", "desktop.ini", "_success")


def base_of(location: Path) -> Path:
    """Find the innermost folder that holds all of a path or glob. It may have brackets."""
    return next((path for path in (location, *location.parents) if path.is_dir()), Path())


def files_at(location: Path) -> list[Path]:
    """List the files in order of name, without hidden ones and what editors leave behind."""
    if location.is_file():
        return [location]
    base = base_of(location)
    pattern = str(location.relative_to(base))
    names = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
    if not names:
        raise InputError(f"{location}: there is no such file or folder. Check the path.")
    found = {file for name in names for file in _under(base / name)}
    return sorted(
        file
        for file in found
        if not file.name.startswith((".", "~$")) and file.name.lower() not in _LITTER
    )


def _under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        yield from (Path(folder, name) for name in names)
