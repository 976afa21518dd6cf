"""What a kill, a bad disk or a tidy user does to a store's files."""

import shutil

import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout, is_held
from tests.harness.desk import wait_until
from tests.stores import answer, fold, rows, write_run


@pytest.fixture
def unfolded(desk, monkeypatch):
    """Run, and leave the journal as a kill would."""

    def run(manifest, **options):
        with monkeypatch.context() as patch:
            patch.setattr(FoldProcess, "nudge", lambda _: True)
            patch.setattr(FoldProcess, "__exit__", lambda *_: None)
            return desk.run(manifest, **options)

    return run


def test_a_reply_on_a_damaged_line_is_bought_again_with_a_warning(desk, unfolded, capfd):
    manifest = desk.manifest(prompts=3)
    unfolded(manifest)
    [segment] = Layout(desk.store).journal.glob("*.jsonl")
    segment.write_bytes(segment.read_bytes().replace(b'{"attempts":', b"\0" * 12, 1))
    assert desk.states() == {"valid": 2, "pending": 1}
    desk.run(manifest)
    assert desk.rows("SELECT count(*), count(text) FROM answers") == [(3, 3)]
    assert desk.bought() == 4
    assert "damaged_journal" in capfd.readouterr().err


def test_a_huge_reply_in_the_journal_stops_no_later_run(desk, unfolded):
    manifest = desk.manifest(desk.model(max_output_tokens=10**7), prompts=2)
    desk.answer = lambda *_: "x" * 20_000_000
    unfolded(manifest, limit=1)
    desk.answer = lambda *_: "short"
    assert desk.run(manifest).counts["valid"] == 2
    assert desk.rows("SELECT len(text) FROM answers ORDER BY id") == [(20_000_000,), (5,)]


def test_a_renamed_database_finds_its_journal_and_a_lone_journal_is_refused(desk, unfolded):
    manifest = desk.manifest(prompts=4)
    desk.run(manifest, limit=1)
    unfolded(manifest, limit=3)
    (desk.folder / "elsewhere").mkdir()
    moved = desk.store.rename(desk.folder / "elsewhere" / "renamed.duckdb")
    with pytest.raises(InputError, match="Put the database back"):
        desk.run(manifest)
    desk.store = moved
    desk.run(manifest)
    assert (desk.bought(), desk.states()) == (4, {"valid": 4})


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


def test_deleting_the_work_folder_lets_no_second_run_in(desk):
    desk.simulator.set_faults(latency_seconds=0.05)
    manifest = desk.manifest(desk.model(concurrency=1), prompts=20)
    first = desk.run_aside(manifest)
    wait_until(desk.bought)
    layout = Layout(desk.store)
    shutil.rmtree(layout.work, ignore_errors=True)
    assert is_held(layout.lock("run", "test")) or first.done()
    assert desk.run(manifest).pending == first.result().pending == 0
    assert (desk.bought(), desk.states()) == (20, {"valid": 20})
