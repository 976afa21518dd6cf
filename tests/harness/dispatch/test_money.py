import pytest

from effortlab.project import Project
from effortlab_harness.errors import InputError
from tests.harness.run_fixture import wait_until

PRICE = {"input": 1000, "output": 2000}


def billed(runs):
    return sum(c.input_tokens * 1000 + c.output_tokens * 2000 for c in runs.ledger.charges) / 1e6


def test_the_budget_holds_across_restarts_and_matches_the_providers_bill(runs):
    model = runs.model(price=PRICE, max_output_tokens=100)
    manifest = runs.manifest(model, prompts=200, budget_usd=3)
    assert "budget" in runs.run(manifest).models["compatible"].note
    first = runs.bought()
    runs.run(manifest)
    assert 0 < runs.bought() == first < 200
    assert 1 < billed(runs) <= 3
    assert runs.run(runs.manifest(model, prompts=200, budget_usd=100)).pending == 0
    assert runs.rows("SELECT cost_usd, unconfirmed_usd FROM spend") == [
        (pytest.approx(billed(runs)), 0)
    ]


def test_calls_cut_off_by_a_kill_count_against_the_cap_but_are_not_cost(runs):
    runs.simulator.set_faults(rates={"silent": 1})
    model = runs.model(price=PRICE, max_output_tokens=100, concurrency=2)
    manifest = runs.manifest(model, prompts=9, budget_usd=5)
    process = runs.spawn("run", manifest)
    wait_until(lambda: runs.bought() == 2)
    process.kill()
    process.wait()
    [(cost, unconfirmed)] = runs.rows("SELECT cost_usd, unconfirmed_usd FROM spend")
    assert cost is None
    assert unconfirmed >= billed(runs)
    runs.simulator.set_faults(rates={})
    assert runs.run(runs.manifest(model, prompts=9, budget_usd=unconfirmed * 1.4)).pending == 9


def test_a_cap_with_an_unknown_price_is_refused(runs):
    with pytest.raises(InputError, match=r"models\[0\].*no known price"):
        runs.run(runs.manifest(prompts=1, budget_usd=1))


def test_an_uncapped_run_asks_once_and_a_no_buys_nothing(runs):
    asked = []
    manifest = runs.manifest(runs.model(price=PRICE), prompts=3)
    assert runs.run(manifest, confirm=asked.append).pending == 3
    assert [plan.to_send for plan in asked] == [3]
    assert not runs.ledger.calls


def test_a_pilot_makes_the_plan_match_the_bill(runs):
    manifest = runs.manifest(runs.model(price=PRICE), prompts=60)
    runs.run(manifest, limit=10)
    planned, pilot = Project(manifest, runs.store).plan(), billed(runs)
    runs.run(manifest)
    assert planned.likely_usd == pytest.approx(billed(runs) - pilot, rel=0.1)
    assert planned.worst_case_usd > billed(runs)


def test_a_missing_key_is_named_and_dotenv_supplies_it(runs, monkeypatch):
    monkeypatch.chdir(runs.folder)
    manifest = runs.manifest(runs.model("openai", api_key_env="OTHER_KEY"), prompts=1)
    with pytest.raises(InputError, match="Set OTHER_KEY"):
        runs.run(manifest)
    (runs.folder / ".env").write_text("OTHER_KEY=from-the-file\r\n", encoding="utf-8-sig")
    runs.run(manifest)
    assert runs.ledger.calls[0].headers["authorization"] == "Bearer from-the-file"
