"""A new store that holds one run, with what it reused from others."""

from collections.abc import Mapping
from pathlib import Path

from effortlab_harness.store import checksums, database, schema
from effortlab_harness.store.database import Connection, literal

_OURS = "(FROM log_wanted WHERE run = {run})"
_BOUGHT = f"run = {{run}} OR key IN (SELECT key FROM {_OURS})"
_KEPT = {
    "attempts": _BOUGHT,
    "handoffs": "false",
    "shard_keys": "false",
    # The report says how the runs that bought its answers differed from it.
    "revisions": f"run = {{run}} OR run IN (SELECT run FROM log_attempts WHERE {_BOUGHT})",
    "prompts": f"prompt_hash IN (SELECT prompt_hash FROM {_OURS})",
}
_BY_COLUMN = {
    "run": "run = {run}",
    "batch": "batch IN (SELECT batch FROM log_batches WHERE run = {run})",
    "digest": "digest IN (SELECT digest FROM log_parts WHERE run = {run})",
}


def extract_run(con: Connection, run: str, path: Path, edits: Mapping[str, str]) -> None:
    """Write a new store at `path` that holds only this run.

    `edits` has, for some tables, a query on `rows` that gives what to keep of them.
    The copy's digests are its own, so check the original's first.
    """
    scratch = path.with_suffix(".parquet")
    with database.engine(threads=1, memory_limit="1GB", temp_directory=f"{path}.spill") as copy:
        database.attach_new(copy, path)
        copy.execute("USE store")
        schema.define(copy)
        empty = checksums.ends(copy)
        for table, columns in schema.tables().items():
            usual = next((rule for name, rule in _BY_COLUMN.items() if name in columns), "false")
            kept = _KEPT.get(table, usual).format(run=literal(run))
            query = f"WITH rows AS (FROM log_{table} WHERE {kept}) {edits.get(table, 'FROM rows')}"
            con.execute(f"COPY ({query}) TO {literal(scratch)} (ROW_GROUP_SIZE 10000)")
            source = f"read_parquet({database.file_literal(scratch)}, hive_partitioning = false)"
            copy.execute(f"INSERT INTO log_{table} BY NAME FROM {source}")
        checksums.add(copy, empty)
        copy.execute("CHECKPOINT store")
    scratch.unlink()
