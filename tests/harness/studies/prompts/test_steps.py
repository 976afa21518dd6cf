"""A `sql` step is true to its input, and equal Batch lines are separate samples."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import effortlab
from effortlab.output.display import describe_status, summary
from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.runner.status import read_status
from effortlab_harness.store.layout import Layout
from effortlab_harness.studies.prompts.job import PromptsJob
from tests.harness.run_fixture import RunFixture
from tests.prompts import jsonl

COUNT = "SELECT 'all' AS id, 'Count: ' || count(text) AS prompt FROM results WHERE run = '{}'"


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A store with the finished run `done`, and the run `part` that has requests pending."""
    with RunFixture(tmp_path_factory.mktemp("steps")) as runs:
        runs.run(runs.manifest(prompts=6, name="done"))
        runs.run(runs.manifest(prompts=9, name="part"), limit=7)
        yield runs


def step(runs, sql, name="step", **more):
    return runs.manifest(prompts={"sql": sql, **more}, name=name)


def status(runs, name):
    [found] = [run for run in read_status(Layout(runs.store)) if run.progress.run == name]
    return describe_status(found)


FILTERS = [
    "run = '{0}'",
    "run IN ('{0}', 'done')",
    "run LIKE '{0[0]}%'",
    "upper(run) = upper($${0}$$) AND state = 'valid'",
    "run = 'done' OR (run = '{0}' AND text IS NULL)",
]
SHAPES = [
    "SELECT count(*) AS n FROM {view} WHERE {keep}",
    "WITH every AS (FROM {view}) SELECT count(*) AS n FROM every WHERE {keep}",
    "SELECT count(*) AS n FROM (FROM {view} WHERE {keep}) JOIN attempts USING (attempt)",
    "SELECT count(*) AS n FROM (FROM {view} WHERE {keep}) JOIN results AS r USING (id) "
    "WHERE r.run = 'done'",
    "SELECT count(*) AS n FROM range(3) WHERE 'q' || range IN (SELECT id FROM {view} WHERE {keep})",
]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.sampled_from(SHAPES), st.sampled_from(["results", "Answers"]), st.sampled_from(FILTERS))
def test_a_step_waits_for_just_the_unfinished_runs_that_it_reads(earlier, shape, view, keep):
    for run in ("done", "part"):
        query = shape.format(view=view, keep=keep.format(run))
        manifest = step(earlier, f"SELECT 'Count: ' || n AS prompt FROM ({query})")
        assert bool(Project(manifest, earlier.store).job().why_waiting()) == (run == "part")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("FROM results", "its own answers"),
        ("FROM answers WHERE run <> 'part'", "its own answers"),
        ("FROM (SELECT prompt_hash AS id FROM prompts)", "its own answers"),
        ("FROM results WHERE run IN ('done', 'doen')", 'no run named "doen"'),
        ("FROM (FROM results WHERE run = 'done') USING SAMPLE 99", "sample"),
        ("FROM results WHERE run = 'done' AND random() < 2", "random"),
        ("FROM results WHERE run = 'done' AND received_at::DATE <= current_date", "current_date"),
        ("FROM results WHERE run = 'done' LIMIT 2", "order"),
        ("FROM results WHERE run = 'done' ORDER BY state LIMIT 2", "order"),
        ("FROM (SELECT any_value(id) AS id FROM results WHERE run = 'done')", "order"),
        ("FROM answers WHERE run = 'done' QUALIFY row_number() OVER () = 1", "order"),
    ],
)
def test_a_query_that_could_give_other_rows_next_time_is_refused(earlier, rest, cause):
    with pytest.raises(InputError, match=cause):
        Project(step(earlier, f"SELECT id AS prompt {rest}"), earlier.store).job()


def test_a_sample_that_is_ordered_by_a_hash_is_accepted(earlier):
    sql = "SELECT id, text AS prompt FROM results WHERE run = 'done' ORDER BY md5(id) LIMIT 2"
    assert Project(step(earlier, sql), earlier.store).plan().to_send == 2


def test_a_step_over_an_unfinished_run_buys_nothing_unless_it_is_allowed_to(earlier, runs):
    shutil.copy(earlier.store, runs.store)
    progress = runs.run(step(runs, COUNT.format("part")))
    assert not (progress.is_finished or runs.bought())
    assert '"part" has 2 requests pending' in summary(progress, simulated=False)
    assert runs.run(step(runs, COUNT.format("part"), partial_input=True)).is_finished
    assert runs.bought() == 1


@pytest.mark.slow
def test_a_step_whose_input_has_changed_is_neither_finished_nor_exported(runs):
    runs.run(runs.manifest(prompts=2))
    runs.run(second := step(runs, COUNT.format("test")))
    assert "step (simulated): finished" in status(runs, "step")

    runs.run(runs.manifest(prompts=3))
    assert 'its input "test" has changed' in status(runs, "step")
    with pytest.raises(InputError, match="has changed since 'step' was last run"):
        effortlab.answers(second, runs.store)
    assert not runs.run(step(runs, COUNT.format("step"), name="third")).is_finished

    runs.run(second)
    assert "step (simulated): finished" in status(runs, "step")
    assert list(effortlab.answers(second, runs.store)["prompt"]) == ["Count: 3"]


@pytest.mark.slow
def test_no_rows_is_a_success_that_the_next_step_can_follow(earlier, runs):
    shutil.copy(earlier.store, runs.store)
    none = "SELECT id, text AS prompt FROM results WHERE run = '{}' AND text = 'unsure'"
    progress = runs.run(second := step(runs, none.format("done")))
    assert progress.is_finished and "nothing to ask" in summary(progress, simulated=False)
    assert effortlab.answers(second, runs.store).empty
    assert runs.run(step(runs, none.format("step"), name="third")).is_finished
    assert not runs.bought()


def batch_lines(texts):
    bodies = ({"messages": [{"role": "user", "content": text}]} for text in texts)
    # How a line is to be delivered makes it no other request.
    return jsonl(
        *({"custom_id": f"r{n}", "body": b | {"stream": n % 2 == 0}} for n, b in enumerate(bodies))
    )


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=8))
def test_each_batch_line_is_a_sample_of_its_own_in_any_order(tmp_path_factory, texts):
    def samples(texts):
        (folder / "p.jsonl").write_text(batch_lines(texts))
        settings = {
            "name": "n",
            "prompts": {"file": folder / "p.jsonl"},
            "models": [
                {
                    "name": "m",
                    "provider": "compatible",
                    "model": "m",
                    "base_url": "http://127.0.0.1/v1",
                }
            ],
        }
        tasks = Project(settings, folder / "s.duckdb").job().tasks()
        return {(json.dumps(task.prompt.messages), task.scope) for task in tasks}

    folder = tmp_path_factory.mktemp("lines")
    assert len(samples(texts)) == len(texts)
    assert samples(texts[:-1] or texts) <= samples(texts) == samples(sorted(texts))


@pytest.mark.slow
def test_a_stored_run_whose_equal_lines_shared_an_answer_keeps_it(runs, monkeypatch):
    (runs.folder / "p.jsonl").write_text(batch_lines("aaa"))
    project = Project(runs.manifest(prompts={"file": "p.jsonl"}), runs.store)
    with monkeypatch.context() as released:
        released.setattr(PromptsJob, "_repeats", {})
        project.run()
    project.run()
    assert (runs.bought(), runs.rows("FROM amendments")) == (1, [])
    runs.run(runs.manifest(prompts={"file": "p.jsonl"}, name="renamed"))
    assert runs.bought() == 3
