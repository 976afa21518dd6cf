import json

from effortlab.running import plan_manifest

PRICE = {"input": 1, "output": 1}


def lengths(question, _):
    """Questions q0 and q1 need some 150 tokens, and the rest a few."""
    return "word " * 120 if "q0" in question.user or "q1" in question.user else "yes"


def run(desk, name="test", limit=None, **settings):
    """How many answers that bought, which the plan must have foretold."""
    manifest = desk.manifest(desk.model(price=PRICE, **settings), prompts=6, name=name)
    before, planned = desk.bought(), plan_manifest(manifest, desk.store, limit=limit).to_send
    desk.run(manifest, limit=limit)
    assert desk.bought() - before == planned
    return planned


def test_an_edit_buys_only_what_it_can_change(desk):
    desk.answer = lengths
    assert run(desk, max_output_tokens=50) == 6
    assert run(desk, max_output_tokens=50, fields={"service_tier": "flex"}) == 0
    assert run(desk, max_output_tokens=900, fields={"service_tier": "flex"}) == 2
    assert run(desk, max_output_tokens=900, fields={"user": "me"}) == 0
    assert desk.states() == {"valid": 6}
    amendments = desk.rows("SELECT kind, detail FROM amendments ORDER BY recorded_at")
    assert [kind for kind, _ in amendments] == ["transport", "substantive", "transport"]
    assert "4 answers stand" in amendments[1][1]
    # Under another name too. A lower limit buys what would not have fitted.
    assert run(desk, "copy", max_output_tokens=60) == 2
    assert run(desk, max_output_tokens=900, fields={"user": "me", "seed": 1}) == 6


def test_pending_requests_go_out_with_the_new_fields_and_amend_nothing_of_substance(desk):
    assert run(desk, limit=2) == 2
    assert run(desk, fields={"user": "me"}) == 4
    assert desk.rows("SELECT kind FROM amendments") == [("transport",)]


def test_two_models_that_differ_only_in_their_limit_keep_their_own_answers(desk):
    small, large = desk.model(), desk.model(name="large", max_output_tokens=9000)
    desk.run(desk.manifest(small, prompts=2))
    desk.run(desk.manifest(small, large, prompts=2))
    assert desk.rows("SELECT count(DISTINCT attempt) FROM answers") == [(4,)]


def test_an_open_batch_is_not_bought_again_after_such_an_edit(desk):
    desk.simulator.set_faults(batch_seconds=3600)
    desk.run(desk.manifest(desk.model("openai", delivery="batch"), prompts=3), detach=True)
    edited = desk.model("openai", delivery="batch", max_output_tokens=9000)
    assert plan_manifest(desk.manifest(edited, prompts=3), desk.store).to_send == 0


def test_a_limit_that_is_raised_in_a_file_of_batch_lines_buys_the_truncated(desk):
    desk.answer = lengths
    for limit in 50, 900:
        bodies = [
            {"messages": [{"role": "user", "content": f"q{n}"}], "max_tokens": limit}
            for n in range(4)
        ]
        lines = [json.dumps({"custom_id": f"r{n}", "body": body}) for n, body in enumerate(bodies)]
        (desk.folder / "lines.jsonl").write_text("\n".join(lines))
        desk.run(desk.manifest(prompts={"file": "lines.jsonl"}))
    assert (desk.bought(), desk.states()) == (6, {"valid": 4})
