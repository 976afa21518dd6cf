import json
import os
import shutil
from datetime import date

from effortlab.project import Project
from effortlab_harness.job import Job, Prompt, Task
from effortlab_harness.runner.options import Options
from effortlab_harness.store import segments
from effortlab_harness.store.fold import fold
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect


class Worded(Job):
    def __init__(self, rows):
        self.rows = rows

    def tasks(self):
        for name, row in self.rows.items():
            for variant in ("short", "long"):
                prompt = Prompt([{"role": "user", "content": f"{variant} {name}"}])
                yield Task(name, prompt, variant=variant, input=row)


def test_results_need_neither_joins_nor_the_input_file(runs):
    runs.answer = lambda question, _: json.dumps({"asked": question.user})
    manifest = runs.manifest(runs.model("openai"), prompts=1)
    rows = {"a": {"day": date(2024, 1, 2), "n": 2**70}, "b": {"text": "x" * 3_000_000}}
    Project(manifest, runs.store).run(Options(), job=Worded(rows))
    assert runs.rows(
        "SELECT id, variant, input ->> 'day', input ->> 'n', reply ->> 'asked' FROM results "
        "WHERE id = 'a' ORDER BY ALL"
    ) == [
        ("a", "long", "2024-01-02", str(2**70), "long a"),
        ("a", "short", "2024-01-02", str(2**70), "short a"),
    ]
    totals = "SELECT round(sum(cost_usd), 12), sum(output_tokens) FROM "
    assert runs.rows(totals + "results") == runs.rows(totals + "attempts")

    # A row that moves, or changes in a cell that no prompt uses, buys and amends nothing.
    Project(manifest, runs.store).run(Options(), job=Worded({"b": rows["b"], "a": {"n": 1}}))
    assert runs.rows(
        "SELECT id, input_row, len(input ->> 'text'), input ->> 'n', count(text) FROM results "
        "GROUP BY ALL ORDER BY ALL"
    ) == [("a", 1, None, "1", 2), ("b", 0, 3_000_000, None, 2)]
    assert (runs.bought(), runs.rows("FROM amendments")) == (4, [])
    assert runs.rows("SELECT count(*) FROM log_inputs") == [(3,)]


def test_input_rows_that_await_their_fold_are_read_in_place_and_once(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.store.fold_process.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("effortlab_harness.runner.input_rows.SEGMENT_BYTES", 0)

    def run(name, ids):
        job = Worded({id: {"cell": id * 2} for id in ids})
        Project(runs.manifest(prompts=1, name=name), runs.store).run(Options(), job=job)

    run("folded", "ab")
    with connect(runs.store):
        run("small", "bc")
        run("large", "acde")
        with connect(runs.store) as con:
            assert con.execute("SELECT count(*) FROM new_log_inputs").fetchall() == [(1,)]
            cells = con.execute("SELECT input ->> 'cell' FROM stored_inputs ORDER BY 1").fetchall()
    assert cells == [("aa",), ("bb",), ("cc",), ("dd",), ("ee",)]


def test_a_copy_under_a_new_name_discloses_the_answers_that_it_reuses(runs):
    runs.run(runs.manifest(prompts=3, name="first", reasks=1))
    runs.run(runs.manifest(prompts=2, name="copy", reasks=2))
    [(*counted, differences)] = runs.rows(
        "SELECT run, earlier_run, answers, last_bought_at < frozen_at, differences "
        "FROM reused_answers"
    )
    assert counted == ["copy", "first", 2, True]
    assert "reasks was 1 and is now 2" in differences


def test_a_database_that_was_deleted_gets_its_input_rows_again(runs):
    manifest = runs.manifest(runs.model("openai"), prompts=3)
    for file in runs.store.parent.glob("*.jsonl"):
        os.utime(file, (0, 0))
    runs.run(manifest)
    [listing] = Layout(runs.store).work.glob("listing-*.parquet")
    assert not list(Layout(runs.store).work.glob("listing-*/**/*.tsv"))
    runs.store.unlink()
    shutil.rmtree(Layout(runs.store).journal)
    runs.run(manifest)
    assert listing.exists()
    assert runs.rows("SELECT count(DISTINCT input ->> 'prompt') FROM results") == [(3,)]


def test_replies_are_folded_before_the_input_rows_that_came_first(tmp_path, monkeypatch):
    layout, order = Layout(tmp_path / "cache.duckdb"), []
    with Journal(layout.database) as journal:
        with journal.bundle() as bundle:
            (bundle / "inputs.0.50.jsonl").write_text('{"inputs": {"digest": "a"}}\n')
        journal.append("attempts", {"body": "paid"})
    load = segments.load
    monkeypatch.setattr(segments, "load", lambda con, at: order.append(at) or load(con, at))
    fold(layout)
    assert [segments.in_bundle(segment) for segment in order] == [False, True]
