"""Streamed calls over real sockets: to the simulator, and to servers that will not have them."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from effortlab_harness.job import Prompt
from effortlab_harness.providers.reply import Cause
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.transport.auth import Auth
from effortlab_harness.transport.caller import Caller
from effortlab_harness.transport.pool import open_session
from tests.harness.providers.arms import MESSAGES, PROVIDERS, arm
from tests.harness.providers.replies import ANSWERS
from tests.harness.providers.test_streams import EVENTS, chunk, framed
from tests.simulated import KEY, MODELS

PROMPT = Prompt(MESSAGES)


async def calls(asking, times=1, auth=None, prompt=PROMPT, seconds=60):
    async with open_session(seconds) as session:
        caller = Caller(session, asking, 0, auth or Auth(asking.headers, KEY))
        return [await caller.ask(prompt) for _ in range(times)]


def simulated(simulator, provider, times=1, **settings):
    url = simulator.base_url(provider)
    asking = arm(provider, MODELS[provider], efforts=["low"], base_url=url, **settings)
    replies = asyncio.run(calls(asking, times))
    return [(reply, asking.decode(reply.status, {}, reply.body)) for reply in replies]


def served(handler, provider="compatible", settings=None, make=calls, **options):
    """The replies to calls that `handler(request, body)` answers, and the bodies that it saw."""
    seen = []

    async def handle(request):
        seen.append(await request.json() if request.can_read_body else request.path)
        return await handler(request, seen[-1])

    async def serve():
        async with RawTestServer(handle, host="127.0.0.1") as server:
            asking = arm(provider, base_url=str(server.make_url("/v1")), **settings or {})
            return await make(asking, **options)

    return asyncio.run(serve()), seen


def timeless(body):
    return {name: value for name, value in json.loads(body).items() if "created" not in name}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_streamed_reply_is_the_unstreamed_one_and_outlasts_a_gateway(provider):
    with Simulator() as simulator:
        [(plain, _)] = simulated(simulator, provider, stream=False)
    with Simulator(latency_seconds=0.03, idle_seconds=0.01) as simulator:
        [(streamed, parsed)] = simulated(simulator, provider)
        [(cut, _)] = simulated(simulator, provider, stream=False)
        assert simulator.ledger.repeats() == 1
    assert timeless(streamed.body) == timeless(plain.body)
    assert (parsed.outcome, plain.first_token_s, cut.status) == ("answered", None, 504)
    assert streamed.first_token_s >= 0.02


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_stream_that_breaks_is_kept_and_is_no_answer(provider):
    with Simulator() as simulator:
        simulator.script(provider, ["stream_cut", "stream_error"])
        replies = simulated(simulator, provider, times=2)
    for reply, parsed in replies:
        assert (parsed.outcome, parsed.cause, parsed.usage) == ("failed", Cause.STREAM_BROKEN, None)
        assert b"simulated-" in reply.body


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(("streams", "refusals"), [("ignored", 0), ("refused", 1)])
def test_a_server_that_does_not_stream_still_answers(provider, streams, refusals):
    with Simulator(streams=streams) as simulator:
        replies = simulated(simulator, provider, times=3)
    assert [parsed.outcome for _, parsed in replies] == ["answered"] * 3
    assert (simulator.ledger.statuses[400], len(simulator.ledger.charges)) == (refusals, 3)


def test_a_server_that_refuses_only_stream_options_goes_on_streaming():
    async def handler(request, body):
        if "stream_options" in body:
            return web.json_response({"detail": [{"loc": ["stream_options"]}]}, status=422)
        return web.Response(body=framed(EVENTS["deepseek"]))

    replies, seen = served(handler, times=2)
    assert [json.loads(reply.body) for reply in replies] == [ANSWERS["deepseek"]] * 2
    assert [("stream_options" in body, body["stream"]) for body in seen[1:]] == [(False, True)] * 2


def test_a_gateway_without_geminis_route_for_streams_gets_plain_calls():
    async def handler(request, body):
        return web.json_response(ANSWERS["gemini"], status=404 if request.query else 200)

    replies, seen = served(handler, "gemini", times=2)
    assert ([reply.status for reply in replies], len(seen)) == ([200, 200], 3)


@pytest.mark.parametrize(("status", "said"), [(504, "stream timeout"), (400, "upstream said no")])
def test_no_other_error_leads_to_a_second_call(status, said):
    async def handler(request, body):
        return web.Response(text=said, status=status)

    assert [body["stream"] for body in served(handler, times=2)[1]] == [True, True]


def test_streams_without_counts_give_way_to_plain_calls_until_one_of_those_is_cut():
    statuses = [504, 200]

    async def handler(request, body):
        if body.get("stream"):
            return web.Response(body=framed([chunk("stop", content="Four.")]))
        return web.json_response(ANSWERS["deepseek"], status=statuses.pop())

    seen = served(handler, times=5)[1]
    assert ["stream" in body for body in seen] == [True, False, False, True, True]


def test_a_stream_that_stalls_keeps_what_came_before_the_timeout():
    async def handler(request, body):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(framed([chunk(content="Fo")]))
        while request.transport:
            await asyncio.sleep(0.01)
        return response

    [reply], _ = served(handler, seconds=1)
    parsed = arm("compatible").decode(reply.status, {}, reply.body)
    assert (parsed.outcome, parsed.text) == ("failed", "Fo")
    assert "timeout_seconds" in parsed.reason


def test_a_stream_is_measured_by_its_text_and_not_by_its_framing(monkeypatch):
    monkeypatch.setattr("effortlab_harness.transport.call.MAX_REPLY_BYTES", 400_000)
    sizes = [100, 1]

    async def handler(request, body):
        response, events = web.StreamResponse(), framed([chunk(content="x" * sizes.pop())])
        await response.prepare(request)
        for _ in range(6000):
            await response.write(events)
        await response.write(framed(EVENTS["deepseek"][-1:]))
        return response

    [long, huge], _ = served(handler, settings={"max_output_tokens": 10**6}, times=2)
    assert arm("compatible").decode(200, {}, long.body).text == "x" * 6000
    assert "too large" in huge.reason


def test_a_whole_stream_is_not_held_up_by_a_connection_that_stays_open():
    async def handler(request, body):
        response = web.StreamResponse()
        await response.prepare(request)
        for event in EVENTS["deepseek"]:
            await response.write(framed([event]))
            await asyncio.sleep(0.01)
        while request.transport:
            await asyncio.sleep(0.01)
        return response

    async def patiently(asking):
        return await asyncio.wait_for(calls(asking, times=2, seconds=3600), 60)

    replies, _ = served(handler, make=patiently)
    assert [json.loads(reply.body) for reply in replies] == [ANSWERS["deepseek"]] * 2
