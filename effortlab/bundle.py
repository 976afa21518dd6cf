"""One file from which a referee, with no key, checks a study and rebuilds its report."""

import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from pathlib import Path
from typing import Any

import orjson
import pandas as pd

from effortlab.designs.base import Study
from effortlab.project import Project, StoredRun
from effortlab_analysis.report import Report, write_csv, write_report
from effortlab_harness import replacing
from effortlab_harness.errors import InputError
from effortlab_harness.market import document_files, find_files
from effortlab_harness.runner import Findings, verify_store
from effortlab_harness.store import connect, extract_run
from effortlab_harness.studies import Manifest, parse_manifest

STORE, CONTENTS = "store.duckdb", "bundle.json"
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
_UNCHECKED = {
    "prices": "Without prices the report cannot be rebuilt, so report/report.html is taken on "
    "trust. The scores, tokens and costs are all in the store.",
    "text": "Without text, no prompt or reasoning can be read, and a reply that held reasoning is "
    "kept only as its answer.",
}
_README = """This is the study "{run}", packed by effortlab. Checking it needs no API key:

    effortlab verify {name}     the digests, the answers, and the report's tables
    effortlab analyze {name}    builds the report again, into report/

report/ is the report as it was packed, store.duckdb has the answers, and inputs/ the files read.

When it was packed, verify recomputed {checked}.
{unchecked}

That shows that the report follows from the replies in the store. It cannot show that a provider
sent them, or that no other study was tried: whoever edits a store can recompute its digests.
Compare the protocol's digest in the report with the one that was published before the run.
"""


def write_bundle(
    manifest: Manifest, store: Path, out: Path, without: Collection[str], rehearse: bool
) -> tuple[str, Findings]:
    """Its SHA-256, and what a referee will find."""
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
        write_report(packed.report(), folder / "report")
        for path in (folder / "report").glob("*.csv") if "prices" in without else ():
            path.unlink()
        left_out = [key for name in without for key in _FILES_WITHOUT[name]]
        settings = manifest.model_dump(by_alias=True, exclude_unset=True)
        contents = {
            "run": run,
            "rehearsal": rehearse,
            "without": sorted(set(without)),
            "manifest": _packed(settings, (), folder, left_out),
        }
        (folder / CONTENTS).write_bytes(orjson.dumps(contents, option=orjson.OPT_INDENT_2))
        found = _findings(folder)
        if found.faults:
            raise InputError(
                f"{manifest.source}: no bundle was written, as it would fail: "
                f"{next(iter(found.faults))}. Restore the input files that the run read."
            )
        checked = ", ".join(f"{count:,} {kind}" for kind, count in found.checked.items())
        words = {"run": run, "name": out.name, "unchecked": "\n".join(found.unchecked)}
        (folder / "README.txt").write_text(_README.format(checked=checked, **words), "utf-8")
        return _zip(folder, out), found


def verify_bundle(path: Path) -> Findings:
    with _unpacked(path) as folder:
        return _findings(folder)


def analyze_bundle(path: Path, *, draws: bool = False) -> Report:
    with _unpacked(path) as folder, connect(folder / STORE, own_views=True) as con:
        contents = _contents(folder)
        if "prices" in contents["without"]:
            raise InputError(f"{path}: {_UNCHECKED['prices']}")
        if faults := _stored_findings(con, contents).faults:
            raise InputError(f"{path} cannot be trusted: {next(iter(faults))}.")
        return StoredRun(folder / STORE, contents["run"]).report(draws=draws)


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


def _contents(folder: Path) -> dict[str, Any]:
    contents: dict[str, Any] = orjson.loads((folder / CONTENTS).read_bytes())
    return contents


def _stored_findings(con: Any, contents: dict[str, Any]) -> Findings:
    found = verify_store(con, contents["run"])
    if "text" in contents["without"]:
        query = "SELECT DISTINCT key FROM attempts WHERE body IS NULL AND outcome = 'answered'"
        bare = {key for (key,) in con.execute(query).fetchall()}
        for fault in [fault for fault in found.faults if "raw reply" in fault]:
            found.checked["answers"] -= sum(key in bare for key in found.faults[fault])
            if rest := [key for key in found.faults.pop(fault) if key not in bare]:
                found.faults[fault] = rest
    return found


def _findings(folder: Path) -> Findings:
    contents = _contents(folder)
    manifest = parse_manifest(contents["manifest"], folder, CONTENTS)
    # A prompts job could name code to run, and a study cannot.
    if manifest.study is None or not all(
        path.resolve().is_relative_to(folder.resolve()) for path in _paths(manifest.model_dump())
    ):
        raise InputError(f"{CONTENTS} names something outside its bundle. Ask for a new one.")
    if all(path.exists() for path in _paths(manifest.model_dump())) and not contents["without"]:
        found = Project(manifest, folder / STORE).verify(stand_in=contents["rehearsal"])
    else:
        with connect(folder / STORE, own_views=True) as con:
            found = _stored_findings(con, contents)
        found.unchecked.append(
            "Keys and verdicts were not recomputed: that needs every input file."
        )
    found.unchecked += [_UNCHECKED[name] for name in contents["without"]]
    if "prices" not in contents["without"] and not found.faults:
        _compare(StoredRun(folder / STORE, contents["run"]).report(), folder / "report", found)
    return found


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping):
        for each in value.values():
            yield from _paths(each)


def _compare(report: Report, packed: Path, found: Findings) -> None:
    """To nine digits, as another machine's arithmetic may differ in the last few."""
    rebuilt = packed.with_name("rebuilt.csv")
    for name, rows in report.tables.items():
        found.checked["tables"] += 1
        write_csv(rows, rebuilt, simulated=report.simulated)
        theirs = packed / f"{name}.csv"
        try:
            if rebuilt.read_bytes() != theirs.read_bytes():
                ours, packed_rows = (pd.read_csv(f, low_memory=False) for f in (rebuilt, theirs))
                pd.testing.assert_frame_equal(ours, packed_rows, rtol=1e-9, atol=1e-9)
        except (AssertionError, OSError, ValueError):
            found.faults["a table of the packed report does not follow from the store"].append(name)
    rebuilt.unlink(missing_ok=True)


def _zip(folder: Path, out: Path) -> str:
    packed = [folder / name for name in ("README.txt", CONTENTS, STORE)]
    packed += sorted(p for part in ("inputs", "report") for p in (folder / part).rglob("*"))
    try:
        with (
            replacing(out) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
        ):
            for path in filter(Path.is_file, packed):
                archive.write(path, path.relative_to(folder))
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written ({error.strerror}). Name another file."
        ) from None
    with out.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="effortlab-") as temporary:
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if size > shutil.disk_usage(temporary).free / 2:
                    raise InputError(f"{path}: unpacks to {size / 1e9:,.0f} GB. Free some space.")
                archive.extractall(temporary)
            contents = _contents(Path(temporary))
            if not set(contents["without"]) <= _UNCHECKED.keys() or not (
                {"run", "rehearsal", "manifest"} <= contents.keys()
            ):
                raise ValueError(f"its {CONTENTS} is of another kind")
        except (OSError, zipfile.BadZipFile, ValueError, KeyError, TypeError) as error:
            why = getattr(error, "strerror", None) or error
            raise InputError(
                f"{path}: cannot be read as a bundle ({why}). Ask for it again."
            ) from None
        yield Path(temporary)
