"""Packs a study's store, inputs and report into a bundle."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date, time
from pathlib import Path
from typing import Any

import orjson

from effortlab.bundle.check import findings_of
from effortlab.bundle.layout import (
    CONTENTS,
    README,
    STORE,
    files_in,
    readme,
    sha256,
    unrecorded_inputs,
    versions,
)
from effortlab.designs.base import Study
from effortlab.project import Project, StoredRun
from effortlab_analysis import Kept
from effortlab_analysis.report import write_report
from effortlab_harness import replacing
from effortlab_harness.errors import InputError
from effortlab_harness.market import document_files, find_files
from effortlab_harness.runner import Findings
from effortlab_harness.store import connect, extract_run
from effortlab_harness.studies import Manifest

_NONE = "FROM rows WHERE false"
# The manifest's text may hold a webhook's address, and its settings are stored apart.
_ALWAYS = {"revisions": "SELECT * REPLACE ('' AS manifest) FROM rows"}
_TABLES_WITHOUT = {
    "prices": dict.fromkeys(("returns", "walk_returns", "walk_unscaled", "walk_moments"), _NONE)
    | {"own_values": "FROM rows WHERE kind <> 'benchmark' AND name <> 'market_value'"},
    # Reasoning quotes what the model read, and a raw reply holds its reasoning.
    "text": {
        "prompts": _NONE,
        "attempts": "SELECT * REPLACE (NULL AS reasoning, "
        "CASE WHEN coalesce(reasoning, '') = '' THEN body END AS body) FROM rows",
    },
}
_FILES_WITHOUT = {
    "prices": ("prices", "delistings", "corporate_actions", "market_values", "benchmark"),
    "text": ("news", "documents"),
}


def write_bundle(
    manifest: Manifest, store: Path, out: Path, without: Collection[str], rehearse: bool
) -> tuple[str, Findings]:
    """Pack a study, and check it as a referee would. Returns its SHA-256 and those findings."""
    project, run = Project(manifest, store, rehearse), manifest.name
    if not isinstance(project.design, Study):
        raise InputError(f"{manifest.source}: only a study is bundled. Use `effortlab export`.")
    if without and getattr(manifest.study, "forward", False):
        raise InputError("A forward run's hash chain needs its whole record. Leave out --without.")
    if out.suffix.lower() != ".zip":
        raise InputError(f"{out}: a bundle is a zip archive. End its name with .zip.")
    edits = dict(_ALWAYS)
    for name in without:
        edits |= _TABLES_WITHOUT[name]
    if "prices" in without and project.design.prompts_state_returns:
        edits["prompts"] = _NONE
    with tempfile.TemporaryDirectory(prefix="effortlab-") as temporary:
        folder, whole = Path(temporary, "bundle"), Path(temporary, STORE)
        folder.mkdir()
        with project.open(lean=False) as con:
            extract_run(con, run, folder / STORE, edits)
            if "prices" in without:
                extract_run(con, run, whole, _TABLES_WITHOUT["text"])
        packed = StoredRun(whole if whole.exists() else folder / STORE, run)
        drawn = Kept(Path(temporary, "drawn"))
        write_report(replace(packed.report(), kept=drawn), folder / "report")
        for path in (folder / "report").glob("*.csv") if "prices" in without else ():
            path.unlink()
        left_out = [key for name in without for key in _FILES_WITHOUT[name]]
        settings = manifest.model_dump(by_alias=True, exclude_unset=True)
        contents: dict[str, Any] = {
            "run": run,
            "rehearsal": rehearse,
            "without": sorted(set(without)),
            "manifest": _packed(settings, (), folder, left_out),
            "written_by": versions(),
        }
        with connect(folder / STORE, own_views=True) as con:
            contents["unrecorded_inputs"] = unrecorded_inputs(con, run, folder)
        (folder / README).write_bytes(readme(contents))
        (folder / CONTENTS).write_bytes(orjson.dumps(contents, option=orjson.OPT_INDENT_2))
        # Reading the store left its locks beside it.
        files = {n: p for n, p in files_in(folder).items() if not n.startswith(f"{STORE}.")}
        found = findings_of(folder, files, drawn)
        if found.faults:
            raise InputError(
                f"{manifest.source}: no bundle was written, as it would fail: "
                f"{next(iter(found.faults))}. Restore the input files that the run read."
            )
        return _zip(files, out), found


def _packed(value: Any, key: tuple[str, ...], folder: Path, left_out: list[str]) -> Any:
    """Settings as JSON, with each file copied into the bundle and named by its place there."""
    if isinstance(value, Mapping):
        return {k: _packed(v, (*key, k), folder, left_out) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_packed(each, key, folder, left_out) for each in value]
    if not isinstance(value, Path):
        return value.isoformat() if isinstance(value, date | time) else value
    # A rival's or a variant's name is any text, so it gives no folder its name.
    number = len(list(folder.glob("inputs/*")))
    place = Path("inputs", key[1] if len(key) == 2 else f"{key[1]}-{number}")
    if len(key) == 2 and key[1] in left_out:
        return (place / value.name).as_posix()
    files = document_files(value) if key[1] == "documents" else find_files(value)
    base = Path(os.path.commonpath([file.parent for file in files])).absolute()
    for file in files:
        # The folder that holds a file may be what names its ticker.
        target = (
            folder / place / file.absolute().relative_to(base if value.is_file() else base.parent)
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return (place / value.name if value.is_file() else place).as_posix()


def _zip(files: Mapping[str, Path], out: Path) -> str:
    try:
        with (
            replacing(out) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
        ):
            for name, path in files.items():
                archive.write(path, name)
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written ({error.strerror}). Name another file."
        ) from None
    return sha256(out)
