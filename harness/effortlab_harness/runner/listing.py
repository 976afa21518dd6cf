"""Listing every request of a job, with its key, before anything is sent.

The listing is a Parquet file in the store's work folder. It is reused while the job's files and
settings stand, so a large run resumes without reading its input twice.
"""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from effortlab_harness.dispatch.key import NEUTRAL_FIELDS, prompt_hash, task_key
from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory
from effortlab_harness.job import Job
from effortlab_harness.manifest.model import TRANSPORT_KEYS
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.fields import LIMIT_NAMES
from effortlab_harness.runner.input_rows import InputRows
from effortlab_harness.runner.protocol import hash_files
from effortlab_harness.runner.read_ahead import read_ahead
from effortlab_harness.store import database
from effortlab_harness.store.database import file_literal, literal
from effortlab_harness.store.layout import Layout
from effortlab_harness.version import code_version

MEMORY_MB = 160
"""What DuckDB may use to list, register and survey. Beyond it, it spills to the work folder."""
EDITABLE_FIELDS = NEUTRAL_FIELDS.union(LIMIT_NAMES)
"""An edit of these may leave an answer standing."""
_FILE_HASHES = "files.json"
_SETTLED_SECONDS = 2.0
"""File times are coarse: an edit made this soon after another may leave them unchanged."""


@dataclass(frozen=True, slots=True)
class Listing:
    """Every request of a job with its key, in a Parquet file."""

    path: Path
    digest: str
    """Equal for two listings of the same requests and copied input rows, in the same order."""
    inputs: Path
    """The folder that `InputRows` wrote."""

    def file_hashes(self) -> dict[str, str]:
        """Of the job's files, as they were when they were listed."""
        hashes: dict[str, str] = orjson.loads((self.inputs / _FILE_HASHES).read_bytes())
        return hashes

    @property
    def table(self) -> str:
        """SQL for one row per request. Where several share a key, the first has their number as
        its `weight` and the rest have 0. `prompt_slot` is the prompt's first position. Where a
        request keeps an earlier `key`, `own_key` is the one that its body gives now."""
        return f"read_parquet({file_literal(self.path)}, hive_partitioning = false)"

    def in_sample(self, size: int) -> str:
        """SQL for whether `key` is asked by one of so many random ids.

        They go by the ids' hashes, so a sample is the same in any order, and within a larger one.
        """
        ids = f"SELECT id FROM {self.table} GROUP BY id ORDER BY md5(id) LIMIT {size:d}"
        return f"key IN (SELECT key FROM {self.table} WHERE id IN ({ids}))"


def list_requests(
    manifest: Manifest, job: Job, arms: Sequence[Arm], layout: Layout, *, copies_inputs: bool = True
) -> Listing:
    """List the job's requests, or reuse the last listing. The caller holds the run's lock."""
    stem = layout.work_file("listing", manifest.name, "").name
    fingerprint = _fingerprint(manifest, job, arms)
    inputs = layout.work / f"{stem}-inputs"
    for path in layout.work.glob(f"{stem}-{fingerprint}-*.parquet"):
        if inputs.exists():
            return Listing(path, path.stem.rpartition("-")[2], inputs)
    for path in layout.work.glob(f"{stem}-*"):
        (shutil.rmtree if path.is_dir() else os.unlink)(path)
    lines, draft = (layout.work / f"{stem}-draft{suffix}" for suffix in (".jsonl", ".part"))
    try:
        with ThreadPoolExecutor(1) as beside:
            hashing = beside.submit(hash_files, job.files() if copies_inputs else None)
            digest = _write_lines(manifest, job, arms, lines, inputs, copies_inputs)
            _tabulate(job, arms, lines, draft)
    finally:
        lines.unlink(missing_ok=True)
    hashes = hashing.result()
    if job.files() is None:  # Listing showed that it depends on more than it could name.
        fingerprint, hashes = secrets.token_hex(8), {}
    with (inputs / _FILE_HASHES).open("wb", buffering=0) as file:
        file.write(orjson.dumps(hashes))
        os.fsync(file.fileno())
    path = draft.rename(layout.work / f"{stem}-{fingerprint}-{digest}.parquet")
    return Listing(path, digest, inputs)


def copy_listing(
    manifest: Manifest, job: Job, arms: Sequence[Arm], layout: Layout, scratch: Layout
) -> Listing | None:
    """Copy into `scratch` the listing that a run has kept, if it still holds."""
    stem = layout.work_file("listing", manifest.name, "").name
    for path in layout.work.glob(f"{stem}-{_fingerprint(manifest, job, arms)}-*.parquet"):
        with suppress(OSError):  # A run may be replacing it.
            copy = Path(shutil.copy(path, scratch.work))
            return Listing(copy, path.stem.rpartition("-")[2], scratch.work / "inputs")
    return None


