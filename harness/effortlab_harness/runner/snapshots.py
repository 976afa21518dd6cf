"""Freezing a job's input tables in parts, each stored once however many runs use it."""

from __future__ import annotations

import hashlib
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from effortlab_harness.job import Job
from effortlab_harness.runner.revision_rules import rules_of
from effortlab_harness.store.database import Connection

if TYPE_CHECKING:
    import pyarrow as pa


class Snapshots:
    """The parts that are new to a run, or new to the store."""

    def __init__(self, con: Connection, run: str, job: Job) -> None:
        self._run = run
        self._rows: dict[str, list[pa.Table]] = {}
        query = "SELECT name, part, digest FROM snapshot_parts WHERE run = ?"
        used = {(name, part): digest for name, part, digest in con.execute(query, [run]).fetchall()}
        stored = {digest for (digest,) in con.execute("SELECT digest FROM log_parts").fetchall()}
        self.changed: dict[tuple[str, str], str | None] = {}
        """The new digest of each (name, part) that differs; None where it is no longer used."""
        if rules_of(job).withdraws_parts:
            self.changed = dict.fromkeys(used)
        for snapshot in job.snapshots():
            place = (snapshot.name, snapshot.part)
            digest = _digest(snapshot.name, snapshot.rows)
            if used.get(place) == digest:
                self.changed.pop(place, None)
                continue
            self.changed[place] = digest
            if digest not in stored:
                stored.add(digest)
                self._rows.setdefault(snapshot.name, []).append(_stamped(snapshot.rows, digest))
        self._revised = Counter(name for name, part in self.changed if (name, part) in used)

    def describe(self) -> str:
        revised = ", ".join(f"{count:,} of {name}" for name, count in self._revised.items())
        return f"stored input parts were replaced ({revised})" if revised else "inputs were added"

    def save(self, bundle: Path, now: datetime) -> None:
        if not self.changed:
            return
        # Imported late: a file of prompts has no snapshots, and pyarrow would bring in pandas.
        import pyarrow as pa
        import pyarrow.parquet as pq

        parts = [
            {"run": self._run, "name": name, "part": part, "digest": digest, "recorded_at": now}
            for (name, part), digest in self.changed.items()
        ]
        pq.write_table(pa.Table.from_pylist(parts), bundle / "parts.parquet")
        for name, tables in self._rows.items():
            rows = pa.concat_tables(tables, promote_options="permissive")
            pq.write_table(rows, bundle / f"{name}.parquet", row_group_size=30_000)


def _digest(name: str, rows: pa.Table) -> str:
    import numpy as np

    # `take` packs the values afresh: a slice's buffers can hold bytes of its neighbours.
    packed = rows.replace_schema_metadata().take(np.arange(len(rows))).combine_chunks()
    digest = hashlib.sha256(name.encode())
    for batch in packed.to_batches():
        digest.update(batch.serialize())
    return digest.hexdigest()[:32]


def _stamped(rows: pa.Table, digest: str) -> pa.Table:
    import pyarrow as pa

    return rows.replace_schema_metadata().append_column("digest", pa.repeat(digest, len(rows)))
