"""The vendors' own clients are the witnesses of the simulator's wire formats."""

import io
import json
import time
import warnings

import anthropic
import openai
import pytest
from google import genai
from google.genai import errors, types
from pydantic import BaseModel, Field

from effortlab_harness.simulator.plain import fingerprint, plain_reply
from effortlab_harness.simulator.server import Simulator
from tests.simulated import KEY, MODELS

PROMPTS = {f"q{number}": f"Question {number}" for number in range(12)}


class Review(BaseModel):
    summary: str
    stars: int = Field(ge=1, le=5)


@pytest.fixture
def simulator():
    with Simulator(api_key=KEY) as running, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        yield running


def openai_client(simulator, provider="openai", key=KEY):
    return openai.OpenAI(base_url=simulator.base_url(provider), api_key=key, max_retries=0)


def anthropic_client(simulator, key=KEY):
    origin = simulator.base_url("anthropic").removesuffix("/v1")
    return anthropic.Anthropic(base_url=origin, api_key=key, max_retries=0)


def gemini_client(simulator, key=KEY):
    origin = simulator.base_url("gemini").removesuffix("/v1beta")
    options = types.HttpOptions(base_url=origin, retry_options=types.HttpRetryOptions(attempts=1))
    return genai.Client(api_key=key, vertexai=False, http_options=options)


def wait_for(fetch, ended):
    while not ended(found := fetch()):
        time.sleep(0.01)
    return found


def test_openai_parses_a_response_into_its_model(simulator):
    response = openai_client(simulator).responses.parse(
        model=MODELS["openai"], input="Hello", text_format=Review, reasoning={"effort": "low"}
    )
    assert response.output_parsed.summary == fingerprint("Hello")
    assert response.model.startswith("simulated")
    assert response.reasoning.effort == "low"
    [charge] = simulator.ledger.charges
    assert response.usage.output_tokens == charge.output_tokens > charge.reasoning_tokens > 0


@pytest.mark.parametrize("provider", ["openai", "deepseek", "compatible"])
def test_openai_reads_a_chat_completion(simulator, provider):
    completion = openai_client(simulator, provider).chat.completions.create(
        model=MODELS[provider],
        messages=[{"role": "user", "content": "Hello"}],
        reasoning_effort="low",
    )
    assert completion.choices[0].message.content == plain_reply("Hello", MODELS[provider], "low")
    assert completion.usage.completion_tokens_details.reasoning_tokens > 0


def test_anthropic_parses_a_message_whose_bounds_travel_in_descriptions(simulator):
    message = anthropic_client(simulator).messages.parse(
        model=MODELS["anthropic"],
        max_tokens=2000,
        messages=[{"role": "user", "content": "Hello"}],
        thinking={"type": "adaptive"},
        output_format=Review,
    )
    assert message.parsed_output.summary == fingerprint("Hello")
    assert [block.type for block in message.content] == ["thinking", "text"]


def test_gemini_reads_structured_content(simulator):
    config = types.GenerateContentConfig(
        system_instruction="Be brief.",
        response_mime_type="application/json",
        response_json_schema=Review.model_json_schema(),
        thinking_config=types.ThinkingConfig(thinking_level="low"),
    )
    with gemini_client(simulator) as client:
        reply = client.models.generate_content(
            model=MODELS["gemini"], contents="Hello", config=config
        )
    assert Review.model_validate_json(reply.text).summary == fingerprint("Hello")
    usage, [charge] = reply.usage_metadata, simulator.ledger.charges
    assert usage.candidates_token_count + usage.thoughts_token_count == charge.output_tokens
    assert charge.effort == "low"


@pytest.mark.parametrize("latency", [0, 0.01])
def test_each_clients_stream_parser_rebuilds_the_reply(simulator, latency):
    simulator.set_faults(latency_seconds=latency)
    asked, found = [{"role": "user", "content": "Hello"}], {}
    with openai_client(simulator).responses.stream(
        model=MODELS["openai"], input=asked, reasoning={"effort": "low"}
    ) as stream:
        deltas = "".join(e.delta for e in stream if e.type == "response.output_text.delta")
        found["openai"] = deltas, stream.get_final_response().usage.output_tokens
    with openai_client(simulator, "deepseek").chat.completions.stream(
        model=MODELS["deepseek"],
        messages=asked,
        reasoning_effort="low",
        stream_options={"include_usage": True},
    ) as stream:
        whole = stream.get_final_completion()
        found["deepseek"] = whole.choices[0].message.content, whole.usage.completion_tokens
    with anthropic_client(simulator).messages.stream(
        model=MODELS["anthropic"],
        max_tokens=2000,
        messages=asked,
        thinking={"type": "adaptive"},
        output_config={"effort": "low"},
    ) as stream:
        found["anthropic"] = stream.get_final_text(), stream.get_final_message().usage.output_tokens
    with gemini_client(simulator) as client:
        config = {"thinking_config": {"thinking_level": "low"}}
        parts = list(
            client.models.generate_content_stream(
                model=MODELS["gemini"], contents="Hello", config=config
            )
        )
    counts = parts[-1].usage_metadata
    made = counts.candidates_token_count + counts.thoughts_token_count
    found["gemini"] = "".join(part.text for part in parts), made
    assert found == {
        charge.provider: (plain_reply("Hello", charge.model, "low"), charge.output_tokens)
        for charge in simulator.ledger.charges
    }


