import json
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.store import compact as compacting
from effortlab_harness.store.compact import compact_store
from effortlab_harness.store.layout import Layout
from tests.stores import answer, fold, rows, write_run

ANSWERS = "FROM answers ORDER BY id"


@pytest.fixture
def store(tmp_path):
    """A store with much free space in it, and a table of the user's own."""
    path = write_run(tmp_path / "cache.duckdb", "abc", "a")
    fold(path)
    with duckdb.connect(path) as con:
        con.execute(
            "CREATE TABLE gone AS SELECT random() FROM range(500000); CHECKPOINT;"
            "CREATE TABLE \"my notes\" AS SELECT 'kept' AS note; CHECKPOINT; DROP TABLE gone"
        )
    return path


def test_compacting_shrinks_the_file_and_keeps_every_row_and_its_compression(store):
    answer(store, "b")
    expected = rows(store, ANSWERS)
    before, after = compact_store(store)
    assert after == store.stat().st_size < before
    with duckdb.connect(store, read_only=True) as con:
        assert con.execute(ANSWERS).fetchall() == expected
        assert con.execute('FROM "my notes"').fetchall() == [("kept",)]
        layout = "FROM pragma_storage_info('log_prompts') WHERE column_name = 'messages'"
        assert ("ZSTD",) in con.execute(f"SELECT compression {layout}").fetchall()


def test_an_answer_that_arrives_during_the_copy_is_kept(store, monkeypatch):
    checksums = compacting._checksums

    def meanwhile(con, catalog):
        if catalog == "store":
            answer(store, "c")
            folding = [sys.executable, "-m", "effortlab_harness.store.fold", store]
            assert (
                b"lock"
                in subprocess.run(
                    folding, input=f"{json.dumps(str(store))}\n".encode(), capture_output=True
                ).stdout
            )
        return checksums(con, catalog)

    monkeypatch.setattr(compacting, "_checksums", meanwhile)
    compact_store(store)
    fold(store)
    assert rows(store, "SELECT id FROM answers WHERE state = 'valid' ORDER BY 1") == [
        ("a",),
        ("c",),
    ]


def test_a_compaction_cut_short_leaves_the_store_whole(store, monkeypatch):
    expected = rows(store, ANSWERS)

    def dies(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dies)
        patch.setattr("shutil.rmtree", lambda *_, **__: None)  # A kill tidies nothing.
        compact_store(store)
    assert rows(store, ANSWERS) == expected
    before, after = compact_store(store)
    assert after < before
    assert not (Layout(store).work / "compact").exists()


def test_a_store_that_a_notebook_holds_is_left_alone(store, cli):
    with duckdb.connect(store, read_only=True):
        assert "left as it was" in cli("compact", code=2).stderr
    with pytest.raises(InputError, match="no store here"):
        compact_store(store.with_name("absent.duckdb"))
