"""Finding the store that a command uses."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from effortlab_harness.log import log
from effortlab_harness.store import Layout, connect

if TYPE_CHECKING:
    from effortlab_harness.manifest import Manifest

DEFAULT_STORE = Path("cache.duckdb")


def rehearsal_store(store: str | Path) -> Path:
    """Name the store that rehearsals use, so that no real run is ever served their answers."""
    path = Path(store)
    return path if path.stem.endswith(".rehearsal") else path.with_stem(f"{path.stem}.rehearsal")


def store_at(store: Path, rehearse: bool) -> Path:
    """Find the store for a command that takes no manifest. It must exist."""
    store = rehearsal_store(store) if rehearse else store
    Layout(store).require()
    return store


def find_store(manifest: Manifest, store: str | Path, rehearse: bool = False) -> Path:
    """Choose the store that was named or, by default, the one that holds the manifest's run.

    The default is in the working folder, so a run from another would otherwise pay again.
    """
    if rehearse:
        return rehearsal_store(store)
    if Path(store) != DEFAULT_STORE or not manifest.text:
        return Path(store)
    folder = Path(manifest.source).resolve().parent
    noted = []
    with suppress(OSError, ValueError):
        noted = [folder / _note(manifest).read_text(encoding="utf-8").strip()]
    # A store of 0.1.0 left no note, but is most likely beside or above its manifest.
    nearby = [folder / DEFAULT_STORE, folder.parent / DEFAULT_STORE]
    others = [p.resolve() for p in noted + nearby if Layout(p).exists()]
    others = [path for path in dict.fromkeys(others) if path != DEFAULT_STORE.resolve()]
    if not others or _has_run(DEFAULT_STORE, manifest):
        return DEFAULT_STORE
    # A manifest that was renamed keeps its answers in the noted store too.
    is_new_here = not Layout(DEFAULT_STORE).exists()
    for path in others:
        if _has_run(path, manifest) or (is_new_here and path in map(Path.resolve, noted)):
            log("store", using=path, why="this manifest was run there before")
            return path
    return DEFAULT_STORE


def home_for_shard(manifest: Manifest, own: Path, rehearse: bool) -> Path | None:
    """Find the store that keeps the job's account, for a shard whose own store was named.

    It is the one that a whole run would use. There is none if it cannot be written.
    """
    if not manifest.text:
        return None
    home = find_store(manifest, DEFAULT_STORE, rehearse)
    if not Layout(home).exists():
        home = Path(manifest.source).resolve().with_name(home.name)
    if not os.access(home.resolve().parent, os.W_OK):
        log("note", about_the_shard=f"{home} cannot be written, so no other run will know of it")
        return None
    return None if home.resolve() == own.resolve() else home


def note_store(manifest: Manifest, store: Path) -> None:
    """Leave the store's place beside the manifest, unless it is where `find_store` looks anyway."""
    folder = Path(manifest.source).resolve().parent
    if manifest.text and store.resolve().parent not in (folder, folder.parent):
        with suppress(OSError):
            _note(manifest).write_text(f"{os.fspath(store.resolve())}\n", encoding="utf-8")


def _note(manifest: Manifest) -> Path:
    path = Path(manifest.source).resolve()
    return path.with_name(f".{path.name}.store")


def _has_run(store: Path, manifest: Manifest) -> bool:
    with connect(store, lean=True) as con:
        # A run that only shards have begun is known at home by their handoffs.
        runs = "SELECT run FROM log_revisions UNION ALL SELECT run FROM log_handoffs"
        return bool(con.execute(f"FROM ({runs}) WHERE run = ?", [manifest.name]).fetchone())