def test_each_client_recognises_a_bad_key(simulator):
    with pytest.raises(openai.AuthenticationError):
        openai_client(simulator, key="wrong").responses.create(model="m", input="Hello")
    with pytest.raises(anthropic.AuthenticationError):
        anthropic_client(simulator, key="wrong").messages.batches.list()
    with (
        gemini_client(simulator, key="wrong") as client,
        pytest.raises(errors.ClientError, match="API_KEY_INVALID"),
    ):
        client.models.generate_content(model="m", contents="Hello")
    assert not simulator.ledger.charges


def test_openai_runs_a_batch_and_keeps_the_finished_half_of_an_expired_one(simulator):
    client = openai_client(simulator)
    lines = [
        {
            "custom_id": name,
            "method": "POST",
            "url": "/v1/responses",
            "body": {"model": MODELS["openai"], "input": prompt},
        }
        for name, prompt in PROMPTS.items()
    ]
    content = "\n".join(map(json.dumps, lines)).encode()
    upload = client.files.create(file=("requests.jsonl", content), purpose="batch")

    def run():
        created = client.batches.create(
            input_file_id=upload.id, endpoint="/v1/responses", completion_window="24h"
        )
        return wait_for(lambda: client.batches.retrieve(created.id), lambda b: b.output_file_id)

    def read(file_id):
        return [json.loads(line) for line in client.files.content(file_id).text.splitlines()]

    whole = run()
    results = read(whole.output_file_id)
    assert (whole.status, whole.error_file_id) == ("completed", None)
    assert [line["custom_id"] for line in results] != list(PROMPTS)
    assert {
        line["custom_id"]: line["response"]["body"]["output"][-1]["content"][0]["text"]
        for line in results
    } == {name: plain_reply(text, MODELS["openai"], "medium") for name, text in PROMPTS.items()}

    simulator.script("openai", ["expired"])
    half = run()
    assert (half.status, len(read(half.output_file_id))) == ("expired", 6)
    assert [line["error"]["code"] for line in read(half.error_file_id)] == ["batch_expired"] * 6
    assert [batch.id for batch in client.batches.list(limit=1)] == [half.id, whole.id]
    assert simulator.ledger.repeats() == 6


def test_anthropic_cancels_a_batch_and_collects_its_finished_part(simulator):
    simulator.set_faults(batch_progress=0.25)
    batches = anthropic_client(simulator).messages.batches
    params = {"model": MODELS["anthropic"], "max_tokens": 100}
    created = batches.create(
        requests=[
            {
                "custom_id": name,
                "params": params | {"messages": [{"role": "user", "content": text}]},
            }
            for name, text in PROMPTS.items()
        ]
    )
    wait_for(lambda: len(simulator.ledger.charges), lambda billed: billed == 3)
    assert batches.retrieve(created.id).request_counts.processing == 12
    assert batches.cancel(created.id).processing_status == "canceling"
    ended = wait_for(lambda: batches.retrieve(created.id), lambda batch: batch.ended_at)
    assert (ended.request_counts.succeeded, ended.request_counts.canceled) == (3, 9)
    results = {line.custom_id: line.result for line in batches.results(created.id)}
    assert results.keys() == PROMPTS.keys()
    for name, result in results.items():
        if result.type != "canceled":
            assert fingerprint(PROMPTS[name]) in result.message.content[0].text
    assert [batch.id for batch in batches.list()] == [created.id]
    batches.delete(created.id)
    assert not list(batches.list())


def test_gemini_runs_a_batch_from_a_file_and_one_inline(simulator):
    requests = {name: {"contents": [{"parts": [{"text": text}]}]} for name, text in PROMPTS.items()}
    lines = "\n".join(json.dumps({"key": key, "request": body}) for key, body in requests.items())
    with gemini_client(simulator) as client:

        def run(source, label):
            job = client.batches.create(
                model=MODELS["gemini"], src=source, config={"display_name": label}
            )
            return wait_for(lambda: client.batches.get(name=job.name), lambda found: found.done)

        upload = client.files.upload(file=io.BytesIO(lines.encode()), config={"mime_type": "jsonl"})
        from_file = run(upload.name, "file")
        results = client.files.download(file=from_file.dest.file_name).splitlines()
        inline = run(list(requests.values()), "inline")
        labels = [job.display_name for job in client.batches.list(config={"page_size": 1})]

    expected = {name: plain_reply(p, MODELS["gemini"], "minimal") for name, p in PROMPTS.items()}
    assert from_file.state == types.JobState.JOB_STATE_SUCCEEDED
    assert {
        line["key"]: line["response"]["candidates"][0]["content"]["parts"][0]["text"]
        for line in map(json.loads, results)
    } == expected
    assert [entry.response.text for entry in inline.dest.inlined_responses] == [*expected.values()]
    assert labels == ["inline", "file"]
