"""What a kill, a bad disk or a tidy user does to a store's files."""

import shutil

import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout, is_held
from tests.harness.run_fixture import wait_until
from tests.stores import answer, fold, rows, write_run


@pytest.fixture
def unfolded(runs, monkeypatch):
    """Run, and leave the journal as a kill would."""

    def run(manifest, **options):
        with monkeypatch.context() as patch:
            patch.setattr(FoldProcess, "nudge", lambda _: True)
            patch.setattr(FoldProcess, "__exit__", lambda *_: None)
            return runs.run(manifest, **options)

    return run


def test_a_reply_on_a_damaged_line_is_bought_again_with_a_warning(runs, unfolded, capfd):
    manifest = runs.manifest(prompts=3)
    unfolded(manifest)
    [segment] = (s for s in Layout(runs.store).segments() if b'"attempts"' in s.read_bytes())
    segment.write_bytes(segment.read_bytes().replace(b'{"attempts":', b"\0" * 12, 1))
    assert runs.states() == {"valid": 2, "pending": 1}
    runs.run(manifest)
    assert runs.rows("SELECT count(*), count(text) FROM answers") == [(3, 3)]
    assert runs.bought() == 4
    assert "damaged_journal" in capfd.readouterr().err


def test_a_huge_reply_in_the_journal_stops_no_later_run(runs, unfolded):
    manifest = runs.manifest(runs.model(max_output_tokens=10**7), prompts=2)
    runs.answer = lambda *_: "x" * 20_000_000
    unfolded(manifest, limit=1)
    runs.answer = lambda *_: "short"
    assert runs.run(manifest).counts["valid"] == 2
    assert runs.rows("SELECT len(text) FROM answers ORDER BY id") == [(20_000_000,), (5,)]


def test_a_renamed_database_finds_its_journal_and_a_lone_journal_is_refused(runs, unfolded):
    manifest = runs.manifest(prompts=4)
    runs.run(manifest, limit=1)
    unfolded(manifest, limit=3)
    (runs.folder / "elsewhere").mkdir()
    moved = runs.store.rename(runs.folder / "elsewhere" / "renamed.duckdb")
    with pytest.raises(InputError, match="Put the database back"):
        runs.run(manifest)
    runs.store = moved
    runs.run(manifest)
    assert (runs.bought(), runs.states()) == (4, {"valid": 4})


def test_a_copy_takes_no_journal_and_a_move_during_a_run_is_refused(tmp_path):
    store = write_run(tmp_path / "cache.duckdb", "ab", "a")
    fold(store)
    answer(store, "b")
    copy = shutil.copy(store, tmp_path / "backup.duckdb")
    assert [rows(path, "SELECT count(text) FROM answers") for path in (copy, store)] == [
        [(1,)],
        [(2,)],
    ]
    with Journal(store), pytest.raises(InputError, match="during a run"):
        rows(store.rename(tmp_path / "moved.duckdb"), "FROM answers")


def test_a_request_that_was_accepted_twice_has_one_row_with_the_first_answer(tmp_path):
    store = write_run(tmp_path / "cache.duckdb", "ab", "ab")
    first = rows(store, "FROM answers ORDER BY id")
    answer(store, "ab")
    answer(store, "b", state="invalid")
    assert rows(store, "FROM answers ORDER BY id") == first


def test_deleting_the_work_folder_lets_no_second_run_in(runs):
    runs.simulator.set_faults(latency_seconds=0.05)
    manifest = runs.manifest(runs.model(concurrency=1), prompts=20)
    first = runs.run_aside(manifest)
    wait_until(runs.bought)
    layout = Layout(runs.store)
    shutil.rmtree(layout.work, ignore_errors=True)
    assert is_held(layout.lock("run", "test")) or first.done()
    assert runs.run(manifest).pending == first.result().pending == 0
    assert (runs.bought(), runs.states()) == (20, {"valid": 20})
