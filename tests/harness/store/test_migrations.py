"""Stores that earlier releases wrote, with unfolded journals. Each has its recipe in make.py."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import effortlab
from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.store import checksums, database, schema
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.merge import merge_store
from effortlab_harness.store.migrations import FORMAT, MIGRATIONS
from tests.stores import fold, rows

FIRST = [("batch", "pending", 4), ("prompts", "valid", 20), ("study", "valid", 90)]
STATES = {1: FIRST, 2: [*FIRST, ("typed", "valid", 3)]}


@pytest.fixture(scope="module", params=STATES, ids="format {}".format)
def written_as(request):
    return request.param


@pytest.fixture
def whole(written_as):
    return STATES[written_as]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory, written_as):
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(Path(__file__).parent / f"format_{written_as}" / "store.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    with database.engine() as con:
        database.attach_new(con, folder / "cache.duckdb")
        con.execute(f"USE store; IMPORT DATABASE {database.literal(folder / 'database')}")
    return folder


@pytest.fixture
def old(unpacked, tmp_path):
    shutil.copytree(unpacked, tmp_path, dirs_exist_ok=True)
    return tmp_path / "cache.duckdb"


def states(store):
    return rows(
        store,
        "SELECT run, state, count(*) FROM answers "
        "WHERE key IN (SELECT key FROM wanted WHERE variant = 'default') "
        "GROUP BY ALL ORDER BY ALL",
    )


def format_of(store):
    with duckdb.connect(store, read_only=True) as con:
        return con.execute("SELECT version FROM store_format").fetchone()[0]


def manifest(runs, name):
    """The stored manifest, with the address of this test's simulator."""
    path = runs.folder / f"{name}.toml"
    address = r'(identity = "simulated (\w+)"\nbase_url = )".*"'
    moved = re.sub(address, lambda m: f'{m[1]}"{runs.simulator.base_url(m[2])}"', path.read_text())
    path.write_text(moved)
    return path


def test_it_is_read_without_writing_anything(old, whole, monkeypatch):
    def files():
        return {path: path.stat().st_mtime_ns for path in old.parent.rglob("*")}

    before = files()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert states(old) == whole
    assert files() == before


def test_it_reruns_buying_nothing_and_is_migrated(old, whole, runs):
    for name, *_ in whole[1:]:
        assert runs.run(manifest(runs, name)).pending == 0
    assert runs.bought() == 0
    assert effortlab.plan(manifest(runs, "batch"), old).to_send == 0
    assert runs.rows("SELECT detail FROM amendments WHERE kind = 'substantive'") == []
    assert (format_of(old), states(old), Layout(old).segments()) == (FORMAT, whole, [])


@pytest.mark.parametrize("written_as", [2], indirect=True)
def test_a_rerun_finds_the_same_listing_and_the_store_verifies(old, runs):
    listings = "SELECT DISTINCT run, listing FROM log_revisions ORDER BY ALL"
    inputs = "SELECT id, input, messages FROM results JOIN prompts USING (prompt_hash) ORDER BY ALL"
    before = rows(old, listings), rows(old, inputs)
    for name in ("prompts", "typed"):
        runs.run(manifest(runs, name))
        found = Project(manifest(runs, name), old).verify()
        assert (found.faults, found.checked["verdicts"] > 0) == ({}, True)
    assert (rows(old, listings), rows(old, inputs)) == before


@pytest.mark.parametrize("written_as", [2], indirect=True)
def test_an_edit_made_before_the_migration_still_shows(old):
    with duckdb.connect(old) as con:
        con.execute("UPDATE log_attempts SET text = text || ' ' WHERE run = 'study'")
    fold(old)
    with effortlab.connect(old) as con:
        [edit] = checksums.mismatches(con)
    assert (format_of(old), 'log_attempts of the run "study"' in edit) == (FORMAT, True)


