"""Checks a bundle. Each file in it is recomputed, named as unchecked, or else a fault."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from effortlab.bundle.layout import (
    CONTENTS,
    README,
    STORE,
    WITHOUT,
    files_in,
    readme,
    sha256,
    unrecorded_inputs,
    versions,
)
from effortlab.project import Project, StoredRun
from effortlab_analysis import Kept
from effortlab_analysis.report import Report, counted, listed, write_report
from effortlab_harness.errors import InputError
from effortlab_harness.runner import Findings, latest_revision, substantive_edits, verify_store
from effortlab_harness.store import Connection, connect
from effortlab_harness.studies import Manifest, parse_manifest

_FOREIGN = "the bundle has a file that effortlab does not write"
_DRAWING = re.compile(r"<svg\b.*?</svg>", re.DOTALL)
_DECIMAL = re.compile(r"-?\d+\.\d{4,}")
_HASHED_ID = re.compile(r"\b[mph][0-9a-f]{10}\b")


@dataclass(slots=True)
class BundleFindings(Findings):
    """What checking a bundle found, and what a referee must compare with what was published."""

    identity: list[str] = field(default_factory=list)
    """Its digests, and each change to the protocol after answers had come in."""


def verify_bundle(path: Path) -> BundleFindings:
    """Recompute all that a bundle says from the replies in its store."""
    with _unpacked(path) as folder:
        found = findings_of(folder, files_in(folder), Kept())
    found.identity.insert(0, f"The bundle's SHA-256 is {sha256(path)}.")
    return found


def analyze_bundle(path: Path, *, draws: bool = False) -> Report:
    """Build a bundle's report again from its store."""
    with _unpacked(path) as folder, connect(folder / STORE, own_views=True) as con:
        contents = _contents(folder)
        if "prices" in contents["without"]:
            raise InputError(f"{path}: {WITHOUT['prices']}")
        if faults := _stored_findings(con, contents).faults:
            raise InputError(f"{path} cannot be trusted: {next(iter(faults))}.")
        return StoredRun(folder / STORE, contents["run"]).report(draws=draws)


def findings_of(folder: Path, packed: Mapping[str, Path], drawn: Kept) -> BundleFindings:
    """Check the `packed` files of a bundle, which lie in `folder`.

    `drawn` may hold figures that this process has just drawn from the same tables.
    """
    contents = _contents(folder)
    run, without = contents["run"], contents["without"]
    manifest = parse_manifest(contents["manifest"], folder, CONTENTS)
    inputs = list(_paths(manifest.model_dump()))
    # A prompts job could name code to run, and a study cannot.
    if manifest.study is None or not all(
        path.resolve().is_relative_to(folder.resolve()) for path in inputs
    ):
        raise InputError(f"{CONTENTS} names something outside its bundle. Ask for a new one.")
    found = BundleFindings()
    with connect(folder / STORE, own_views=True) as con:
        found.identity = list(_identity(con, run))
        _check_inputs(con, contents, manifest, folder, found)
        if not without and (absent := [path.name for path in inputs if not path.exists()]):
            found.faults["an input file is missing"] = absent
        stored = _stored_findings(con, contents) if without or found.faults else None
    if stored is None:
        stored = Project(manifest, folder / STORE).verify(stand_in=contents["rehearsal"])
    elif without:
        stored.unchecked.append(
            "Keys and verdicts were not recomputed: that needs every input file."
        )
    found.checked.update(stored.checked)
    found.faults.update(stored.faults)
    found.unchecked += [*stored.unchecked, *(WITHOUT[name] for name in without)]
    if "prices" not in without and not found.faults:
        report = replace(StoredRun(folder / STORE, run).report(), kept=drawn)
        _check_report(report, folder, contents, found)
    if README not in packed or packed[README].read_bytes() != readme(contents):
        found.faults["the note to the referee is not the one that effortlab writes"] = [README]
    for name in packed:
        if name not in (README, CONTENTS, STORE) and not name.startswith(("inputs/", "report/")):
            found.faults[_FOREIGN].append(name)
    written_by = contents.get("written_by", {}).get("effortlab", "0.2.0")
    if found.faults and written_by != versions()["effortlab"]:
        found.unchecked.append(
            f"The bundle says that effortlab {written_by} wrote it, and reports differ between "
            "versions. Check it with that version, or read the report that `analyze` builds."
        )
    return found


