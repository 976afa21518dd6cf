"""Whole runs of prompts with attachments and feedback."""

import json

import pytest
from anthropic.types import MessageParam
from google.genai.types import Content
from openai.types.chat import ChatCompletionUserMessageParam
from openai.types.responses import EasyInputMessageParam
from pydantic import TypeAdapter

from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.inputs.attachments import Attachments
from effortlab_harness.job import Prompt
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import arms_of
from effortlab_harness.simulator.question import file_words
from tests.harness.run_fixture import NUMBER
from tests.prompts import image, pdf
from tests.simulated import BATCH_PROVIDERS, MODELS

FILES = {"a.png": image(), "b.pdf": pdf("x" * 30_000, pages=2), "copy.png": image()}
SCANS = {"file": "scans", "system": "Read it."}


def scans(runs, files=FILES):
    (runs.folder / "scans").mkdir(exist_ok=True)
    for name, content in files.items():
        (runs.folder / "scans" / name).write_bytes(content)
    runs.answer = lambda question, _: question.user


@pytest.mark.parametrize(
    ("provider", "member", "kind"),
    [
        ("openai", "input", EasyInputMessageParam),
        ("compatible", "messages", ChatCompletionUserMessageParam),
        ("anthropic", "messages", MessageParam),
        ("gemini", "contents", Content),
    ],
)
def test_a_message_with_files_is_one_that_the_vendors_sdk_describes(provider, member, kind):
    files = [Attachments([], []).load(content) for content in (FILES["a.png"], FILES["b.pdf"])]
    model = Model(
        name="m", provider=provider, model=MODELS[provider], base_url="http://127.0.0.1/v1"
    )
    body = arms_of(model)[0].outgoing(Prompt([{"role": "user", "content": [*files, "What?"]}]))
    [sent] = json.loads(body)[member]
    adapter = TypeAdapter(kind)
    read = adapter.validate_json(json.dumps(sent))
    if kind is Content:
        assert [part.inline_data.data for part in read.parts[:2]] == [file.read() for file in files]
    else:
        assert list(read["content"]) == sent["content"]


@pytest.mark.slow
def test_files_reach_every_provider_live_and_by_batch_and_are_stored_once(runs):
    scans(runs)
    live = [runs.model(provider) for provider in ("compatible", *BATCH_PROVIDERS)]
    batched = [
        runs.model(p, name=f"{p}-batch", identity=f"simulated {p}", delivery="batch")
        for p in BATCH_PROVIDERS
    ]
    manifest = runs.manifest(*live, *batched, prompts=SCANS)
    runs.run(manifest)
    answers = runs.rows("SELECT id, text, count(*) FROM answers GROUP BY ALL ORDER BY id")
    assert answers == [(name, file_words(content), 7) for name, content in FILES.items()]
    assert runs.bought() == 2 * 7
    stored = runs.rows("SELECT content FROM files ORDER BY media_type DESC")
    assert stored == [(FILES["a.png"],), (FILES["b.pdf"],)]
    assert runs.rows("SELECT count(*) FROM log_files") == [(1 + 3,)]


def test_content_decides_what_is_bought_and_the_plan_counts_its_tokens(runs):
    scans(runs, {"a.png": image(size=(280, 280)), "b.pdf": pdf(pages=2)})
    manifest = runs.manifest(runs.model("gemini"), prompts=SCANS)
    assert Project(manifest, runs.store).plan().input_tokens == pytest.approx(
        1120 + 2 * 560, abs=250
    )
    runs.run(manifest)
    (runs.folder / "scans/b.pdf").rename(runs.folder / "scans/moved.pdf")
    scans(runs, {"a.png": image("blue")})
    runs.run(manifest)
    assert (runs.bought(), runs.states()) == (3, {"valid": 2})


def test_the_cap_counts_a_files_pages(runs):
    scans(runs, {"long.pdf": pdf(pages=100)})
    model = runs.model(price={"input": 1, "output": 0.001})
    assert runs.run(runs.manifest(model, prompts=SCANS, budget_usd=0.1)).pending == 1
    assert not runs.bought()


@pytest.mark.parametrize(
    ("provider", "content", "cause"),
    [
        ("deepseek", lambda: image(), "takes text"),
        ("gemini", lambda: image(kind="GIF"), "image/gif"),
        ("anthropic", lambda: image(size=(8001, 1)), "8,000 pixels"),
        ("anthropic", lambda: image() + bytes(8_000_000), "7.5 MB"),
        ("anthropic", lambda: pdf(pages=601), "600 images and pages"),
    ],
)
def test_a_file_that_a_model_cannot_take_stops_the_run_before_it_sends(
    runs, provider, content, cause
):
    scans(runs, {"z.png": content()})
    blind = {"model": "deepseek-v4-pro"} if provider == "deepseek" else {}
    with pytest.raises(InputError, match=f'"z.png": .*{cause}'):
        runs.run(runs.manifest(runs.model(), runs.model(provider, **blind), prompts=SCANS))
    assert not runs.bought()


@pytest.mark.parametrize("delivery", ["live", pytest.param("batch", marks=pytest.mark.slow)])
def test_feedback_tells_a_reask_what_was_wrong_and_serves_only_jobs_that_give_it(runs, delivery):
    told = "\n\nThat reply cannot be used: breaks the schema"
    runs.answer = lambda question, _: (
        '{"n": 1}' if '{"n": "x"}' + told in question.user else '{"n": "x"}'
    )
    (runs.folder / "p.csv").write_text("prompt\nCount.\n")
    model = runs.model("openai", delivery=delivery)
    for name, feedback in ("told", True), ("again", True), ("untold", False):
        prompts = {"file": "p.csv", "feedback": feedback}
        runs.run(runs.manifest(model, name=name, prompts=prompts, schema=NUMBER))
    states = dict(runs.rows("SELECT run, state FROM answers"))
    assert (states, runs.bought()) == ({"told": "valid", "again": "valid", "untold": "invalid"}, 3)


def test_a_sample_is_spread_out_and_is_the_same_in_any_order_and_within_a_larger_one(runs):
    def answered(**options):
        runs.run(manifest, **options)
        return {int(id[1:]) for (id,) in runs.rows("SELECT id FROM answers WHERE state = 'valid'")}

    manifest = runs.manifest(prompts=100)
    assert Project(manifest, runs.store).plan(sample=5).to_send == 5
    pilot = answered(sample=5)
    assert len(pilot) == 5 and max(pilot) > 50
    rows = runs.folder / "test.jsonl"
    rows.write_text("".join(reversed(rows.read_text().splitlines(True))))
    assert answered(sample=8) > pilot
    assert runs.bought() == 8
