import json
import os
import time

import duckdb
import pytest

from effortlab.project import Project
from effortlab_harness.errors import InputError
from tests.harness.run_fixture import NUMBER, wait_until
from tests.simulated import answers_its_prompt, write_prompts


def test_only_what_can_change_an_answer_buys_another(runs):
    def purchases(model, prompts=5, generations=1):
        before = runs.bought()
        write_prompts(runs.folder / "p.jsonl", prompts)
        table = {"file": "p.jsonl", "generations": generations}
        assert runs.run(runs.manifest(model, prompts=table)).pending == 0
        return runs.bought() - before

    low = runs.model("openai", efforts=["low"])
    assert purchases(low) == 5
    assert purchases(low | {"concurrency": 2, "name": "renamed"}) == 0
    assert purchases(low, prompts=6) == 1
    assert purchases(low | {"efforts": ["low", "high"]}) == 5
    assert purchases(low | {"model": "gpt-6-luna"}) == 5
    assert purchases(low, generations=2) == 5
    assert runs.rows("SELECT count(*), count(DISTINCT messages) FROM prompts") == [(6, 6)]
    assert runs.states() == {"valid": 10}


def test_two_ids_with_one_prompt_share_one_purchase(runs):
    lines = [json.dumps({"id": name, "prompt": "the same"}) for name in ("a", "b")]
    (runs.folder / "p.jsonl").write_text("\n".join(lines))
    progress = runs.run(runs.manifest(prompts={"file": "p.jsonl"}))
    assert (runs.bought(), progress.counts["valid"]) == (1, 2)
    assert runs.rows("SELECT count(text), count(DISTINCT text) FROM answers") == [(2, 1)]


def test_a_pilot_counts_toward_the_run_and_another_run_reuses_both(runs):
    manifest = runs.manifest(prompts=12)
    assert runs.run(manifest, limit=4).pending == 8
    planned = Project(manifest, runs.store).plan()
    assert (planned.requests, planned.cached, planned.to_send) == (12, 4, 8)
    assert runs.run(manifest).pending == 0
    assert runs.run(runs.manifest(prompts=12, name="other")).counts["valid"] == 12
    assert runs.bought() == 12
    with duckdb.connect(runs.store, read_only=True) as plain:
        answers = plain.execute("SELECT id, text FROM answers").fetchall()
    assert len(answers) == 24
    assert all(answers_its_prompt(*answer) for answer in answers)


def test_two_runs_at_once_never_pay_for_the_same_request(runs):
    runs.simulator.set_faults(latency_seconds=0.05)
    model = runs.model(concurrency=4)
    going = [runs.run_aside(runs.manifest(model, prompts=40, name=name)) for name in "ab"]
    assert [run.result().counts["valid"] for run in going] == [40, 40]
    assert runs.bought() == 40


def test_a_killed_run_resumes_and_buys_again_only_what_was_in_flight(runs, cli):
    runs.simulator.set_faults(latency_seconds=0.05)
    manifest = runs.manifest(runs.model(concurrency=4), prompts=400)
    process = runs.spawn("run", manifest)
    wait_until(lambda: runs.bought() >= 12)
    query = "SELECT count(text) AS n FROM answers"
    runs.simulator.set_faults(latency_seconds=1)
    assert json.loads(cli("sql", query, "--format", "json").stdout)[0]["n"] >= 8
    process.kill()
    process.wait()
    assert "ended abruptly" in cli("status").stdout
    runs.simulator.set_faults(latency_seconds=0)
    assert runs.run(manifest).counts["valid"] == 400
    assert runs.ledger.repeats() <= 4
    assert all(answers_its_prompt(*row) for row in runs.rows("SELECT id, text FROM answers"))


