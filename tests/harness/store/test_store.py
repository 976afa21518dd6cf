import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.store import journal, read_lock
from effortlab_harness.store.fold import fold
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.migrations import FORMAT
from effortlab_harness.store.reader import briefly, connect
from tests.harness.run_fixture import wait_until


@pytest.fixture
def store(tmp_path):
    # DuckDB reads brackets in a path as a pattern, `a=b` as a partition and a quote as an end.
    return tmp_path / "run=it's [1]" / "cache.duckdb"


def write(store, *bodies):
    with Journal(store) as log:
        for body in bodies:
            log.append("attempts", {"attempt": body[:20], "body": body})


def bodies(store):
    with connect(store) as con:
        return sorted(body for (body,) in con.execute("SELECT body FROM attempts").fetchall())


def test_readers_see_the_database_and_a_live_journal_as_one(store):
    write(store, "folded")
    with Journal(store) as log:
        log.append("attempts", {"body": "live"})
        fold(Layout(store))
        assert len(Layout(store).segments()) == 1
        assert bodies(store) == ["folded", "live"]
    fold(Layout(store))
    assert not list(Layout(store).journal.glob("*.*"))
    assert bodies(store) == ["folded", "live"]


def test_a_brief_reader_sees_what_any_other_does_and_leaves_nothing_for_the_next(store, tmp_path):
    prompt = {"prompt_hash": "same", "messages": "[]"}
    write(store, "folded")
    fold(Layout(store))
    with Journal(store) as one, Journal(store) as other:
        for log, body in (one, "one"), (other, "other"):
            log.append("attempts", {"attempt": body, "body": body})
            log.append("prompts", prompt)
        for _ in range(2):
            with briefly(store, memory_mb=100) as con:
                seen = con.execute("SELECT body FROM attempts ORDER BY 1").fetchall()
                assert [body for (body,) in seen] == bodies(store) == ["folded", "one", "other"]
                assert con.execute("FROM prompts").fetchall() == [("same", "[]")]
    with briefly(tmp_path / "another.duckdb", memory_mb=100) as con:
        assert not con.execute("FROM attempts").fetchall()


@settings(max_examples=5)
@given(st.lists(st.text(), min_size=20, max_size=40))
def test_any_text_comes_back_as_it_went_in(tmp_path_factory, texts):
    store = tmp_path_factory.mktemp("any") / "cache.duckdb"
    texts = [*texts, "\0", '{"a": "\\ud83d"}', "2024-01-01", "null"]
    write(store, *texts)
    fold(Layout(store))
    assert bodies(store) == sorted(texts)


def test_a_reply_far_larger_than_the_readers_buffers_is_kept(store):
    write(store, "before", "x" * 20_000_000, "after")
    fold(Layout(store))
    assert [len(body) for body in bodies(store)] == [5, 6, 20_000_000]


def test_a_kill_between_commit_and_unlink_doubles_nothing(store):
    write(store, "once")
    [segment] = Layout(store).segments()
    content = segment.read_bytes()
    fold(Layout(store))
    segment.write_bytes(content)
    assert bodies(store) == ["once"]
    fold(Layout(store))
    assert (bodies(store), segment.exists()) == (["once"], False)


@pytest.mark.parametrize(
    ("tail", "kept"), [(b'{"attempts":{"body":"\xe2\x82', False), (b"\0\0\0\n", True)]
)
def test_a_torn_line_is_dropped_and_a_damaged_segment_is_kept(store, tail, kept):
    write(store, "whole")
    [segment] = Layout(store).segments()
    segment.write_bytes(segment.read_bytes() + tail)
    assert bodies(store) == ["whole"]
    fold(Layout(store))
    assert (bodies(store), segment.with_suffix(".damaged").exists()) == (["whole"], kept)


def test_of_small_segments_that_are_read_together_only_the_damaged_one_is_kept(store, capfd):
    for body in "abc":
        write(store, body)
    _, damaged, torn = Layout(store).segments()
    damaged.write_bytes(damaged.read_bytes() + b"\0\0\n")
    torn.write_bytes(torn.read_bytes() + b'{"attem')
    assert bodies(store) == list("abc")
    assert capfd.readouterr().err.count("damaged_journal") == 1
    fold(Layout(store))
    assert list(damaged.parent.glob("*.damaged")) == [damaged.with_suffix(".damaged")]
    assert bodies(store) == list("abc")


