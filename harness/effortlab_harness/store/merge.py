"""Bringing another store's records into this one, as a single bundle.

A run that is new here arrives whole. A run that asks nothing beyond one that is here only fills
that one's pending tasks. Any other run whose name is taken arrives as `name@tag`.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
from filelock import Timeout

from effortlab_harness.errors import InputError
from effortlab_harness.store import checksums, schema
from effortlab_harness.store.account import job_of
from effortlab_harness.store.database import Connection, file_literal, literal, transaction
from effortlab_harness.store.disk import require_locks
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.merge_handoffs import require_whole, stage_handoffs
from effortlab_harness.store.reader import connect

MEMORY_MB = 256
_REQUEST = "id, model, effort, generation, variant, key"
_PROTOCOLS = """SELECT run, arg_max(revision, recorded_at) AS revision, arg_max(
        [design, hashes, settings ->> 'reasks', settings ->> 'study'], recorded_at) AS protocol
    FROM log_revisions GROUP BY run"""

# What the comparison needs of the target. Each becomes the view `our_<name>` beside the source.
_OURS = {
    "protocols": _PROTOCOLS,
    "states": f"SELECT run, {_REQUEST}, labels, state, decided_at FROM states",
    "attempts": "SELECT attempt FROM log_attempts",
    "holds": "SELECT attempt FROM log_holds",
    "prompts": "SELECT prompt_hash FROM log_prompts",
    "batches": "SELECT batch FROM log_batches",
    "batch_events": "FROM log_batch_events",
    "inputs": "SELECT digest FROM log_inputs",
    "files": "SELECT sha256, piece FROM log_files",
    "parts": "SELECT DISTINCT digest FROM log_parts",
    "handoffs": "FROM log_handoffs",
    "shard_keys": "FROM log_shard_keys",
}

# A second purchase of a settled request is filed apart, so that it adds to no run's spend.
_ATTEMPTS = """SELECT a.* REPLACE (
        CASE WHEN is_new OR (name, key) IN (SELECT (run, key) FROM gaps) THEN name
            ELSE coalesce(apart, a.run) END AS run)
    FROM log_attempts AS a ANTI JOIN our_attempts USING (attempt) LEFT JOIN routes USING (run)"""
# A hold names no request. It stays with a run that the source may have been filling.
_HOLDS = """SELECT h.* REPLACE (
        CASE WHEN is_new OR name IN (SELECT run FROM gaps) THEN name
            ELSE coalesce(apart, h.run) END AS run)
    FROM log_holds AS h ANTI JOIN log_attempts USING (attempt)
    ANTI JOIN our_attempts USING (attempt) ANTI JOIN our_holds USING (attempt)
    LEFT JOIN routes USING (run)"""
# An open batch comes too, so that its requests are not bought here a second time.
_BATCHES = """SELECT b.* REPLACE (
        CASE WHEN is_new OR (name, batch) IN (
            SELECT (run, batch) FROM log_batch_lines JOIN gaps USING (key)
        ) THEN name ELSE coalesce(apart, b.run) END AS run)
    FROM log_batches AS b ANTI JOIN our_batches USING (batch) LEFT JOIN routes USING (run)"""
# A task that was reopened here is not closed again by the same failure there.
_FILLING = """SELECT v.* REPLACE (
        name AS run, greatest(v.decided_at, g.decided_at + INTERVAL 1 MICROSECOND) AS decided_at)
    FROM verdicts AS v JOIN routes AS r USING (run)
    JOIN gaps AS g ON g.run = r.name AND g.key = v.key
    WHERE v.state IN ('valid', 'repaired') OR (v.state = 'invalid' AND NOT g.reopened)
        OR (v.state = 'rejected' AND NOT (g.reopened OR g.rejected))
    QUALIFY row_number() OVER (
        PARTITION BY name, v.key ORDER BY v.state = 'rejected', v.state DESC, v.decided_at) = 1"""


@dataclass(frozen=True, slots=True)
class Arrival:
    """What became of one of the source's runs."""

    run: str
    name: str
    """What it is called here."""
    is_new: bool
    filled: int
    """Pending requests of the run that was here, which now have their verdict."""


@dataclass(frozen=True, slots=True)
class Merged:
    """What a merge added."""

    arrivals: list[Arrival]
    attempts: int
    open_requests: int
    """Requests in the source's open batches, which only the account that made them can collect."""
    homes: list[Path]
    """If the source is a shard: the stores whose answers it did not buy again."""
    was_going: bool
    """Whether the source may yet gain answers, so that it has to be merged again."""