def _identity(con: Connection, run: str) -> Iterator[str]:
    """Give each digest of the protocol, with the number of answers that are older than it.

    A bundle's store holds one run, so every attempt in it counts.
    """
    revisions = con.execute(
        """SELECT digest, strftime(recorded_at, '%Y-%m-%d %H:%M'), protocols.kind, detail, (
            SELECT count(DISTINCT key) FROM attempts
            WHERE outcome = 'answered' AND received_at < recorded_at
        ) FROM protocols LEFT JOIN amendments USING (run, recorded_at)
        WHERE run = $run AND (
            -- A forward run gets new data every morning.
            protocols.kind <> 'data'
            OR (SELECT (facts -> 'forward') IS NULL FROM runs WHERE run = $run)
        ) ORDER BY recorded_at""",
        {"run": run},
    ).fetchall()
    for number, (digest, at, kind, detail, earlier) in enumerate(revisions):
        when = f"after {counted(earlier, 'answer')} had come in" if earlier else "before any answer"
        if number == 0:
            yield f"The protocol was frozen at {at} UTC, {when}, with digest {digest}."
        else:
            change = "change of data" if kind == "data" else "amendment"
            yield (
                f"{'Late' if earlier else 'Early'} {change} at {at} UTC, {when}"
                f"{f': {detail}' if detail else ''}. The digest became {digest}."
            )


def _check_inputs(
    con: Connection, contents: Mapping[str, Any], manifest: Manifest, folder: Path, found: Findings
) -> None:
    """Compare the packed settings and input files with those that the run recorded."""
    if (revision := latest_revision(con, contents["run"])) is None or manifest.name != contents[
        "run"
    ]:
        raise InputError(f"{CONTENTS} names a run that its bundle lacks. Ask for a new one.")
    if edits := substantive_edits(revision, manifest):
        found.faults["the packed settings are not the frozen ones"] = [edit.key for edit in edits]
    unrecorded, declared = (
        unrecorded_inputs(con, contents["run"], folder),
        contents.get("unrecorded_inputs", {}),
    )
    found.checked["input files"] = len(files_in(folder / "inputs")) - len(unrecorded)
    if changed := [name for name, digest in unrecorded.items() if declared.get(name) != digest]:
        found.faults["an input file is not one that the run read"] = changed
    elif unrecorded:
        found.unchecked.append(
            f"The run recorded no file like {listed(list(unrecorded), 4)}, so nothing vouches for "
            "what is in it."
        )


def _check_report(
    report: Report, folder: Path, contents: Mapping[str, Any], found: Findings
) -> None:
    """Write the report again, and compare every file of it with the packed one."""
    ours, theirs = versions(), contents.get("written_by", {})
    other = [
        f"{n} {theirs[n]}" for n in ours if n != "effortlab" and theirs.get(n, ours[n]) != ours[n]
    ]
    redrawn = False
    with tempfile.TemporaryDirectory(prefix="effortlab-") as temporary:
        rebuilt, packed = (
            files_in(write_report(report, temporary).parent),
            files_in(folder / "report"),
        )
        for name, path in rebuilt.items():
            kind = {".csv": "tables", ".svg": "figures", ".pdf": "figures"}.get(
                path.suffix, "pages"
            )
            if name in packed and _agree(path, packed[name]):
                found.checked[kind] += 1
            elif name in packed and other and _agree_but_for_drawings(path, packed[name]):
                found.checked["pages"] += kind == "pages"
                redrawn = True
            else:
                fault = f"a {kind[:-1]} of the packed report does not follow from the store"
                found.faults[fault].append(name.removesuffix(".csv"))
    if redrawn:
        found.unchecked.append(
            f"The figures, also those on the page, were not checked: {listed(other)} drew them, "
            "and yours draws otherwise. See them in the report that `analyze` builds."
        )
    if foreign := sorted(packed.keys() - rebuilt.keys()):
        found.faults[_FOREIGN] += [f"report/{name}" for name in foreign]


