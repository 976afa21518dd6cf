"""Two prompts compared on a real model. The scores are checked by counting, whatever they are."""

import csv
import json
import os

import pytest

from effortlab_harness.shipped import PROMPTS
from effortlab_harness.simulator.tickets import generate_tickets
from tests.simulated import write_manifest

URL = os.environ.get("EFFORTLAB_LLAMA_URL")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not URL, reason="needs a real model: run it under tools/local_model/serve.py"
    ),
]


def test_a_real_model_is_taken_from_a_labelled_table_to_a_decision(cli, tmp_path):
    tickets = generate_tickets(30)
    (tmp_path / "tickets.csv").write_text(tickets, encoding="utf-8")
    model = {
        "name": "smollm2",
        "provider": "compatible",
        "model": "smollm2-135m-instruct",
        "base_url": URL,
        "efforts": ["none"],
        "effort_fields": {"none": {"chat_template_kwargs": {"enable_thinking": False}}},
        "max_output_tokens": 100,
        "concurrency": 1,
    }
    prompts = {
        "file": "tickets.csv",
        "templates": {name: PROMPTS / f"ticket_{name}.txt" for name in ("short", "guided")},
        "schema": PROMPTS / "ticket.schema.json",
    }
    compare = {"truth": "team", "answer": "team", "by": ["kind"]}
    manifest = write_manifest(tmp_path, [model], prompts=prompts, compare=compare)
    cli("run", manifest)
    printed = cli("analyze", manifest).stdout
    print(printed)
    assert "Simulated" not in printed
    assert "No price is known" in printed

    truth = {row["id"]: row["team"] for row in csv.DictReader(tickets.splitlines())}
    answers = json.loads(cli("sql", "SELECT * FROM answers", "--format", "json").stdout)
    valid = [answer for answer in answers if answer["text"]]
    assert len(answers) == 60
    assert {answer["variant"] for answer in valid} == {"short", "guided"}
    with (tmp_path / "report" / "arm_scores.csv").open(encoding="utf-8") as file:
        arms = list(csv.DictReader(file))
    assert [arm["arm"] for arm in arms] == ["smollm2/none/short", "smollm2/none/guided"]
    for arm in arms:
        own = [answer for answer in valid if answer["variant"] == arm["variant"]]
        right = sum(json.loads(answer["text"])["team"] == truth[answer["id"]] for answer in own)
        assert float(arm["score"]) == pytest.approx(right / 30)
        assert int(arm["invalid"]) == 30 - len(own)
