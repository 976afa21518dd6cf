"""Awaiting rows and streaming them, judged by the simulator's own bill."""

import asyncio
import subprocess
import sys
import threading
import time
import warnings
from contextlib import aclosing

import duckdb
import pandas as pd
import pytest
from aiohttp import web

import effortlab
from effortlab import run_prompts, run_prompts_async, stream_answers


class Provider:
    """A chat server that repeats each prompt, and can hold its reply back. It is not ours."""

    def __init__(self):
        self.asked, self.times, self.held = [], [], {}
        self.seconds, self.status, self.out, self.most_out = 0.0, 200, 0, 0

    async def reply(self, request):
        prompt = (await request.json())["messages"][-1]["content"]
        self.asked.append(prompt)
        self.times.append(time.monotonic())
        self.out += 1
        self.most_out = max(self.most_out, self.out)
        await (self.held[prompt].wait() if prompt in self.held else asyncio.sleep(self.seconds))
        self.out -= 1
        if self.status != 200:
            return web.json_response({"error": {"message": "Bad key."}}, status=self.status)
        message = {"role": "assistant", "content": f"Re: {prompt}"}
        usage = {"prompt_tokens": 10, "completion_tokens": 10}
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        return web.json_response({"model": "m", "choices": choices, "usage": usage})

    def hold(self, prompt):
        return self.held.setdefault(prompt, asyncio.Event())

    async def until_asked(self, prompt):
        async with asyncio.timeout(120):
            while prompt not in self.asked:
                await asyncio.sleep(0.01)

    def model(self, **settings):
        return {
            "name": "m",
            "provider": "compatible",
            "model": "m",
            "base_url": self.url,
        } | settings


