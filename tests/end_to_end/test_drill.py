import json
from dataclasses import replace

import pytest

from effortlab.project import Project
from effortlab_harness.simulator.server import Simulator
from tests.simulated import model, write_manifest
from tools.drill import drill
from tools.drill_audit import EFFORTS, INPUT_PRICE, OUTPUT_PRICE, SCHEMA, answer, audit, prompt_of


@pytest.mark.slow
def test_kills_and_faults_lose_nothing_and_buy_no_batch_line_twice(tmp_path):
    findings = drill(tmp_path, requests=2000, kills=6, seed=0)
    assert not any(findings.faults.values()), findings
    assert (findings.kills, findings.hang_ups, findings.capped_runs) == (6, 1, 1)
    assert min(findings.billed_live, findings.billed_in_batches, findings.spoiled_replies) > 0


def run_two_prompts(folder, simulator, **settings):
    rows = "\n".join(json.dumps({"id": name, "prompt": prompt_of(name)}) for name in ("q0", "q1"))
    (folder / "prompts.jsonl").write_text(rows, encoding="utf-8")
    price, store = {"input": INPUT_PRICE, "output": OUTPUT_PRICE}, folder / "cache.duckdb"
    models = [model(simulator, efforts=EFFORTS, price=price, **settings)]
    prompts = {"file": "prompts.jsonl"}
    Project(write_manifest(folder, models, prompts=prompts, schema=SCHEMA), store).run()
    return store


@pytest.mark.parametrize("on_the_way", ["cut_after_ending", "error_after_ending"])
@pytest.mark.parametrize("flaw", ["malformed", "empty", "unknown_ending", "fenced"])
def test_the_audit_judges_a_reply_by_both_its_mishaps(tmp_path, on_the_way, flaw):
    with Simulator(answer=answer) as simulator:
        simulator.script("compatible", [on_the_way, flaw])
        store = run_two_prompts(tmp_path, simulator, provider="compatible", concurrency=1)
    assert simulator.ledger.repeats() == (flaw != "fenced")
    assert not any(audit(store, simulator.ledger, 4, (), 1).faults.values())


def test_the_audit_names_each_planted_fault_and_no_other(tmp_path):
    def misfile(question, rng):
        wrong = question.user == prompt_of("q1") and question.effort == "low"
        return answer(replace(question, user=prompt_of("q0")) if wrong else question, rng)

    with Simulator(answer=misfile) as simulator:
        store = run_two_prompts(tmp_path, simulator)
    first, *rest = simulator.ledger.charges
    unstored = replace(first, reply_id="never stored", input_tokens=0, output_tokens=0)

    def faults(charges, requests=4, kill_marks=(), gentle=()):
        found = audit(
            store, replace(simulator.ledger, charges=charges), requests, kill_marks, 1, gentle
        )
        assert found.faults.pop("filed under the wrong id") == 1
        return {name for name, count in found.faults.items() if count}

    in_flight = "live replies lost beyond those in flight"
    assert faults([first, *rest]) == set()
    assert faults([first, *rest], requests=5) == {"unanswered"}
    assert faults(rest) == {"booked but never billed"}
    assert faults([replace(first, output_tokens=0), *rest]) == {"booked with other token counts"}
    over = "bill above what the budget counted"
    assert faults([first, *rest, first]) == {"stored answers bought again", over}
    assert faults([replace(first, batch="b"), *rest]) == {"booked at another price"}
    other_body = replace(unstored, request="another")
    assert faults([other_body, first, *rest], kill_marks=[1]) == {"billed but never asked for"}
    assert faults([unstored, first, *rest], kill_marks=[1]) == set()
    assert faults([unstored, unstored, first, *rest], kill_marks=[2]) == {in_flight}
    assert faults([unstored, first, *rest]) == {in_flight}
    assert faults([unstored, first, *rest], kill_marks=[1], gentle=[0]) == {in_flight}
    assert faults([replace(unstored, batch="b"), first, *rest]) == {
        "Batch replies lost",
        "Batch lines bought again",
    }