def _agree(ours: Path, theirs: Path) -> bool:
    """Compare two files, allowing for the last digits of another machine's arithmetic."""
    if ours.read_bytes() == theirs.read_bytes():
        return True
    try:
        if ours.suffix == ".csv":
            tables = [pd.read_csv(path, low_memory=False) for path in (ours, theirs)]
            pd.testing.assert_frame_equal(tables[0], tables[1], rtol=1e-9, atol=1e-9)
            return True
        if ours.suffix not in (".svg", ".html") or not _agree_but_for_drawings(ours, theirs):
            return False
        a, b = (_HASHED_ID.sub("", path.read_text("utf-8")) for path in (ours, theirs))
    except (AssertionError, ValueError):
        return False
    points = [np.array(_DECIMAL.findall(text), dtype=float) for text in (a, b)]
    alike = _DECIMAL.sub("#", a) == _DECIMAL.sub("#", b) and len(points[0]) == len(points[1])
    return alike and bool(np.allclose(points[0], points[1], rtol=0, atol=1e-4))


def _agree_but_for_drawings(ours: Path, theirs: Path) -> bool:
    if ours.suffix != ".html":
        return ours.suffix in (".svg", ".pdf")
    a, b = (_DRAWING.split(path.read_text("utf-8", "replace")) for path in (ours, theirs))
    return a == b


def _contents(folder: Path) -> dict[str, Any]:
    contents: dict[str, Any] = orjson.loads((folder / CONTENTS).read_bytes())
    return contents


def _stored_findings(con: Connection, contents: dict[str, Any]) -> Findings:
    found = verify_store(con, contents["run"])
    if "text" in contents["without"]:
        query = "SELECT DISTINCT key FROM attempts WHERE body IS NULL AND outcome = 'answered'"
        bare = {key for (key,) in con.execute(query).fetchall()}
        for fault in [fault for fault in found.faults if "raw reply" in fault]:
            found.checked["answers"] -= sum(key in bare for key in found.faults[fault])
            if rest := [key for key in found.faults.pop(fault) if key not in bare]:
                found.faults[fault] = rest
    return found


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping):
        for each in value.values():
            yield from _paths(each)


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="effortlab-") as temporary:
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                if size > shutil.disk_usage(temporary).free / 2:
                    raise InputError(f"{path}: unpacks to {size / 1e9:,.0f} GB. Free some space.")
                archive.extractall(temporary)
                names = [member.filename for member in archive.infolist() if not member.is_dir()]
            # Another program could unpack the copy that was not checked.
            if len({name.casefold() for name in names}) < len(names) or set(names) != set(
                files_in(Path(temporary))
            ):
                raise ValueError("it holds a file twice, or outside its folder")
            contents = _contents(Path(temporary))
            if not set(contents["without"]) <= WITHOUT.keys() or not (
                {"run", "rehearsal", "manifest"} <= contents.keys()
                and all(
                    isinstance(contents.get(key, {}), dict)
                    for key in ("written_by", "unrecorded_inputs")
                )
            ):
                raise ValueError(f"its {CONTENTS} is of another kind")
        except (OSError, zipfile.BadZipFile, ValueError, KeyError, TypeError) as error:
            why = getattr(error, "strerror", None) or error
            raise InputError(
                f"{path}: cannot be read as a bundle ({why}). Ask for it again."
            ) from None
        yield Path(temporary)