def merge_store(store: str | Path, source: str | Path) -> Merged:
    """Add the source's records, its journal's included. It is only read; a repeat adds nothing."""
    target, origin = Layout(store), Layout(source)
    if not origin.exists():
        raise InputError(f"{source}: there is no store here. Name a cache.duckdb file to merge.")
    if target.database == origin.database:
        raise InputError(f"{source}: this is the store being merged into. Name another.")
    folder = FoldProcess(target)
    folder.start()
    was_written = origin.is_being_written()
    try:
        with connect(source, memory_mb=MEMORY_MB) as theirs, _exclusive(target, theirs) as scratch:
            with _unedited(theirs, source):
                _describe_target(target, theirs, scratch)
                require_whole(theirs, origin, target)
                was_going = stage_handoffs(theirs, origin, was_written)
                merged = _stage(theirs, scratch / "rows", was_going)
            if staged := list((scratch / "rows").iterdir()):
                with Journal(store) as journal, journal.bundle() as bundle:
                    for file in staged:
                        file.rename(bundle / file.name)
    except (duckdb.Error, OSError) as error:
        raise InputError(
            f"{source}: nothing was merged ({' '.join(str(error).split())}). "
            "Check the file and the free disk space, and merge again."
        ) from None
    with folder:
        return merged


@contextmanager
def _unedited(theirs: Connection, source: str | Path) -> Iterator[None]:
    """Refuse, on exit, a source that was edited. The fold would hide that under new digests."""
    with checksums.checking(theirs) as edits:
        try:
            yield
        finally:
            if changes := edits.result():
                raise InputError(f"{source}: not merged, since {changes[0]}. Use a backup of it.")


@contextmanager
def _exclusive(target: Layout, theirs: Connection) -> Iterator[Path]:
    """Keep runs from adding what is about to be merged, and yield a scratch folder."""
    target.prepare()
    require_locks(target)
    runs = {run for (run,) in theirs.execute("SELECT run FROM runs").fetchall()}
    with ExitStack() as stack:
        for run in sorted(runs | {job_of(run) for run in runs}):
            try:
                stack.enter_context(target.lock("run", run).acquire(timeout=2))
            except Timeout:
                raise InputError(
                    f'{target.database}: the run "{run}" is going on here, and the other store '
                    "has one of that name. Merge when it has ended."
                ) from None
        stack.enter_context(target.lock("merge"))
        scratch = target.work / "merge"
        shutil.rmtree(scratch, ignore_errors=True)
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        (scratch / "rows").mkdir(parents=True)
        yield scratch


def _describe_target(target: Layout, theirs: Connection, scratch: Path) -> None:
    """Show the source's connection what the target holds, as the views `our_<name>`."""
    with connect(target.database, lean=True, memory_mb=MEMORY_MB) as ours:
        for name, query in _OURS.items():
            file = scratch / f"{name}.parquet"
            ours.execute(f"COPY ({query}) TO {literal(file)} (FORMAT parquet)")
            theirs.execute(
                f"CREATE TEMP VIEW our_{name} AS "
                f"FROM read_parquet({file_literal(file)}, hive_partitioning = false)"
            )


def _stage(con: Connection, folder: Path, was_going: bool) -> Merged:
    """Write Parquet files for each table that gains rows."""
    routes = _route(con)
    con.execute(
        f"""CREATE TEMP TABLE gaps AS
            SELECT run, key, max(decided_at) AS decided_at, bool_or(state = 'rejected') AS rejected,
                bool_or(state = 'pending' AND decided_at IS NOT NULL) AS reopened
            FROM our_states WHERE state NOT IN ('valid', 'repaired', 'invalid', 'missed')
                AND run IN (SELECT name FROM routes) GROUP BY run, key;
        CREATE TEMP VIEW filling AS {_FILLING}"""
    )
    # As written, the long texts stream past the small side of each join.
    con.execute(
        "SET disabled_optimizers = 'build_side_probe_side'; SET preserve_insertion_order = false"
    )
    added = {
        table: transaction(con, partial(_copy, con, table, query, folder))
        for table, query in _queries(con).items()
    }
    filled = dict(con.execute("SELECT run, count(*) FROM filling GROUP BY run").fetchall())
    [(open_requests,)] = con.execute("SELECT count(*) FROM open_batch_keys").fetchall()
    arrivals = [Arrival(run, name, is_new, filled.pop(name, 0)) for run, name, is_new in routes]
    homes = con.execute("SELECT DISTINCT home FROM log_handoffs WHERE home IS NOT NULL").fetchall()
    return Merged(
        arrivals, added["attempts"], open_requests, [Path(home) for (home,) in homes], was_going
    )