@pytest.mark.parametrize("read_only", [True, False])
def test_a_notebook_in_another_process_hides_nothing(store, monkeypatch, read_only):
    monkeypatch.setattr("effortlab_harness.store.fold_process.PATIENCE_SECONDS", 0)
    write(store, "old")
    fold(Layout(store))
    hold = f"import duckdb, sys; c = duckdb.connect(sys.argv[1], {read_only}); print(); input()"
    command = [sys.executable, "-u", "-c", hold, store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as notebook:
        notebook.stdout.readline()
        with FoldProcess(Layout(store)) as folder:
            write(store, "new")
        assert "lock" in folder.obstacle
        assert bodies(store) == ["new", "old"]
        notebook.communicate(b"\n")
    fold(Layout(store))
    assert (bodies(store), Layout(store).segments()) == (["new", "old"], [])


def test_a_notebook_in_this_process_keeps_its_lock(store, monkeypatch):
    monkeypatch.setattr("effortlab_harness.store.fold_process.PATIENCE_SECONDS", 0)
    write(store, "old")
    fold(Layout(store))
    with duckdb.connect(store):
        assert bodies(store) == ["old"]
        with FoldProcess(Layout(store)) as folder:
            write(store, "new")
        assert "lock" in folder.obstacle


@pytest.mark.parametrize("opened_first", [True, False])
@pytest.mark.parametrize("opener", [connect, partial(duckdb.connect, read_only=True)])
def test_closing_one_connection_lets_no_fold_in_under_another(
    store, monkeypatch, opener, opened_first
):
    monkeypatch.setattr("effortlab_harness.store.fold_process.PATIENCE_SECONDS", 0)
    write(store, "old")
    fold(Layout(store))
    if opened_first:
        kept, brief = opener(store), connect(store)
    else:
        brief, kept = connect(store), opener(store)
    with kept:
        brief.close()
        with FoldProcess(Layout(store)) as folder:
            write(store, "new")
        assert folder.obstacle
    # Another process's fold is let in too, though this one does nothing more.
    wait_until(lambda: not read_lock.is_held(Layout(store)))
    with FoldProcess(Layout(store)):
        pass
    assert (bodies(store), Layout(store).segments()) == (["new", "old"], [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_write_that_the_disk_refuses_is_kept_and_reported(store):
    script = """
import resource, sys
from effortlab_harness.store.journal import Journal
with Journal(sys.argv[1]) as log:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    for number in range(10):
        log.append("attempts", {"body": str(number) * 300})
    print(log.fault)
"""
    told = subprocess.run([sys.executable, "-c", script, store], capture_output=True, text=True)
    assert "cannot be written" in told.stdout
    assert bodies(store) == [str(number) * 300 for number in range(10)]


def test_segments_are_sealed_by_size_and_fold_while_their_writer_lives(store, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 10)
    with Journal(store) as log:
        for body in "abc":
            log.append("attempts", {"body": body})
        fold(Layout(store))
        with duckdb.connect(store, read_only=True) as plain:
            assert plain.execute("SELECT body FROM attempts").fetchall() == [("a",), ("b",)]


def test_a_snapshot_that_two_runs_bring_is_stored_once(store):
    def bring():
        with Journal(store) as log, log.bundle() as folder:
            duckdb.sql("SELECT 'same' AS digest").write_parquet(str(folder / "members.parquet"))

    def count():
        with connect(store) as con:
            return con.execute("SELECT count(*) FROM log_members").fetchall()

    bring()
    bring()
    assert count() == [(1,)]
    fold(Layout(store))
    bring()
    assert count() == [(1,)]


def test_a_newer_format_and_a_strangers_file_are_refused(store, tmp_path):
    write(store, "a")
    fold(Layout(store))
    with duckdb.connect(store) as con:
        assert con.execute("SELECT version FROM store_format").fetchall() == [(3,)]
        con.execute("UPDATE store_format SET version = ?", [FORMAT + 1])
    with pytest.raises(InputError, match="Upgrade effortlab"):
        connect(store)
    duckdb.connect(tmp_path / "theirs.duckdb").close()
    with pytest.raises(InputError, match="not an effortlab store"):
        connect(tmp_path / "theirs.duckdb")
    (tmp_path / "noise.duckdb").write_bytes(os.urandom(20_000))
    with pytest.raises(InputError, match="cannot be opened"):
        connect(tmp_path / "noise.duckdb")


def test_a_reader_keeps_folds_out_when_its_handles_cannot_be_listed(store, monkeypatch):
    def refuse(_):
        raise OSError("too many open files")

    write(store, "old")
    fold(Layout(store))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "iterdir", refuse)
        with connect(store):
            read_lock.release_unused()
            assert read_lock.is_held(Layout(store))
    wait_until(lambda: not read_lock.is_held(Layout(store)))
