"""The rounds of a job whose requests depend on earlier answers, such as a race or a cascade."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, NothingDue, Round
from effortlab_harness.log import log
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.runner.listing import MEMORY_MB
from effortlab_harness.runner.options import Options
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect

if TYPE_CHECKING:
    import pyarrow as pa


def rounds_of(manifest: Manifest, job: Job, layout: Layout, options: Options) -> Iterator[Job]:
    """Yield the job of each round, after storing whatever it recorded while choosing it."""
    rows: list[tuple[str, Mapping[str, Any]]] = []
    for number in itertools.count():
        with tempfile.TemporaryDirectory(prefix="round-", dir=layout.work) as scratch:
            round = Round(
                manifest.name,
                manifest.source,
                number,
                limit=options.limit or options.sample,
                redo_invalid=options.redo_invalid,
                accept_revised_data=options.accept_revised_data,
                record=lambda table, row: rows.append((table, row)),
                record_rows=partial(_write_rows, Path(scratch)),
            )
            with connect(layout.database, lean=True, memory_mb=MEMORY_MB) as con:
                try:
                    due = job.next_round(con, round)
                except NothingDue as why:
                    log("idle", run=manifest.name, why=str(why))
                    due = None
            if files := list(Path(scratch).iterdir()):
                with Journal(layout.database) as journal, journal.bundle() as bundle:
                    for file in files:
                        file.rename(bundle / file.name)
        if rows:
            with FoldProcess(layout), Journal(layout.database) as journal:
                while rows:
                    journal.append(*rows.pop(0))
                journal.sync()
            if journal.unwritten:
                raise InputError(f"The next round cannot be recorded: {journal.fault}.")
        if due is None:
            return
        yield due


def _write_rows(folder: Path, table: str, batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow.parquet import ParquetWriter  # Arrow is slow to import.

    with ExitStack() as stack:
        writer = None
        for batch in batches:
            writer = writer or stack.enter_context(
                ParquetWriter(folder / f"{table}.parquet", batch.schema)
            )
            writer.write_batch(batch)
