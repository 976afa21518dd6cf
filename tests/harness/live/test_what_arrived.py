"""What has arrived is kept and paid for, judged by the simulator's own bill."""

import asyncio
import random
import time

import pytest
from aiohttp import web

from effortlab_harness.transport.auth import Auth
from effortlab_harness.transport.call import Watch
from effortlab_harness.transport.caller import Caller
from effortlab_harness.transport.pool import open_session
from tests.harness.providers.arms import PROVIDERS, arm
from tests.harness.providers.test_streams import EVENTS, framed
from tests.harness.transport.test_call import OK, PLAIN, Server
from tests.harness.transport.test_caller import PROMPT, served
from tests.simulated import KEY, KEY_ENV

PRICE = {"input": 1, "output": 100}


def billed(runs):
    return sum(c.input_tokens + 100 * c.output_tokens for c in runs.ledger.charges) / 1e6


def test_no_fault_after_an_ending_buys_a_reply_again_and_no_unknown_ending_is_final(runs):
    for provider in PROVIDERS:
        runs.simulator.script(provider, ["unknown_ending"] * 2)
    runs.simulator.set_faults(rates={"cut_after_ending": 0.4, "error_after_ending": 0.7})
    models = [runs.model(provider, price=PRICE) for provider in PROVIDERS]
    runs.run(runs.manifest(*models, prompts=6, reasks=0, budget_usd=100), environment=KEY_ENV)
    assert (runs.states(), runs.bought()) == ({"valid": 30}, 30 + 2 * 5)
    [(counted,)] = runs.rows("SELECT sum(coalesce(cost_usd, 0) + unconfirmed_usd) FROM spend")
    assert counted >= billed(runs) - 1e-9


def test_a_complaint_about_the_output_is_asked_again_and_counted_as_billed(runs):
    runs.simulator.script("compatible", ["complaint"])
    runs.run(runs.manifest(runs.model(price=PRICE), prompts=1))
    found = runs.rows("SELECT outcome, unconfirmed_usd > 0 FROM attempts ORDER BY received_at")
    assert (found, runs.states()) == ([("empty", True), ("answered", None)], {"valid": 1})


@pytest.mark.parametrize("seed", range(len(PROVIDERS)))
def test_endless_streams_are_counted_as_they_come_and_cannot_pass_the_cap(runs, seed):
    rng = random.Random(seed)
    limit, cap = rng.choice([1000, 2000]), rng.uniform(0.4, 1.5)
    runs.simulator.set_faults(rates={"endless": 1})
    asking = runs.model(PROVIDERS[seed], price=PRICE, max_output_tokens=limit)
    runs.run(runs.manifest(asking, prompts=40, budget_usd=cap), environment=KEY_ENV)
    [(counted, calls)] = runs.rows("SELECT sum(unconfirmed_usd), count(*) FROM attempts")
    # Tokens are estimated, and a server writes on until it sees that the line is closed.
    assert limit * 100 / 1e6 < billed(runs) < cap + calls * (limit / 2 + 600) * 100 / 1e6
    assert counted > 0.7 * billed(runs) and runs.ledger.repeats() == 0


def test_a_stream_far_past_its_limit_is_cut_without_any_cap_and_is_not_bought_again(runs):
    runs.simulator.script("compatible", ["endless"])
    runs.run(runs.manifest(runs.model(max_output_tokens=500), prompts=1))
    [(state, reason)] = runs.rows("SELECT state, reason FROM answers")
    assert (state, runs.bought()) == ("invalid", 1) and "far past 500 tokens" in reason


@pytest.mark.parametrize("provider", EVENTS)
def test_a_reply_that_waits_in_its_socket_outlasts_a_sleep_past_the_deadline(provider):
    async def handler(request, body):
        response, events = web.StreamResponse(), EVENTS[provider]
        await response.prepare(request)
        time.sleep(0.7)  # The caller shares this event loop, and sleeps with it.
        for event in events:
            await response.write(framed([event]))
        return response

    [reply], _ = served(handler, provider, seconds=0.5)
    assert arm(provider).decode(reply.status, {}, reply.body).outcome == "answered"


def test_a_whole_reply_is_kept_though_its_framing_never_ends():
    unfinished = OK + b'Transfer-Encoding: chunked\r\n\r\n8\r\n{"a": 1}\r\n'
    server = Server([unfinished, None], [unfinished + b"not a chunk\r\n"], [PLAIN])
    assert [reply.body for reply in server.post(b"a", b"b", b"c")] == [b'{"a": 1}'] * 2 + [b"hi"]


def test_a_call_that_is_abandoned_leaves_what_had_arrived():
    async def handler(request, body):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(
            framed([*EVENTS["deepseek"][:-1], EVENTS["deepseek"][-1] | {"usage": None}])
        )
        written.set()
        await asyncio.Event().wait()

    async def abandon(asking):
        async with open_session(60) as session:
            caller, watch = Caller(session, asking, 0, Auth(asking.headers, KEY)), Watch()
            call = asyncio.create_task(caller.ask(PROMPT, watch))
            await written.wait()
            await asyncio.sleep(0.1)
            call.cancel()
            await asyncio.wait([call])
            return asking.decode(200, {}, watch.arrived.body)

    written = asyncio.Event()
    reply, _ = served(handler, make=abandon)
    assert (reply.outcome, reply.text) == ("answered", "Four.")