def _copy(con: Connection, table: str, query: str, folder: Path) -> int:
    """Write a query's rows in files of a bounded size, since the fold takes one at a time."""
    for file in folder.glob(f"{table}.*"):
        file.unlink()
    # A snapshot is known by its digest, so one in two files would lose its second half.
    whole = schema.content_column(table) == "digest" and table != "inputs"
    [(count,)] = con.execute(
        f"""COPY ({query}) TO {literal(folder)} (FORMAT parquet, COMPRESSION lz4,
            OVERWRITE_OR_IGNORE, FILENAME_PATTERN '{table}.{{i}}', ROW_GROUP_SIZE_BYTES '16MB',
            ROW_GROUPS_PER_FILE {2**30 if whole else 2})"""
    ).fetchall()
    if not count:
        (folder / f"{table}.0.parquet").unlink(missing_ok=True)
    return int(count)


def _route(con: Connection) -> list[tuple[str, str, bool]]:
    """Decide where each of the source's runs goes, and leave that in the table `routes`."""
    con.execute("CREATE TEMP TABLE routes (run TEXT, name TEXT, is_new BOOLEAN, apart TEXT)")
    ours = con.execute("SELECT run, protocol FROM our_protocols ORDER BY run").fetchall()
    taken = {name for name, _ in ours}
    routes = []
    for run, revision, protocol in con.execute(f"{_PROTOCOLS} ORDER BY run").fetchall():
        plain = job_of(run)
        alike = (name for name, own in ours if own == protocol and job_of(name) == plain)
        home = next((name for name in alike if _covers(con, name, run)), None)
        apart = f"{plain}@{revision[:8]}"
        while apart in taken:
            apart += f"@{revision[:8]}"
        name = home or (apart if run in taken else run)
        taken.add(name)
        routes.append((run, name, home is None))
        con.execute("INSERT INTO routes VALUES (?, ?, ?, ?)", [*routes[-1], apart])
    return routes


def _covers(con: Connection, ours: str, theirs: str) -> bool:
    """Whether our run asks everything that theirs does."""
    beyond = con.execute(
        f"""SELECT {_REQUEST}, labels FROM wanted WHERE run = ?
        EXCEPT SELECT {_REQUEST}, labels FROM our_states WHERE run = ? LIMIT 1""",
        [theirs, ours],
    )
    return not beyond.fetchall()


def _queries(con: Connection) -> dict[str, str]:
    """SQL for the rows that each table gains."""
    queries = {}
    for table, columns in schema.tables().items():
        if "run" in columns:
            queries[table] = (
                f"SELECT t.* REPLACE (r.name AS run) FROM log_{table} AS t "
                "JOIN routes AS r USING (run) WHERE r.is_new"
            )
        elif "digest" in columns:
            queries[table] = (
                f"FROM log_{table} ANTI JOIN our_parts USING (digest) WHERE digest IN "
                "(SELECT digest FROM log_parts JOIN routes USING (run) WHERE is_new)"
            )
    queries["verdicts"] += " UNION ALL BY NAME FROM filling"
    events = ", ".join(schema.tables()["batch_events"])
    return queries | {
        "attempts": _ATTEMPTS,
        "holds": _HOLDS,
        "handoffs": "FROM new_handoffs",
        "shard_keys": "FROM log_shard_keys EXCEPT FROM our_shard_keys",
        "inputs": "FROM log_inputs ANTI JOIN our_inputs USING (digest)",
        "files": "FROM log_files ANTI JOIN our_files USING (sha256, piece)",
        "prompts": "FROM log_prompts ANTI JOIN our_prompts USING (prompt_hash)",
        "batches": _BATCHES,
        "batch_lines": "FROM log_batch_lines ANTI JOIN our_batches USING (batch)",
        "batch_events": f"SELECT {events} FROM log_batch_events "
        f"EXCEPT SELECT {events} FROM our_batch_events",
    }