@pytest.fixture
async def provider(tmp_path, monkeypatch):
    """It runs on the test's own loop, so a call that blocked that loop would never be answered."""
    monkeypatch.chdir(tmp_path)
    provider, app = Provider(), web.Application()
    app.router.add_post("/v1/chat/completions", provider.reply)
    await (runner := web.AppRunner(app, shutdown_timeout=1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    yield provider
    await runner.cleanup()


def stored():
    """The replies in the database file alone."""
    with duckdb.connect("cache.duckdb", read_only=True) as con:
        return sorted(text for (text,) in con.execute("SELECT text FROM attempts").fetchall())


async def test_a_stream_gives_the_tables_rows_as_they_are_settled_and_cached_ones_first(provider):
    rows = [{"prompt": prompt, "n": n} for n, prompt in enumerate(["slow", "a", "a", "cached"])]
    await run_prompts_async(["cached"], provider.model())
    release, streamed = provider.hold("slow"), []
    async for row in stream_answers(rows, provider.model()):
        streamed.append(row)
        if len(streamed) == 3:
            release.set()
    assert [row["n"] for row in streamed] == [3, 1, 2, 0]
    table = await run_prompts_async(rows, provider.model())
    expected = table.astype(object).where(table.notna(), None).to_dict("records")
    assert sorted(streamed, key=lambda row: row["n"]) == expected
    assert sorted(provider.asked) == ["a", "cached", "slow"]


@pytest.mark.slow
@pytest.mark.parametrize("leave", ["break", "cancel", "cancel twice"])
async def test_leaving_early_stops_the_buying_and_loses_no_paid_reply(provider, leave):
    prompts, model = ["first", "held", *map(str, range(20))], provider.model(concurrency=1)

    async def first_row():
        async with aclosing(stream_answers(prompts, model)) as rows:
            async for _ in rows:
                await provider.until_asked("held")
                left.set()
                break

    release, left, threads = provider.hold("held"), asyncio.Event(), threading.enumerate()
    if leave == "break":
        task = asyncio.create_task(first_row())
        await left.wait()
    else:
        task = asyncio.create_task(run_prompts_async(prompts, model))
        await provider.until_asked("held")
        for _ in leave.split():
            task.cancel()
            await asyncio.sleep(0.05)
    await asyncio.sleep(1)
    release.set()
    await asyncio.wait([task])
    while any(t.name == "effortlab" and t not in threads for t in threading.enumerate()):
        await asyncio.sleep(0.05)
    assert provider.asked == ["first", "held"]
    assert stored() == ["Re: first", "Re: held"]


@pytest.mark.slow
async def test_a_program_that_breaks_out_of_a_stream_and_ends_keeps_what_it_paid_for(provider):
    provider.seconds, model = 0.3, provider.model(concurrency=3)
    program = f"""
import asyncio, effortlab
async def main():
    async for _ in effortlab.stream_answers(list(map(str, range(500))), {model}):
        break
asyncio.run(main())"""
    done = await asyncio.to_thread(subprocess.run, [sys.executable, "-c", program], stderr=-1)
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr
    assert len(stored()) == len(provider.asked) < 500


@pytest.mark.parametrize(
    "settings", [{}, pytest.param({"name": "service", "budget_usd": 1.0}, marks=pytest.mark.slow)]
)
async def test_fifty_tasks_each_get_their_own_row_and_a_shared_one_is_bought_once(
    provider, settings
):
    prompts = [f"q{number % 40}" for number in range(50)]
    model = provider.model(price={"input": 1, "output": 1})
    tables = await asyncio.gather(*(run_prompts_async([p], model, **settings) for p in prompts))
    assert sorted(provider.asked) == sorted(set(prompts))
    assert len(stored()) == 40
    assert [table["text"].item() for table in tables] == [f"Re: {prompt}" for prompt in prompts]
    alone = await run_prompts_async(prompts[-1:], model, **settings)
    pd.testing.assert_frame_equal(tables[-1], alone)


@pytest.mark.slow
async def test_a_slow_a_bad_or_a_cancelled_call_costs_its_neighbours_nothing(provider):
    release, model = provider.hold("slow"), provider.model()
    rows = [{"id": "same", "prompt": "a"}, {"id": "same", "prompt": "b"}]
    rows += [{"id": name, "prompt": name} for name in ("c", "slow", "gone")]
    calls = [asyncio.create_task(run_prompts_async([row], model)) for row in rows]
    calls[-1].cancel()
    with pytest.raises(effortlab.InputError, match="row 1: the prompt is empty"):
        await run_prompts_async([{"id": "bad", "prompt": " "}], model)
    quick = await asyncio.gather(*calls[:3])
    assert [(table["id"].item(), table["text"].item()) for table in quick] == [
        (row["id"], f"Re: {row['prompt']}") for row in rows[:3]
    ]
    release.set()
    assert (await calls[3])["text"].item() == "Re: slow"


@pytest.mark.slow
async def test_calls_with_runs_of_their_own_share_a_models_limits_and_its_requests(provider, capfd):
    provider.seconds = 0.2
    model = provider.model(concurrency=2, requests_per_minute=300, price={"input": 1, "output": 1})
    asked = ([f"{call}a", f"{call}b", f"{call}c", "shared"] for call in range(4))
    await asyncio.gather(*(run_prompts_async(rows, model, name=rows[0]) for rows in asked))
    assert len(provider.asked) == len(stored()) == 13
    assert provider.most_out <= 2
    assert provider.times[-1] - provider.times[0] > 0.9 * 12 * 60 / 300
    assert "notebook" not in capfd.readouterr().err


@pytest.mark.slow
async def test_one_name_holds_all_its_calls_to_one_cap(provider):
    model = provider.model(price={"input": 0, "output": 2000}, max_output_tokens=10)
    calls = (run_prompts_async([f"q{n}"], model, name="s", budget_usd=0.3) for n in range(30))
    with pytest.warns(effortlab.UnfinishedWarning, match="stopped at the cap"):
        tables = await asyncio.gather(*calls)
    assert 0 < 0.02 * len(provider.asked) <= 0.3
    assert sum(table["state"].item() == "valid" for table in tables) == len(provider.asked)


@pytest.mark.slow
async def test_calls_with_a_cap_each_are_not_stopped_by_one_anothers_spend(provider):
    model = provider.model(price={"input": 0, "output": 2000}, max_output_tokens=10)
    calls = (run_prompts_async([f"q{n}"], model, budget_usd=0.13) for n in range(10))
    assert [table["state"].item() for table in await asyncio.gather(*calls)] == ["valid"] * 10
    with effortlab.connect() as con:
        [(runs, most)] = con.execute("SELECT count(*), max(cost_usd) FROM spend").fetchall()
    assert runs < 10 and most <= 0.13


async def streamed(*arguments):
    return [row async for row in stream_answers(*arguments)]


@pytest.mark.parametrize(
    "call",
    [
        run_prompts_async,
        pytest.param(streamed, marks=pytest.mark.slow),
        pytest.param(lambda *given: asyncio.to_thread(run_prompts, *given), marks=pytest.mark.slow),
    ],
)
async def test_a_run_that_ends_with_work_left_warns_with_the_reason(provider, call):
    provider.status = 401
    with pytest.warns(effortlab.UnfinishedWarning, match="2 pending.*Bad key"):
        await call(["a", "b"], provider.model())


@pytest.mark.slow
async def test_a_pilot_gives_no_warning_and_a_misspelt_keyword_is_refused(provider):
    with warnings.catch_warnings(action="error", category=effortlab.UnfinishedWarning):
        table = await run_prompts_async(["a", "b"], provider.model(), limit=1)
    assert list(table["state"]) == ["valid", "pending"]
    with pytest.raises(TypeError, match="budget"):
        await run_prompts_async(["c"], provider.model(), budget=1)
