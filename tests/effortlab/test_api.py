import asyncio
import json

import pandas as pd
import pytest

import effortlab
from effortlab_harness.simulator.server import Simulator
from tests.simulated import model, write_manifest


@pytest.fixture
def echo():
    with Simulator(answer=lambda question, _: json.dumps({"said": question.user})) as simulator:
        yield simulator


async def test_a_dataframe_is_answered_under_its_own_index_inside_a_running_loop(echo, tmp_path):
    frame = pd.DataFrame({"word": ["b", 7, "bad"], "n": [1, 2, 3]}, index=[30, 10, 20])

    def ask(rows):
        return effortlab.run_prompts(
            rows,
            model(echo),
            tmp_path / "cache.duckdb",
            template="{{ word }}",
            schema={"type": "object", "properties": {"said": {"type": "string"}}},
            reasks=0,
            check=lambda reply: reply["said"] != "bad" or "a bad word",
        )

    answers = ask(frame)
    assert answers["said"].dropna().to_dict() == {30: "b", 10: "7"}
    assert answers["problem"].dropna().to_dict() == {20: "a bad word"}
    assert ask(frame[::-1])["said"].dropna().to_dict() == {10: "7", 30: "b"}
    assert len(echo.ledger.charges) == 3


def test_a_fault_in_a_dataframe_names_its_row_and_no_scratch_file(echo, tmp_path):
    with pytest.raises(effortlab.InputError, match=r"^prompts, row 2: the prompt is missing"):
        effortlab.run_prompts(["a", None], model(echo), tmp_path / "cache.duckdb")
    assert not echo.ledger.charges


async def test_a_cancelled_run_keeps_the_replies_in_flight_and_buys_no_more(tmp_path):
    store = tmp_path / "cache.duckdb"
    with Simulator(latency_seconds=0.2) as simulator:
        manifest = write_manifest(tmp_path, [model(simulator, concurrency=2)], prompts=500)
        running = asyncio.create_task(effortlab.run_async(manifest, store))
        while not (simulator.ledger.charges or running.done()):
            await asyncio.sleep(0.05)
        with effortlab.connect(store) as con:
            assert con.execute("SELECT count(*) FROM answers").fetchall() == [(500,)]
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        kept = (effortlab.answers(manifest, store)["state"] == "valid").sum()
        assert 0 < kept == len(simulator.ledger.charges) < 500
