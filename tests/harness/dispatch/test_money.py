import pytest

from effortlab.running import plan_manifest
from effortlab_harness.errors import InputError
from tests.harness.desk import wait_until

PRICE = {"input": 1000, "output": 2000}


def billed(desk):
    return sum(c.input_tokens * 1000 + c.output_tokens * 2000 for c in desk.ledger.charges) / 1e6


def test_the_budget_holds_across_restarts_and_matches_the_providers_bill(desk):
    model = desk.model(price=PRICE, max_output_tokens=100)
    manifest = desk.manifest(model, prompts=200, budget_usd=3)
    assert "budget" in desk.run(manifest).models["compatible"].note
    first = desk.bought()
    desk.run(manifest)
    assert 0 < desk.bought() == first < 200
    assert 1 < billed(desk) <= 3
    assert desk.run(desk.manifest(model, prompts=200, budget_usd=100)).pending == 0
    assert desk.rows("SELECT cost_usd, unconfirmed_usd FROM spend") == [
        (pytest.approx(billed(desk)), 0)
    ]


def test_calls_cut_off_by_a_kill_count_against_the_cap_but_are_not_cost(desk):
    desk.simulator.set_faults(rates={"silent": 1})
    model = desk.model(price=PRICE, max_output_tokens=100, concurrency=2)
    manifest = desk.manifest(model, prompts=9, budget_usd=5)
    process = desk.spawn("run", manifest)
    wait_until(lambda: desk.bought() == 2)
    process.kill()
    process.wait()
    [(cost, unconfirmed)] = desk.rows("SELECT cost_usd, unconfirmed_usd FROM spend")
    assert cost is None
    assert unconfirmed >= billed(desk)
    desk.simulator.set_faults(rates={})
    assert desk.run(desk.manifest(model, prompts=9, budget_usd=unconfirmed * 1.4)).pending == 9


def test_a_cap_with_an_unknown_price_is_refused(desk):
    with pytest.raises(InputError, match=r"models\[0\].*no known price"):
        desk.run(desk.manifest(prompts=1, budget_usd=1))


def test_an_uncapped_run_asks_once_and_a_no_buys_nothing(desk):
    asked = []
    manifest = desk.manifest(desk.model(price=PRICE), prompts=3)
    assert desk.run(manifest, confirm=asked.append).pending == 3
    assert [plan.to_send for plan in asked] == [3]
    assert not desk.ledger.calls


def test_a_pilot_makes_the_plan_match_the_bill(desk):
    manifest = desk.manifest(desk.model(price=PRICE), prompts=60)
    desk.run(manifest, limit=10)
    planned, pilot = plan_manifest(manifest, desk.store), billed(desk)
    desk.run(manifest)
    assert planned.likely_usd == pytest.approx(billed(desk) - pilot, rel=0.1)
    assert planned.worst_case_usd > billed(desk)


def test_a_missing_key_is_named_and_dotenv_supplies_it(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    manifest = desk.manifest(desk.model("openai", api_key_env="OTHER_KEY"), prompts=1)
    with pytest.raises(InputError, match="Set OTHER_KEY"):
        desk.run(manifest)
    (desk.folder / ".env").write_text("OTHER_KEY=from-the-file\r\n", encoding="utf-8-sig")
    desk.run(manifest)
    assert desk.ledger.calls[0].headers["authorization"] == "Bearer from-the-file"