def test_it_analyses_to_the_tables_of_its_release(old, written_as):
    report = effortlab.analyze(old.with_name("study.toml"), old)
    for name in ("effects", "performance"):
        expected = pd.read_csv(old.with_name(f"{name}.csv")).dropna(axis=1).select_dtypes("float")
        if written_as == 1:  # The changelog names the figures that have changed.
            expected = expected.rename(columns={"mde_bps": "paper_mde_bps"})
            expected = expected.drop(columns="p_holm_all", errors="ignore")
        found = report.tables[name][expected.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_every_view_keeps_its_rows(old):
    shutil.rmtree(Layout(old).journal)

    def contents(columns):
        with duckdb.connect(old, read_only=True) as con:
            views = con.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal")
            columns = columns or {
                view: [f'"{c}"' for c in con.table(view).columns if c != "age_hours"]
                for (view,) in views.fetchall()
            }
            return columns, {
                view: Counter(con.execute(f"SELECT {', '.join(names)} FROM {view}").fetchall())
                for view, names in columns.items()
                if view in ("answers", "attempts", "scores", "returns", "batches", "prompts")
            }

    columns, before = contents(None)
    with Journal(old) as journal:
        journal.append("stops", {"run": "study"})
    fold(old)
    assert format_of(old) == FORMAT
    assert contents(columns)[1] == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("where", ["schema.define", "segments.load"])
def test_a_kill_during_or_just_after_the_migration_loses_nothing(old, written_as, whole, where):
    script = f"""
import os, sys
from effortlab_harness.store import fold, layout, schema, segments
{where} = lambda *_: os.kill(os.getpid(), 9)
fold.fold(layout.Layout(sys.argv[1]))
"""
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == -9
    assert format_of(old) == (written_as if where == "schema.define" else FORMAT)
    assert states(old) == whole
    fold(old)
    assert (format_of(old), states(old), Layout(old).segments()) == (FORMAT, whole, [])


def test_it_is_used_while_a_notebook_holds_it(old, written_as, whole, runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.store.fold_process.PATIENCE_SECONDS", 0)
    with duckdb.connect(old):
        assert runs.run(runs.manifest(prompts=2)).pending == 0
    assert (format_of(old), states(old)) == (written_as, sorted([*whole, ("test", "valid", 2)]))
    fold(old)
    assert (format_of(old), states(old)) == (FORMAT, sorted([*whole, ("test", "valid", 2)]))


def test_merge_takes_it_and_leaves_it_as_it_is(old, written_as, whole):
    team = old.with_name("team.duckdb")
    assert merge_store(team, old).open_requests == 4
    assert (states(team), format_of(team), format_of(old)) == (whole, FORMAT, written_as)


def test_a_record_of_format_1_is_migrated_in_the_journal(tmp_path):
    layout = Layout(tmp_path / "cache.duckdb")
    layout.prepare()
    (layout.journal / "a-0000002.bundle").mkdir(parents=True)
    (layout.journal / "a-0000001.jsonl").write_text('{"wanted": {"key": "line"}}\n')
    bundled = layout.journal / "a-0000002.bundle" / "wanted.parquet"
    duckdb.sql("SELECT 'bundle' AS key").write_parquet(str(bundled))
    for _ in ("in the journal", "folded"):
        found = rows(layout.database, "SELECT key, variant FROM wanted ORDER BY key")
        assert found == [("bundle", "default"), ("line", "default")]
        fold(layout.database)


@pytest.mark.parametrize("table", ["attempts", "novelties"])
def test_a_segment_with_an_unknown_table_or_column_is_kept_and_still_read(
    tmp_path, monkeypatch, table
):
    store = tmp_path / "cache.duckdb"
    with monkeypatch.context() as later_release, Journal(store) as journal:
        later_release.setattr(schema, "digest", lambda: "0" * 16)
        journal.append("attempts", {"body": "kept"})
        journal.append(table, {"novelty": 1})
    with Journal(store) as journal:
        journal.append("attempts", {"body": "folded"})
    with pytest.raises(InputError, match=f"does not know {table}.novelty"):
        fold(store)
    assert len(Layout(store).segments()) == 1
    assert rows(store, "SELECT body FROM attempts WHERE body <> ''") == [("folded",), ("kept",)]


def test_views_are_defined_once_and_no_migration_sets_a_key():
    assert max(Counter(schema.view_names()).values()) == 1
    assert [step.format for step in MIGRATIONS] == sorted(step.format for step in MIGRATIONS)
    for step in MIGRATIONS:
        assert step.column != "key" and step.column in schema.tables()[step.table]
