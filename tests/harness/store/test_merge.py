import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import effortlab
from effortlab_harness.errors import InputError
from effortlab_harness.store import fold as folding
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.merge import merge_store
from tests.simulated import model, set_key, write_manifest
from tests.stores import answer, fold, rows, write_run

pytestmark = pytest.mark.slow

ANSWERS = "SELECT run, id, text FROM answers ORDER BY ALL"
NUMBERS = """SELECT (SELECT list(a ORDER BY id) FROM answers a WHERE run = 'study'),
    (SELECT list(s) FROM spend s WHERE run = 'study'),
    (SELECT list(u) FROM usage u WHERE run = 'study'),
    (SELECT list(r) FROM returns r WHERE run = 'study')"""


@pytest.fixture
def ours(tmp_path):
    return tmp_path / "ours.duckdb"


@pytest.fixture
def theirs(tmp_path):
    return tmp_path / "theirs.duckdb"


def test_a_new_run_arrives_from_an_unfolded_journal_and_shared_inputs_stay_single(ours, theirs):
    write_run(ours, "a", "a", returns=0.5)
    write_run(theirs, "ab", "ab", run="other", returns=0.5)
    before = rows(ours, NUMBERS)
    assert merge_store(ours, theirs).attempts == 2
    assert rows(ours, ANSWERS) == [
        ("other", "a", "theirs"),
        ("other", "b", "theirs"),
        ("study", "a", "ours"),
    ]
    assert rows(ours, "SELECT run FROM returns ORDER BY 1") == [("other",), ("study",)]
    assert rows(ours, "SELECT prompt_hash FROM prompts ORDER BY 1") == [("a",), ("b",)]
    assert rows(ours, NUMBERS) == before
    assert not theirs.exists()


def test_shards_of_one_run_fill_its_pending_tasks_and_leave_its_answers(ours, theirs):
    write_run(ours, "abcd", "ab")
    fold(write_run(theirs, "bcd", "bc"))
    [arrival] = merge_store(ours, theirs).arrivals
    assert (arrival.name, arrival.is_new, arrival.filled) == ("study", False, 1)
    assert [text for *_, text in rows(ours, ANSWERS)] == ["ours", "ours", "theirs", None]
    # The second purchase of b is on the books, but not on this run's.
    assert rows(ours, "SELECT run = 'study', cost_usd FROM spend ORDER BY 1") == [(0, 1), (1, 3)]
    answer(theirs, "d")
    assert merge_store(ours, theirs).attempts == 1
    assert [text for *_, text in rows(ours, ANSWERS)] == ["ours", "ours", "theirs", "theirs"]


@pytest.mark.parametrize("difference", [{"wants": "ab"}, {"wants": "a", "hashes": '{"x": 1}'}])
def test_another_run_of_the_same_name_gets_a_tag_once(ours, theirs, difference):
    write_run(ours, "a", "a", returns=0.5)
    write_run(theirs, answered="a", returns=0.25, **difference)
    before = rows(ours, NUMBERS)
    [arrival] = merge_store(ours, theirs).arrivals
    assert arrival.name.startswith("study@")
    assert rows(ours, NUMBERS) == before
    assert rows(ours, "SELECT close_to_close FROM returns ORDER BY run") == [(0.5,), (0.25,)]
    once = ours.read_bytes()
    assert merge_store(ours, theirs).arrivals[0].name == arrival.name
    assert ours.read_bytes() == once


def test_merging_back_and_forth_duplicates_nothing(ours, theirs):
    write_run(ours, "a", "a")
    write_run(theirs, "b", "b")
    merge_store(ours, theirs)
    merge_store(theirs, ours)
    assert merge_store(ours, theirs).attempts == 0
    for store in ours, theirs:
        assert rows(store, "SELECT id, text FROM answers ORDER BY 1") == [
            ("a", "ours"),
            ("b", "theirs"),
        ]


def test_a_reopened_task_is_not_closed_by_its_old_failure(ours, theirs):
    answer(write_run(ours, "a", ""), "a", state="invalid")
    shutil.copytree(Layout(ours).journal, Layout(theirs).journal)
    answer(ours, "a", state="pending")
    merge_store(ours, theirs)
    assert rows(ours, "SELECT state FROM answers") == [("pending",)]


