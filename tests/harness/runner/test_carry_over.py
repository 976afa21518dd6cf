import json

from effortlab.project import Project

PRICE = {"input": 1, "output": 1}


def lengths(question, _):
    """Questions q0 and q1 need some 150 tokens, and the rest a few."""
    return "word " * 120 if "q0" in question.user or "q1" in question.user else "yes"


def run(runs, name="test", limit=None, **settings):
    """How many answers that bought, which the plan must have foretold."""
    manifest = runs.manifest(runs.model(price=PRICE, **settings), prompts=6, name=name)
    before, planned = runs.bought(), Project(manifest, runs.store).plan(limit=limit).to_send
    runs.run(manifest, limit=limit)
    assert runs.bought() - before == planned
    return planned


def test_an_edit_buys_only_what_it_can_change(runs):
    runs.answer = lengths
    assert run(runs, max_output_tokens=50) == 6
    assert run(runs, max_output_tokens=50, fields={"service_tier": "flex"}) == 0
    assert run(runs, max_output_tokens=900, fields={"service_tier": "flex"}) == 2
    assert run(runs, max_output_tokens=900, fields={"user": "me"}) == 0
    assert runs.states() == {"valid": 6}
    amendments = runs.rows("SELECT kind, detail FROM amendments ORDER BY recorded_at")
    assert [kind for kind, _ in amendments] == ["transport", "substantive", "transport"]
    assert "4 answers stand" in amendments[1][1]
    # Under another name too. A lower limit buys what would not have fitted.
    assert run(runs, "copy", max_output_tokens=60) == 2
    assert run(runs, max_output_tokens=900, fields={"user": "me", "seed": 1}) == 6


def test_pending_requests_go_out_with_the_new_fields_and_amend_nothing_of_substance(runs):
    assert run(runs, limit=2) == 2
    assert run(runs, fields={"user": "me"}) == 4
    assert runs.rows("SELECT kind FROM amendments") == [("transport",)]


def test_two_models_that_differ_only_in_their_limit_keep_their_own_answers(runs):
    small, large = runs.model(), runs.model(name="large", max_output_tokens=9000)
    runs.run(runs.manifest(small, prompts=2))
    runs.run(runs.manifest(small, large, prompts=2))
    assert runs.rows("SELECT count(DISTINCT attempt) FROM answers") == [(4,)]


def test_an_open_batch_is_not_bought_again_after_such_an_edit(runs):
    runs.simulator.set_faults(batch_seconds=3600)
    runs.run(runs.manifest(runs.model("openai", delivery="batch"), prompts=3), detach=True)
    edited = runs.model("openai", delivery="batch", max_output_tokens=9000)
    assert Project(runs.manifest(edited, prompts=3), runs.store).plan().to_send == 0


def test_a_limit_that_is_raised_in_a_file_of_batch_lines_buys_the_truncated(runs):
    runs.answer = lengths
    for limit in 50, 900:
        bodies = [
            {"messages": [{"role": "user", "content": f"q{n}"}], "max_tokens": limit}
            for n in range(4)
        ]
        lines = [json.dumps({"custom_id": f"r{n}", "body": body}) for n, body in enumerate(bodies)]
        (runs.folder / "lines.jsonl").write_text("\n".join(lines))
        runs.run(runs.manifest(prompts={"file": "lines.jsonl"}))
    assert (runs.bought(), runs.states()) == (6, {"valid": 4})