def _fingerprint(manifest: Manifest, job: Job, arms: Sequence[Arm]) -> str:
    """Hash all that decides a listing. Where that cannot be known, the value is random."""
    files = job.files()
    stats = [(str(path.resolve()), path.stat()) for path in files or () if isinstance(path, Path)]
    if files is None or any(time.time() - stat.st_mtime < _SETTLED_SECONDS for _, stat in stats):
        return secrets.token_hex(8)
    parts = [
        [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, str(s.st_ino)) for name, s in stats],
        [given.sha256 for given in files if isinstance(given, InMemory)],
        manifest.model_dump(mode="json", exclude=set(Manifest.model_fields)),
        [
            (arm.endpoint, arm.effort, arm.model.model_dump_json(exclude=set(TRANSPORT_KEYS)))
            for arm in arms
        ],
        dict(job.hashes()),
        code_version(),
    ]
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:16]


def _write_lines(
    manifest: Manifest, job: Job, arms: Sequence[Arm], path: Path, inputs: Path, copies_inputs: bool
) -> str:
    named = [(index, arm, (arm.model.name, arm.effort)) for index, arm in enumerate(arms)]
    digest = hashlib.sha256(orjson.dumps([name for *_, name in named]))
    with path.open("wb", buffering=2**20) as file, InputRows(inputs) as rows:
        for position, task in enumerate(read_ahead(job.tasks())):
            hashed = prompt_hash(orjson.dumps(task.prompt.messages))
            labels = orjson.dumps(task.labels).decode() if task.labels else None
            extras = rows.add(task) if copies_inputs else {}
            if task.variant != "default":
                extras = {**extras, "variant": task.variant}
            if own := {k: v for k, v in (task.prompt.fields or {}).items() if k in EDITABLE_FIELDS}:
                extras = {**extras, "row_fields": own}
            for index, arm, name in named:
                if task.arms is not None and name not in task.arms:
                    continue
                try:
                    body = arm.encode(task.prompt)
                except InputError as error:
                    where = f'{manifest.source}: model "{name[0]}" cannot be asked "{task.id}"'
                    raise InputError(f"{where}: {error}") from None
                row = {
                    "position": position,
                    "arm": index,
                    "id": task.id,
                    "generation": task.generation,
                    "key": task_key(arm, task, body),
                    "prompt_hash": hashed,
                    "labels": labels,
                    "bytes": arm.size(task.prompt, body),
                    **extras,
                }
                line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
                digest.update(line)
                file.write(line)
        if not (file.tell() or job.may_be_empty):
            raise InputError(f"{manifest.source}: there is nothing to ask. Check its input file.")
    return digest.hexdigest()[:16]


def _tabulate(job: Job, arms: Sequence[Arm], lines: Path, out: Path) -> None:
    models = ", ".join(literal(arm.model.name) for arm in arms)
    efforts = ", ".join(literal(arm.effort) for arm in arms)
    with database.borrowed(1, MEMORY_MB, Path(f"{out}.spill")) as con:
        con.execute(
            f"""CREATE TEMP TABLE listed AS
            SELECT * REPLACE (coalesce(variant, 'default') AS variant)
            FROM read_json({file_literal(lines)},
                format = 'newline_delimited', hive_partitioning = false,
                maximum_object_size = {2**22},
                columns = {{position: 'BIGINT', arm: 'INTEGER', id: 'VARCHAR',
                    generation: 'INTEGER', key: 'VARCHAR', prompt_hash: 'VARCHAR',
                    labels: 'VARCHAR', bytes: 'BIGINT', variant: 'VARCHAR',
                    input_row: 'BIGINT', input_digest: 'VARCHAR', row_fields: 'VARCHAR'}})"""
        )
        repeated = con.execute(
            "SELECT id, min(position), max(position) FROM listed "
            "GROUP BY id, generation, variant, arm HAVING count(*) > 1 ORDER BY 2 LIMIT 1"
        ).fetchone()
        if repeated:
            name, first, last = repeated
            raise InputError(
                f'{job.locate(last)}: the id "{name}" is already used ({job.locate(first)}). '
                "Give each its own id."
            )
        con.execute(
            f"""CREATE TEMP TABLE shared AS
                SELECT key, min([position, arm]) AS first, count(*) AS n
                FROM listed
                WHERE hash(key) IN (SELECT hash(key) FROM listed GROUP BY 1 HAVING count(*) > 1)
                GROUP BY key;
            CREATE TEMP TABLE slots AS SELECT prompt_hash, min(position) AS slot
                FROM listed GROUP BY 1 HAVING min(position) < max(position);
            COPY (
                SELECT listed.*, [{models}][arm + 1] AS model, [{efforts}][arm + 1] AS effort,
                    CASE WHEN n IS NULL THEN 1 WHEN first = [position, arm] THEN n ELSE 0 END
                        AS weight,
                    coalesce(slot, position) AS prompt_slot, NULL::VARCHAR AS own_key
                FROM listed LEFT JOIN shared USING (key) LEFT JOIN slots USING (prompt_hash)
            ) TO {literal(out)} (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1,
                ROW_GROUP_SIZE 30000)"""
        )
    with out.open("rb+") as file:
        os.fsync(file.fileno())