def test_a_merge_cut_short_adds_nothing_and_can_be_repeated(ours, theirs, monkeypatch):
    write_run(ours, "a", "a")
    write_run(theirs, "b", "b", run="other")
    rename = Path.rename

    def dies_before_publishing(path, target):
        if path.suffix == ".draft":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", dies_before_publishing)
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)  # A kill tidies nothing.
        merge_store(ours, theirs)
    assert rows(ours, "SELECT run FROM attempts UNION SELECT run FROM runs") == [("study",)]
    merge_store(ours, theirs)
    assert rows(ours, ANSWERS) == [("other", "b", "theirs"), ("study", "a", "ours")]


def test_what_cannot_be_merged_is_refused(ours, theirs):
    write_run(ours, "a", "")
    with pytest.raises(InputError, match="no store here"):
        merge_store(ours, theirs)
    with pytest.raises(InputError, match="being merged into"):
        merge_store(ours, ours)
    write_run(theirs, "a", "a")
    with Layout(ours).lock("run", "study"), pytest.raises(InputError, match="going on here"):
        merge_store(ours, theirs)
    theirs.write_bytes(b"not a database")
    with pytest.raises(InputError, match="cannot be opened"):
        merge_store(ours, theirs)


def test_a_run_buys_nothing_that_a_merged_store_had(tmp_path, simulator, command):
    effortlab.run(write_manifest(tmp_path, [model(simulator)], prompts=3), "theirs.duckdb")
    assert "3 new attempts" in command("merge", "theirs.duckdb")
    done = effortlab.run(write_manifest(tmp_path, [model(simulator)], prompts=4))
    assert done.counts["valid"] == len(simulator.ledger.charges) == 4


def test_an_open_batch_comes_along_and_is_not_bought_again(tmp_path, simulator, monkeypatch):
    set_key(monkeypatch)
    manifest = write_manifest(tmp_path, [model(simulator, "openai", delivery="batch")], prompts=3)
    ours, theirs = tmp_path / "ours.duckdb", tmp_path / "theirs.duckdb"
    simulator.set_faults(batch_progress=0)
    assert effortlab.run(manifest, theirs, detach=True).pending == 3
    simulator.set_faults(batch_progress=1)
    assert merge_store(ours, theirs).open_requests == 3
    for store in ours, theirs:
        assert effortlab.run(manifest, store).counts["valid"] == 3
    assert merge_store(ours, theirs).attempts == 0
    assert len(simulator.ledger.charges) == 3
    assert rows(ours, "SELECT run, state FROM batches") == [("test", "collected")]


def test_a_rejection_fills_a_pending_request_and_an_answer_fills_a_rejected_one(tmp_path):
    ours, theirs = (write_run(tmp_path / f"{n}.duckdb", "abc", "") for n in ("ours", "theirs"))
    answer(theirs, "a")
    answer(theirs, "b", state="rejected")
    answer(theirs, "c", state="invalid")
    answer(ours, "ac", state="rejected")
    assert [merge_store(ours, theirs).arrivals[0].filled for _ in range(2)] == [3, 0]
    found = rows(ours, "SELECT state FROM answers ORDER BY id")
    assert found == [("valid",), ("rejected",), ("invalid",)]
    assert rows(ours, "SELECT count(*) FROM prompts") == [(3,)]


def test_long_replies_are_merged_in_parts_of_a_bounded_size(tmp_path, monkeypatch):
    ours, theirs = tmp_path / "ours.duckdb", write_run(tmp_path / "theirs.duckdb", "a", "")
    for part in range(3):
        with Journal(theirs) as journal:
            for n in range(250):
                journal.append("attempts", {"attempt": f"{part}-{n}", "body": "x" * 100_000})
        fold(theirs)
    monkeypatch.setattr("effortlab_harness.store.merge.FoldProcess.__exit__", lambda *_: None)
    assert merge_store(ours, theirs).attempts == 750
    parts = [path for path in Layout(ours).segments() if path.name.startswith("attempts")]
    assert max(pq.read_metadata(path).num_rows for path in parts) <= 500

    # Cut short after one part, it is whole to a reader, and the next fold finishes it.
    counted = "SELECT count(*), (SELECT count(*) FROM answers) FROM attempts"
    folding._create(Layout(ours))
    folding._fold(Layout(ours), parts[:1])
    assert rows(ours, counted) == [(750, 1)]
    fold(ours)
    assert (rows(ours, counted), list(Layout(ours).journal.glob("*.*"))) == ([(750, 1)], [])
