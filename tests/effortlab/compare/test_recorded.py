"""Nine real models' recorded answers, replayed through a loopback server."""

import asyncio
import operator
import re
from functools import partial

import pandas as pd
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

import effortlab

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "column"), [("mmlu", 1), ("medmcqa", 2)])
async def test_each_models_accuracy_and_cost_are_as_published(shared, tmp_path, name, column):
    folder = shared / "data" / "recorded_answers"
    recorded = pd.read_csv(folder / f"{name}.csv", keep_default_na=False)
    replies = recorded.set_index(["model", "row"]).to_dict("index")

    async def reply(request):
        body = await request.json()
        own = replies[body["model"], int(body["messages"][-1]["content"])]
        choice = {"finish_reason": "stop", "message": {"content": own["reply"]}}
        usage = {"prompt_tokens": own["input_tokens"], "completion_tokens": own["output_tokens"]}
        return web.json_response({"model": body["model"], "choices": [choice], "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", reply)
    async with Server(app, host="127.0.0.1") as server:
        where = {"provider": "compatible", "base_url": str(server.make_url("/v1")), "stream": False}
        models = [
            {"model": model, "price": {"input": price_in, "output": price_out}, **where}
            for model, price_in, price_out in pd.read_csv(folder / "prices.csv").to_numpy()
        ]
        rows = recorded[["row", "truth"]].drop_duplicates().rename(columns={"row": "question"})
        settings = {"template": "{{ question }}", "truth": "truth"}
        store = tmp_path / "cache.duckdb"
        ask = partial(asyncio.to_thread, effortlab.compare, rows, models, store, **settings)
        # The published figures take only a bare letter for an answer.
        report, read = await ask(scorer=operator.eq), await ask(scorer="choice")

    lines = re.findall(r"(?m)^\| (.+%.+) \|$", (folder / "README.md").read_text())
    published = {cells[0]: cells for cells in (line.split(" | ") for line in lines)}
    arms = report.arm_scores.set_index("model")
    found = {model: f"{score:.1%}" for model, score in arms["score"].items()}
    assert found == {model: cells[column] for model, cells in published.items()}
    assert list(arms["usd_per_1000"]) == pytest.approx(list(arms["billed_per_1000"]))
    gained = (len(rows) * (read.arm_scores.set_index("model")["score"] - arms["score"])).round()
    # Three right answers come with more than the letter, such as "C." and "I will choose A".
    worded = {"llama3.1-405b": 2, "llama3.2-3b": 1} if name == "medmcqa" else {}
    assert gained[gained != 0].to_dict() == worded
    if name == "mmlu":
        dollars = (1000 * arms["usd_per_1000"]).round().to_dict()
        assert dollars == {model: int(cells[3]) for model, cells in published.items()}
