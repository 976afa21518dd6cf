import http.client
import json
import time

import pytest

from effortlab_harness.simulator.server import Simulator
from tests.harness.simulator.client import HEADERS, ask, body_for, call
from tests.simulated import MODELS

BATCHES = "/messages/batches"


def submit_to_anthropic(simulator, ids):
    lines = [{"custom_id": name, "params": body_for("anthropic", name)} for name in ids]
    return call(simulator.base_url("anthropic"), BATCHES, {"requests": lines})


def submit_to_gemini(simulator):
    inline = {"requests": {"requests": [{"request": body_for("gemini")}] * 4}}
    route = f"/models/{MODELS['gemini']}:batchGenerateContent"
    return call(simulator.base_url("gemini"), route, {"batch": {"inputConfig": inline}})


def submit_to_openai(simulator, models):
    lines = (
        {"custom_id": str(n), "method": "POST", "url": "/v1/responses", "body": body}
        for n, body in enumerate(body_for("openai") | {"model": name} for name in models)
    )
    form = (
        '--b\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
        '--b\r\nContent-Disposition: form-data; name="file"; filename="a.jsonl"\r\n\r\n'
        + "\n".join(map(json.dumps, lines))
        + "\r\n--b--\r\n"
    )
    url, headers = simulator.base_url("openai"), {"content-type": "multipart/form-data; boundary=b"}
    file = call(url, "/files", form.encode(), headers=HEADERS | headers).json()
    asked = {"input_file_id": file["id"], "endpoint": "/v1/responses", "completion_window": "24h"}
    return call(url, "/batches", asked)


def when_ended(simulator, provider, route):
    while True:
        batch = call(simulator.base_url(provider), route).json()
        if batch.get("ended_at") or batch.get("done"):
            return batch
        time.sleep(0.01)


def results(simulator, batch_id):
    when_ended(simulator, "anthropic", f"{BATCHES}/{batch_id}")
    return call(simulator.base_url("anthropic"), f"{BATCHES}/{batch_id}/results")


@pytest.mark.parametrize("ids", [["a:b"], ["a" * 65], ["a", "a"], [], ["a", "b", "c"]])
def test_anthropic_refuses_bad_ids_and_sizes(ids):
    with Simulator(batch_lines=2) as simulator:
        assert submit_to_anthropic(simulator, ids).status == 400
        assert not simulator.ledger.batches


def test_openai_accepts_a_bad_or_surplus_batch_and_fails_it_afterwards():
    def fate(models):
        created = submit_to_openai(simulator, models).json()
        assert created["status"] == "validating"
        batch = call(simulator.base_url("openai"), f"/batches/{created['id']}").json()
        return batch["errors"]["data"][0]["code"] if batch["errors"] else batch["status"]

    with Simulator(queued_tokens=5, batch_progress=0) as simulator:
        assert fate(["one", "another"]) == "invalid_request"
        assert [fate(["one", "one"]) for _ in range(2)] == ["in_progress", "token_limit_exceeded"]


def test_gemini_refuses_surplus_tokens_at_once_and_returns_nothing_from_an_expired_batch():
    with Simulator(queued_tokens=7) as simulator:
        assert submit_to_gemini(simulator).status == 429
        simulator.set_faults(queued_tokens=None)
        simulator.script("gemini", ["expired"])
        batch = when_ended(simulator, "gemini", "/" + submit_to_gemini(simulator).json()["name"])
    assert batch["metadata"]["state"] == "BATCH_STATE_EXPIRED"
    assert "response" not in batch
    assert not simulator.ledger.charges


def test_a_batch_whose_creation_went_unanswered_is_billed_and_listed_once_visible():
    with Simulator(invisible_seconds=3600) as simulator:
        simulator.script("anthropic", ["create_dropped"])
        with pytest.raises(http.client.RemoteDisconnected):
            submit_to_anthropic(simulator, ["a"])
        [batch_id], url = simulator.ledger.batches, simulator.base_url("anthropic")
        assert call(url, BATCHES).json()["data"] == []
        assert call(url, f"{BATCHES}/{batch_id}").status == 404
        simulator.set_faults(invisible_seconds=0)
        assert call(url, BATCHES).json()["last_id"] == batch_id
        assert results(simulator, batch_id).json()["custom_id"] == "a"
        ask(simulator, "anthropic", "a")
    in_batch, live = simulator.ledger.charges
    assert (in_batch.batch, live.batch, in_batch.request) == (batch_id, None, live.request)


def test_results_can_lag_break_off_repeat_go_missing_and_name_strangers():
    with Simulator(result_lag_seconds=3600) as simulator:
        mishaps = ["line_failed", "line_missing", "line_repeated", "line_unknown", "download_cut"]
        simulator.script("anthropic", mishaps)
        batch_id = submit_to_anthropic(simulator, "abcd").json()["id"]
        assert results(simulator, batch_id).status == 404
        simulator.set_faults(result_lag_seconds=0)
        with pytest.raises(http.client.IncompleteRead):
            results(simulator, batch_id)
        failed, once, twice, last, stranger = results(simulator, batch_id).text.splitlines()
    assert json.loads(failed)["result"]["error"]["error"]["type"] == "api_error"
    assert once == twice
    assert json.loads(last)["custom_id"] in "abcd"
    assert json.loads(stranger)["custom_id"].startswith("stranger")
    assert len(simulator.ledger.charges) == 2


def test_a_later_simulator_in_the_same_folder_finishes_an_open_batch(tmp_path):
    with Simulator(folder=tmp_path, batch_progress=0.5) as simulator:
        batch_id = submit_to_anthropic(simulator, "abcd").json()["id"]
    with Simulator(folder=tmp_path) as simulator:
        lines = results(simulator, batch_id).text.splitlines()
    assert sorted(json.loads(line)["custom_id"] for line in lines) == list("abcd")