def test_a_reused_listing_never_hides_an_edit_of_the_same_size_and_time(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.runner.listing._SETTLED_SECONDS", 0)
    manifest, prompts = runs.manifest(prompts=3), runs.folder / "test.jsonl"
    runs.run(manifest)
    before = prompts.stat()
    time.sleep(0.02)
    prompts.write_text(prompts.read_text().replace("question q1", "question Q1"))
    os.utime(prompts, ns=(before.st_atime_ns, before.st_mtime_ns))
    runs.run(manifest)
    assert runs.bought() == 4


def test_a_repeated_id_is_refused_by_line_before_anything_is_sent(runs):
    lines = [json.dumps({"id": name, "prompt": f"p{n}"}) for n, name in enumerate("aba")]
    (runs.folder / "p.jsonl").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r'p.jsonl, line 3: the id "a" is already used .*line 1'):
        runs.run(runs.manifest(prompts={"file": "p.jsonl"}))
    assert not runs.ledger.calls


def test_edits_are_dated_amendments_and_appended_rows_are_not(runs):
    def amendments():
        return runs.rows("SELECT kind, detail FROM amendments ORDER BY protocol_version")

    runs.run(runs.manifest(prompts=2))
    runs.run(runs.manifest(prompts=3))
    assert amendments() == []
    runs.run(runs.manifest(runs.model(concurrency=2), prompts=3))
    edited = runs.manifest(runs.model(concurrency=2, fields={"seed": 99}), prompts=3)
    [reason] = Project(edited, runs.store).plan().changes
    assert "fields.seed was not set and is now 99" in reason
    with (
        pytest.raises(InputError, match="edited after its last run"),
        Project(edited, runs.store).open(),
    ):
        pass
    runs.run(edited)
    assert [kind for kind, _ in amendments()] == ["transport", "substantive"]
    assert amendments()[0][1] == "models.compatible.concurrency was 64 and is now 2"
    assert runs.states() == {"valid": 3}


def test_repair_is_free_reasks_are_bounded_and_a_redo_is_an_amendment(runs):
    replies = {"q0": '```json\n{"n": 1,}\n```', "q1": "no idea"}
    runs.answer = lambda question, _: replies.get(question.user[-3:-1])
    manifest = runs.manifest(prompts=3, schema=NUMBER, reasks=2)
    runs.run(manifest)
    runs.run(manifest)
    assert runs.bought() == 1 + 3 + 1
    assert runs.rows("SELECT state, text IS NULL FROM answers ORDER BY id") == [
        ("repaired", False),
        ("invalid", True),
        ("valid", False),
    ]
    assert runs.rows("SELECT id, count(*) FROM repairs GROUP BY id") == [("q0", 2)]
    del replies["q1"]
    runs.run(manifest, redo_invalid=True)
    assert (runs.bought(), runs.states()) == (6, {"valid": 2, "repaired": 1})
    assert runs.rows("SELECT detail FROM amendments") == [("1 invalid tasks were reopened",)]


def test_a_truncated_reply_is_invalid_and_not_asked_again_unchanged(runs):
    runs.simulator.script("compatible", ["truncated"])
    runs.run(runs.manifest(prompts=2))
    assert (runs.bought(), runs.states()) == (2, {"valid": 1, "invalid": 1})


def test_arms_are_sent_interleaved(runs):
    runs.run(runs.manifest(runs.model("openai", efforts=["none", "low"], concurrency=1), prompts=4))
    efforts = [charge.effort for charge in runs.ledger.charges]
    assert efforts == ["none", "low", "low", "none"] * 2


def test_stored_replies_are_judged_again_however_long_they_are(runs, monkeypatch):
    monkeypatch.setattr(
        "effortlab_harness.runner.run.MEMORY_MB", 64 if duckdb.__version__ < "2" else 32
    )
    runs.answer = lambda question, rng: question.user + rng.randbytes(150_000).hex()
    model = runs.model(max_output_tokens=200_000)
    runs.run(runs.manifest(model, prompts=120))
    assert runs.run(runs.manifest(model, prompts=120, name="other")).counts["valid"] == 120
    assert runs.bought() == 120
    query = "SELECT count(*) FROM answers WHERE run = 'other' AND contains(text, id || '?')"
    assert runs.rows(query) == [(120,)]
