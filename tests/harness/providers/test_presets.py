"""Where each host departs from its wire format, by the vendors' SDKs and by litellm."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, File, Prompt
from effortlab_harness.manifest.hosts import HOSTS
from effortlab_harness.providers.reply import Usage
from tests.harness.providers.arms import MESSAGES, SCHEMA, arm, body, read
from tests.harness.providers.replies import ANSWERS

CHAT = ANSWERS["deepseek"]
LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "on")
OFF = {"thinking": {"type": "disabled"}}
# What each takes, and the fields of "none" where they are not `reasoning_effort`.
EFFORTS = {
    ("mistral", "mistral-small-2603"): ("none high", None),
    ("mistral", "mistral-large-4"): ("low medium high", None),
    ("groq", "openai/gpt-oss-120b"): ("low medium high", None),
    ("groq", "qwen/qwen3-32b"): ("none", None),
    ("groq", "qwen/qwen3.8-27b"): ("none low medium high", None),
    ("together", "Qwen/Qwen3.5-9B"): ("none on low medium high", {"reasoning": {"enabled": False}}),
    ("together", "openai/gpt-oss-20b"): ("low medium high", None),
    ("zai", "glm-5.1"): ("none on", OFF),
    ("zai", "glm-5.3"): ("low high max", None),
    ("moonshot", "kimi-k2.6"): ("none on", OFF),
    ("moonshot", "kimi-k3"): ("low high max", None),
    ("xai", "grok-4.3"): ("none low medium high", None),
    ("xai", "grok-4.5"): ("low medium high", None),
    ("sambanova", "any"): ("low medium high", None),
    ("bedrock", "openai.gpt-oss-120b"): ("low medium high", None),
}


def sent(asking, prompt=None, **members):
    return json.loads(asking.outgoing(prompt or Prompt(MESSAGES, **members), asking.extras))


@pytest.mark.parametrize(("provider", "model_id"), EFFORTS)
def test_an_effort_is_refused_unless_the_host_has_it(provider, model_id):
    taken, off = EFFORTS[provider, model_id]
    for level in LEVELS:
        if level not in taken.split():
            with pytest.raises(InputError, match=f'efforts has "{level}"'):
                arm(provider, model_id, efforts=[level])
        elif level != "on":
            own = off if level == "none" else None
            control = arm(provider, model_id, efforts=[level]).control
            assert control == (own or {"reasoning_effort": level})


@given(st.sampled_from(["groq", "mistral", "together", "zai", "moonshot", "xai"]), st.data())
def test_a_model_that_no_table_knows_gets_no_effort_that_its_host_lacks(provider, data):
    name = data.draw(st.from_regex(r"new-[a-f]{1,6}", fullmatch=True))
    with pytest.raises(InputError):
        arm(provider, name, efforts=[data.draw(st.sampled_from(["minimal", "xhigh"]))])


@pytest.mark.parametrize(
    ("provider", "model_id", "field"),
    [("bedrock", "anthropic.claude-opus-4-8", "output_config"), ("zai", "glm-5.1", "json_schema")],
)
def test_a_host_without_schemas_is_told_in_words_under_the_same_key(provider, model_id, field):
    asking = arm(provider, model_id)
    out, keyed = json.dumps(sent(asking, schema=SCHEMA)), json.dumps(body(asking, schema=SCHEMA))
    assert field not in out and "valid under this JSON Schema" in out
    assert field in keyed and "valid under" not in keyed


def test_any_model_can_be_given_its_schema_in_the_prompt():
    out = sent(arm("vertex", "claude-sonnet-5", schema_in_prompt=True), schema=SCHEMA)
    assert "output_config" not in out and "JSON Schema" in out["system"]


def test_bedrock_gets_each_models_path_and_version_and_keeps_its_keys():
    mantle = "https://bedrock-mantle.us-east-1.api.aws"
    assert arm("bedrock", "qwen.qwen3", base_url=mantle).endpoint.endswith("aws/openai/v1")
    runtime = arm("bedrock", "qwen.qwen3", base_url="https://bedrock-runtime.r.amazonaws.com")
    assert runtime.urls[0].endswith("/openai/v1/chat/completions")
    names = ("haiku-4-5-20251001-v1:0", "sonnet-4-20250514", "opus-4-6-v1", "opus-4-7", "opus-5")
    arms = [arm("bedrock", f"anthropic.claude-{name}") for name in names]
    years = [each.headers("k")["anthropic-version"][:4] for each in arms]
    assert years == ["2023", "2023", "2023", "2026", "2026"]


def test_claude_is_asked_to_show_its_thinking_only_where_it_thinks():
    fields = {"thinking": {"display": "summarized"}}
    off, low = (arm("anthropic", "claude-9", efforts=[e], fields=fields) for e in ("none", "low"))
    assert sent(off)["thinking"] == {"type": "disabled"}
    assert sent(low)["thinking"] == {"type": "adaptive", "display": "summarized"}


def test_groq_and_mistral_get_their_own_spellings():
    optional = {"type": "object", "properties": {"x": {"type": ["number", "null"]}}}
    qwen = sent(arm("groq", "qwen/qwen3-32b"), schema=optional)
    assert qwen["reasoning_format"] == "parsed" and qwen["response_format"]["json_schema"]["strict"]
    assert "reasoning_format" not in sent(arm("groq", "openai/gpt-oss-20b"))
    assert sent(arm("mistral", fields={"seed": 1}))["random_seed"] == 1
    assert arm("mistral").quota({"x-ratelimit-limit-req-minute": "60"}).requests_per_minute == 60


def with_files(kind, count=1, **facts):
    files = [Attachment(kind, "0" * 64, None, File("scan", b"", 1000, **facts))] * count
    return [{"role": "user", "content": [*files, "What is it?"]}]


@pytest.mark.parametrize(
    ("provider", "model_id", "messages", "why"),
    [
        ("fireworks", "m", with_files("application/pdf", pages=1), "takes PNG"),
        ("ollama", "m", with_files("image/gif"), "takes PNG, JPEG, WEBP\\."),
        ("deepseek", "deepseek-v4-pro", with_files("image/png"), "takes text"),
        ("anthropic", "claude-haiku-4-5", with_files("application/pdf", pages=150), "over the 100"),
        ("anthropic", "claude-9", with_files("image/png", 21, pixels=(2500, 9)), "2,000 pixels"),
        ("openai", "gpt-6-luna", with_files("image/png", pixels=(8000, 6000)), "30 megapixels"),
    ],
)
def test_a_file_that_the_host_would_refuse_never_leaves(provider, model_id, messages, why):
    with pytest.raises(InputError, match=why):
        body(arm(provider, model_id), messages)


def test_files_within_the_limits_go_in_the_hosts_own_shape():
    [turn] = body(arm("mistral"), with_files("application/pdf", pages=1))["messages"]
    assert turn["content"][0]["document_url"].startswith("data:application/pdf")
    assert body(arm("deepseek", "deepseek-flash"), with_files("image/png"))
    assert body(arm("anthropic", "claude-opus-5"), with_files("application/pdf", pages=150))
    assert body(arm("anthropic", "claude-9"), with_files("image/png", 20, pixels=(2500, 9)))


@given(st.sampled_from(["xai", "compatible"]), st.integers(0, 10**12))
def test_a_stated_charge_is_booked_whatever_the_table_says(provider, ticks):
    usage = read(provider, CHAT | {"usage": CHAT["usage"] | {"cost_in_usd_ticks": ticks}}).usage
    asking = arm(provider, "grok-4-1-fast-non-reasoning")
    assert asking.cost_usd(usage, datetime.now(UTC), False) == ticks / 1e10


def test_a_price_follows_the_model_that_answers_and_the_place_where_it_does():
    def usd(provider, model_id, base_url=None):
        asking = arm(provider, model_id, base_url=base_url)
        return asking.cost_usd(Usage(1000, 1000), datetime(2027, 1, 2), False)

    assert usd("xai", "grok-4-1-fast-non-reasoning") == usd("xai", "grok-4.3") == 0.00375
    assert arm("xai", "grok-4-fast-reasoning").rerouted_to == "grok-4.3"
    europe = usd("openai", "gpt-5.6-luna", "https://eu.api.openai.com/v1")
    assert europe == pytest.approx(1.1 * usd("openai", "gpt-5.6-luna"))
    assert usd("mistral", "mistral-medium") is usd("mistral", "mistral-large-latest") is None
    assert usd("mistral", "mistral-medium-2604") == pytest.approx(0.009)


@pytest.mark.parametrize(
    ("provider", "model_id", "marker"),
    [
        ("azure", "gpt-5.6-luna", "prompt_cache_breakpoint"),
        ("azure", "our-deployment", "prompt_cache_breakpoint"),
        ("bedrock", "openai.gpt-6-luna", "prompt_cache_breakpoint"),
        ("openrouter", "openai/gpt-5.6-luna", "prompt_cache_breakpoint"),
        ("openrouter", "anthropic/claude-opus-4.8", "cache_control"),
    ],
)
def test_every_host_that_charges_for_cache_writes_is_told_what_to_write(provider, model_id, marker):
    asking, system = arm(provider, model_id), {"role": "system", "content": "Rules. " * 900}
    first, second = (sent(asking, Prompt([system, {"role": "user", "content": q}])) for q in "ab")
    assert marker not in json.dumps(first) and marker in json.dumps(second)
    assert ("prompt_cache_options" in first) == (marker != "cache_control")


def test_errors_that_hosts_word_in_their_own_way():
    broke = {"error": {"type": "exceeded_current_quota_error", "message": "Suspended."}}
    bad_key = {
        "code": "Client specified an invalid argument",
        "error": "Incorrect API key provided",
    }
    assert read("moonshot", broke, 429).outcome == read("xai", bad_key, 400).outcome == "fatal"
    blank = CHAT | {"choices": [CHAT["choices"][0] | {"finish_reason": ""}]}
    assert read("compatible", blank).outcome == "answered"


def test_the_docs_name_every_preset(pytestconfig):
    page = (pytestconfig.rootpath / "docs/providers.md").read_text(encoding="utf-8")
    assert [name for name in HOSTS if f"`{name}`" not in page] == []
