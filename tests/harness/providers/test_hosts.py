"""Presets. Addresses are only computed here; calls go to the simulator."""

import json

import pytest
from pydantic import ValidationError

from effortlab.project import Project
from effortlab.stores import rehearsal_store
from effortlab_harness.job import Prompt
from effortlab_harness.manifest.hosts import HOSTS
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import arms_of
from effortlab_harness.store.reader import connect
from tests.harness.providers.arms import MESSAGES, SCHEMA, arm, model
from tests.simulated import write_manifest

VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/global"
BEDROCK = "https://bedrock-mantle.us-east-1.api.aws"
BEARER = ("Authorization", "Bearer k")


@pytest.mark.parametrize(
    ("provider", "model_id", "base_url", "url", "header"),
    [
        ("groq", "m", None, "https://api.groq.com/openai/v1/chat/completions", BEARER),
        ("ollama", "m", None, "http://127.0.0.1:11434/v1/chat/completions", BEARER),
        ("azure", "m", "https://r.openai.azure.com/", "/openai/v1/responses", ("api-key", "k")),
        ("bedrock", "openai.gpt-oss-120b", BEDROCK, "aws/v1/chat/completions", BEARER),
        ("bedrock", "openai.gpt-5.5", BEDROCK, "aws/openai/v1/chat/completions", BEARER),
        (
            "bedrock",
            "anthropic.claude-opus-5-5",
            BEDROCK,
            "aws/anthropic/v1/messages",
            ("x-api-key", "k"),
        ),
        (
            "vertex",
            "gemini-9",
            VERTEX,
            "global/publishers/google/models/gemini-9:generateContent",
            BEARER,
        ),
        (
            "vertex",
            "claude-9@1",
            VERTEX,
            "global/publishers/anthropic/models/claude-9@1:rawPredict",
            BEARER,
        ),
    ],
)
def test_a_preset_knows_its_address_and_where_the_key_goes(
    provider, model_id, base_url, url, header
):
    preset = arm(provider, model_id, base_url=base_url)
    assert preset.urls[0].endswith(url)
    assert header in preset.headers("k").items()


@pytest.mark.parametrize("name", ["groq", "mistral", "openrouter", "ollama"])
def test_moving_from_compatible_to_a_preset_buys_nothing_again(name):
    old, new = (
        arm(provider, efforts=["high"], base_url=url)
        for provider, url in (("compatible", HOSTS[name].base_url), (name, None))
    )
    prompt = Prompt(MESSAGES, SCHEMA)
    assert (old.endpoint, old.encode(prompt)) == (new.endpoint, new.encode(prompt))


def test_a_cloud_keeps_its_models_limits_and_prices():
    claude = arm("bedrock", "global.anthropic.claude-sonnet-5-5", efforts=["none"])
    assert claude.control == {"thinking": {"type": "between_tools"}}
    assert claude.pricing and arm("groq", "openai/gpt-oss-120b").pricing
    sent = json.loads(arm("vertex", "claude-sonnet-5").outgoing(Prompt(MESSAGES)))
    assert "anthropic_version" in sent and "model" not in sent


def test_each_kind_of_preset_can_be_rehearsed_live_or_by_batch(tmp_path):
    nowhere = {"base_url": "http://127.0.0.1:9/v1", "price": {"input": 1, "output": 1}}
    named = [(name, "new") for name in ("bedrock", "vertex", "xai")]
    named += [("vertex", "claude-9"), ("bedrock", "anthropic.9")]
    models = [{"name": f"{name} {id_}", "model": f"{name}/{id_}", **nowhere} for name, id_ in named]
    batched = {"delivery": "batch", "api_key_command": ["no-such-command"], **nowhere}
    models += [{"model": f"{name}/{name}", **batched} for name in ("azure", "groq")]
    store = tmp_path / "cache.duckdb"
    manifest = write_manifest(tmp_path, models, prompts=1, schema=SCHEMA)
    assert Project(manifest, store, rehearse=True).run().counts["valid"] == len(models)
    with connect(rehearsal_store(store)) as con:
        assert con.sql("SELECT count(batch) FROM attempts").fetchall() == [(2,)]


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        ("openai/gpt-5.6-luna", ("gpt-5.6-luna", "openai", "gpt-5.6-luna")),
        ("OpenRouter/google/gemma", ("gemma", "openrouter", "google/gemma")),
        ({"model": "groq/a", "name": "b"}, ("b", "groq", "a")),
        ({"model": "openai/gpt-oss", "provider": "groq"}, ("gpt-oss", "groq", "openai/gpt-oss")),
    ],
)
def test_a_model_can_be_one_string(given, parts):
    read = Model.model_validate(given)
    assert (read.name, read.provider, read.model) == parts


@pytest.mark.parametrize("given", ["gpt-5", "opnai/gpt-5", "openai/", {"model": "Qwen/Qwen3"}])
def test_a_string_without_a_provider_is_told_how_to_name_one(given):
    with pytest.raises(ValidationError, match="names no provider"):
        Model.model_validate(given)


def test_of_all_headers_only_a_beta_feature_is_in_the_key():
    endpoints = [
        arms_of(model("anthropic", headers=headers))[0].endpoint
        for headers in ({}, {"X-Team": "risk"}, {"Anthropic-Beta": "new"})
    ]
    assert endpoints[0] == endpoints[1] != endpoints[2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"headers": {"Authorization": "SECRET"}}, "header_env"),
        ({"headers": {"X-Gateway-Key": "SECRET"}}, "header_env"),
        ({"headers": {"X-Team": "SECRET\r\nHost: other"}}, "line break"),
        ({"headers": {"X: SECRET": "b"}}, "no header can have"),
        ({"headers": {"Content-Length": "1"}}, "sets for itself"),
        ({"header_env": {"X-Key": "sk-SECRET"}}, "not the key itself"),
        ({"api_key_env": "A", "api_key_command": ["b"]}, "keep one"),
    ],
)
def test_headers_that_would_leak_or_break_a_call_are_refused(settings, message):
    with pytest.raises(ValidationError) as caught:
        model("openai", **settings)
    [error] = caught.value.errors()
    assert message in error["msg"] and "SECRET" not in error["msg"]
