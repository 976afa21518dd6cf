import pytest
from pydantic import ValidationError

from effortlab_harness.dispatch.key import request_key
from effortlab_harness.errors import InputError
from effortlab_harness.job import Prompt
from effortlab_harness.manifest.model import TRANSPORT_KEYS, Model, Price
from effortlab_harness.providers.arm import arms_of
from effortlab_harness.providers.documents import merged
from tests.harness.providers.arms import MESSAGES, PROVIDERS, SCHEMA, arm, body, model

PINNED = {
    ("openai", "gpt-5.6-luna"): "2eacdf98affa9a361731a86af2bd8deb4fe270392e90a100f3a6441434a158b9",
    (
        "gemini",
        "gemini-3.1-flash-lite",
    ): "3a42e9f7b56526b219da7d4c3dd35d8fb2616fa1eb66ad07fcaead2bed63711d",
    (
        "anthropic",
        "claude-sonnet-5",
    ): "79166a87c9f91f1b48a60a04a3046cb5ad8b73c91e4e7d334006f993ffcc8911",
    (
        "deepseek",
        "deepseek-flash",
    ): "28705c81355148f09a8fe6572d97e417bbf9904861037651190f51859dd764bd",
    ("compatible", "qwen3"): "56fce98edde48b9e02c58ee54cc72f783819585b481e101020eee3d50f9be16b",
}


@pytest.mark.parametrize(("provider", "model_id"), PINNED)
def test_request_keys_never_drift(provider, model_id):
    """If this fails, every user would buy their answers again."""
    address = "http://127.0.0.1:8000/v1" if provider == "compatible" else None
    low = arm(provider, model_id, efforts=["low"], base_url=address)
    key = request_key(low.endpoint, model_id, low.encode(Prompt(MESSAGES, SCHEMA)), "1")
    assert key == PINNED[provider, model_id]


def thinking_config(**config):
    return {"generationConfig": {"thinkingConfig": config}}


@pytest.mark.parametrize(
    ("provider", "model_id", "settings", "control"),
    [
        ("openai", "gpt-5.6-luna", "none", {"reasoning": {"effort": "none"}}),
        ("openai", "gpt-9", "minimal", {"reasoning": {"effort": "minimal"}}),
        ("gemini", "gemini-3.1-flash-lite", "high", thinking_config(thinkingLevel="HIGH")),
        ("gemini", "gemini-2.5-flash", "none", thinking_config(thinkingBudget=0)),
        ("gemini", "gemini-2.5-flash", 512, thinking_config(thinkingBudget=512)),
        ("anthropic", "claude-sonnet-5", "none", {"thinking": {"type": "disabled"}}),
        ("anthropic", "claude-sonnet-5-5", "none", {"thinking": {"type": "between_tools"}}),
        (
            "anthropic",
            "claude-opus-5-5",
            "max",
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}},
        ),
        (
            "anthropic",
            "claude-haiku-4-5-20251001",
            1024,
            {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        ),
        ("anthropic", "claude-haiku-4-5", 0, {"thinking": {"type": "disabled"}}),
        ("deepseek", "deepseek-flash", "none", {"thinking": {"type": "disabled"}}),
        (
            "deepseek",
            "deepseek-flash",
            "max",
            {"thinking": {"type": "enabled"}, "reasoning_effort": "max"},
        ),
        ("compatible", "m", "medium", {"reasoning_effort": "medium"}),
        (
            "vllm",
            "m",
            64,
            {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": 64},
        ),
        (
            "llama.cpp",
            "m",
            64,
            {"chat_template_kwargs": {"enable_thinking": True}, "thinking_budget_tokens": 64},
        ),
        ("llama.cpp", "m", "none", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("openrouter", "v/m", "low", {"reasoning": {"effort": "low"}}),
        ("openrouter", "v/m", 2000, {"reasoning": {"max_tokens": 2000}}),
    ],
)
def test_an_arm_adds_its_reasoning_control_and_nothing_else(provider, model_id, settings, control):
    where = {} if provider in PROVIDERS else {"server": provider}
    provider = "compatible" if where else provider
    if isinstance(settings, int):
        effort = {"efforts": ["some"], "thinking_budgets": {"some": settings}}
    else:
        effort = {"efforts": [settings]}
    plain = body(arm(provider, model_id, **where), schema=SCHEMA)
    treated = arm(provider, model_id, **where, **effort)
    assert treated.control == control
    assert body(treated, schema=SCHEMA) == merged(plain, control)


def test_spelled_out_fields_replace_the_built_in_control():
    off = {"chat_template_kwargs": {"enable_thinking": False}}
    spelled = arm("compatible", efforts=["quiet"], effort_fields={"quiet": off})
    assert body(spelled) == body(arm("compatible")) | off


SPOILERS = {
    "level that the model lacks": (
        "openai",
        "gpt-5.6-luna",
        {"efforts": ["minimal"]},
        'efforts has "minimal".*"none", "low"',
    ),
    "none on a dated model without it": (
        "openai",
        "gpt-5-2025-08-07",
        {"efforts": ["none"]},
        "efforts .* lacks",
    ),
    "level on a model that does not reason": (
        "openai",
        "gpt-4o-mini",
        {"efforts": ["low"]},
        "efforts .* leave efforts out",
    ),
    "misspelt level": ("openai", "gpt-9", {"efforts": ["hihg"]}, "efforts .* effort_fields"),
    "default beside the default level": (
        "openai",
        "gpt-5.6-luna",
        {"efforts": ["default", "medium"]},
        "efforts .* the same",
    ),
    "none that gemini cannot guarantee": (
        "gemini",
        "gemini-9",
        {"efforts": ["none"]},
        "efforts .* cannot guarantee",
    ),
    "level where only budgets work": (
        "gemini",
        "gemini-2.5-flash",
        {"efforts": ["low"]},
        "efforts .* thinking_budgets",
    ),
    "none on a claude that always thinks": (
        "anthropic",
        "claude-opus-5-5",
        {"efforts": ["none"]},
        "efforts .* lacks",
    ),
    "xhigh on an older claude": (
        "anthropic",
        "claude-opus-4-6",
        {"efforts": ["xhigh"]},
        "efforts .* lacks",
    ),
    "level that deepseek maps": (
        "deepseek",
        "deepseek-next",
        {"efforts": ["medium"]},
        'efforts .* treats as "high"',
    ),
    "level that ollama maps": (
        "compatible",
        "m",
        {"efforts": ["minimal"], "base_url": "http://127.0.0.1:11434/v1"},
        'efforts .* treats as "low"',
    ),
    "none on gpt-oss": (
        "compatible",
        "gpt-oss:20b",
        {"efforts": ["none"], "server": "ollama"},
        "efforts .* lacks",
    ),
    "level that llama.cpp ignores": (
        "compatible",
        "m",
        {"efforts": ["low"], "server": "llama.cpp"},
        "efforts .* ignore",
    ),
    "level that a router's model lacks": (
        "compatible",
        "openai/gpt-5",
        {"efforts": ["none"], "server": "openrouter"},
        "efforts .* lacks",
    ),
    "two efforts with the same fields": (
        "compatible",
        "m",
        {"efforts": ["a", "b"], "effort_fields": {"a": {"x": 1}, "b": {"x": 1}}},
        "efforts .* same request",
    ),
    "budget on an unnamed server": (
        "compatible",
        "m",
        {"efforts": ["a"], "thinking_budgets": {"a": 9}},
        "thinking_budgets.a: .* server",
    ),
    "budget at openai": (
        "openai",
        "gpt-9",
        {"efforts": ["a"], "thinking_budgets": {"a": 9}},
        "thinking_budgets.a: .* levels",
    ),
    "budget on a claude with levels": (
        "anthropic",
        "claude-opus-5",
        {"efforts": ["a"], "thinking_budgets": {"a": 2000}},
        "thinking_budgets.a: .* levels",
    ),
    "budget too small": (
        "anthropic",
        "claude-9",
        {"efforts": ["a"], "thinking_budgets": {"a": 500}},
        "thinking_budgets.a .* 1,024",
    ),
    "budget that fills the output limit": (
        "anthropic",
        "claude-9",
        {"efforts": ["a"], "thinking_budgets": {"a": 8000}},
        "thinking_budgets.a .* no room",
    ),
    "zero budget on a model that must think": (
        "gemini",
        "gemini-2.5-pro",
        {"efforts": ["a"], "thinking_budgets": {"a": 0}},
        "thinking_budgets.a .* cannot stop",
    ),
    "temperature on one arm only": (
        "deepseek",
        "deepseek-flash",
        {"efforts": ["none", "high"], "fields": {"temperature": 0}},
        "fields .* differ twice",
    ),
    "temperature while reasoning": (
        "openai",
        "gpt-5.6-luna",
        {"efforts": ["none", "low"], "fields": {"temperature": 0}},
        "fields .* refuses",
    ),
    "reasoning control in fields": (
        "deepseek",
        "m",
        {"efforts": ["low"], "fields": {"thinking": {"type": "disabled"}}},
        "fields .* reasoning control",
    ),
    "temperature on claude": (
        "anthropic",
        "claude-9",
        {"fields": {"temperature": 0}},
        "fields .* refuses",
    ),
    "top_k on claude": (
        "anthropic",
        "claude-sonnet-5",
        {"fields": {"top_k": 1}},
        "fields .* refuses",
    ),
    "several choices": ("compatible", "m", {"fields": {"n": 4}}, "fields .* generations"),
    "stream in fields": ("compatible", "m", {"fields": {"stream": True}}, "fields .* whole"),
    "output limit in fields": (
        "gemini",
        "m",
        {"fields": {"generationConfig": {"maxOutputTokens": 9}}},
        "fields .* max_output_tokens",
    ),
    "output limit in effort_fields": (
        "compatible",
        "m",
        {"efforts": ["a"], "effort_fields": {"a": {"max_tokens": 9}}},
        "effort_fields.a .* max_output_tokens",
    ),
    "output limit above the model's": (
        "openai",
        "gpt-4o-mini",
        {"max_output_tokens": 20000},
        "max_output_tokens .* 16,384",
    ),
    "off-peak with no price": ("deepseek", "m", {"off_peak_only": True}, "off_peak_only .* price"),
}


@pytest.mark.parametrize(
    ("provider", "model_id", "settings", "message"), SPOILERS.values(), ids=SPOILERS
)
def test_what_would_spoil_the_treatment_is_refused_by_key(provider, model_id, settings, message):
    with pytest.raises(InputError, match=f"^{message}"):
        arms_of(model(provider, model_id, **settings))


def test_a_summary_may_be_asked_for_beside_the_effort():
    low = arm("openai", efforts=["low"], fields={"reasoning": {"summary": "auto"}})
    assert body(low)["reasoning"] == {"summary": "auto", "effort": "low"}


def test_claude_is_not_sent_a_default_that_it_would_refuse():
    claude = arm("anthropic", "claude-9", fields={"temperature": 1})
    assert b"temperature" not in claude.outgoing(Prompt(MESSAGES, fields={"top_p": 1.0}))


def test_log_probabilities_are_asked_for_in_each_providers_words():
    fields = {"logprobs": True, "top_logprobs": 3}
    assert body(arm("compatible"), fields=fields).items() >= fields.items()
    sent = body(arm("openai"), fields=fields)
    assert (sent["include"], sent["top_logprobs"]) == (["message.output_text.logprobs"], 3)
    config = body(arm("gemini"), fields=fields)["generationConfig"]
    assert (config["responseLogprobs"], config["logprobs"]) == (True, 3)


def test_providers_are_asked_not_to_retain_requests():
    assert body(arm("openai"))["store"] is False
    assert body(arm("gemini"))["store"] is False
    assert body(arm("compatible", server="azure"))["store"] is False
    assert body(arm("compatible", server="openrouter"))["provider"]["data_collection"] == "deny"


def test_a_prompts_fields_are_respelled_and_cannot_raise_the_limit():
    fields = {"temperature": 0.5, "stop": "END", "max_tokens": 99_999, "presence_penalty": 0}
    assert body(arm("gemini"), fields=fields)["generationConfig"] == {
        "maxOutputTokens": 8000,
        "temperature": 0.5,
        "presencePenalty": 0,
        "stopSequences": ["END"],
    }
    assert body(arm("anthropic"), fields=fields)["stop_sequences"] == ["END"]
    sent = body(
        arm("openai"), fields={"max_tokens": 50, "response_format": {"type": "json_object"}}
    )
    assert (sent["max_output_tokens"], sent["text"]) == (50, {"format": {"type": "json_object"}})


@pytest.mark.parametrize(
    ("provider", "prompt", "message"),
    [
        ("openai", Prompt(MESSAGES, fields={"seed": 0}), "no place"),
        ("openai", Prompt(MESSAGES, fields={"model": "other"}), "cannot be sent"),
        ("compatible", Prompt(MESSAGES, fields={"reasoning_effort": "max"}), "reasoning control"),
        ("compatible", Prompt(MESSAGES[:1]), "no user message"),
        ("compatible", Prompt([{"role": "tool", "content": "x"}]), "role"),
        ("compatible", Prompt([{"role": "user", "content": [{"type": "image_url"}]}]), "not text"),
        ("compatible", Prompt([{"role": "user", "content": "\ud83d"}]), "as JSON"),
        ("anthropic", Prompt(MESSAGES[::-1]), "only at the start"),
    ],
)
def test_a_prompt_that_the_provider_cannot_take_is_bad_input(provider, prompt, message):
    with pytest.raises(InputError, match=message):
        arm(provider, efforts=["low"]).encode(prompt)


def test_short_lived_schemas_are_never_mistaken_for_one_another():
    local = arm("compatible")
    for number in range(600):
        sent = body(local, schema={"const": number})
        assert sent["response_format"]["json_schema"]["schema"] == {"const": number}


def test_the_identity_ignores_spelling_and_further_replicas():
    spellings = [
        "http://localhost/v1",
        "http://LOCALHOST:80/v1/",
        "http://localhost/v1/chat/completions",
        ["http://localhost/v1", "http://localhost:2/v1"],
    ]
    arms = [arm("compatible", base_url=spelling) for spelling in spellings]
    assert {each.endpoint for each in arms} == {"compatible http://localhost/v1"}
    assert arms[-1].urls[1] == "http://localhost:2/v1/chat/completions"
    assert arm("compatible", identity="lab").endpoint == "lab"


def test_each_key_goes_only_where_it_belongs():
    assert arm("compatible").key_variables == ()
    assert arm("compatible", api_key_env="MY_KEY").key_variables == ("MY_KEY",)
    azure = arm("openai", base_url="https://r.openai.azure.com/openai/v1?api-version=preview")
    assert azure.key_variables == ("AZURE_OPENAI_API_KEY",)
    assert azure.urls == ("https://r.openai.azure.com/openai/v1/responses?api-version=preview",)
    assert azure.headers("k") == {"Content-Type": "application/json", "api-key": "k"}


@pytest.mark.parametrize(
    ("provider", "settings", "message"),
    [
        ("openai", {"base_url": "https://user:SECRET@localhost/v1"}, "password"),
        (
            "gemini",
            {"base_url": ["http://localhost/v1", "http://localhost/v1?key=SECRET"]},
            "query",
        ),
        ("openai", {"api_key_env": "sk-SECRET"}, "not the key itself"),
        ("openai", {"base_url": "localhost:8000/v1"}, "such as"),
        ("openai", {"base_url": "http://localhost:port/v1"}, "such as"),
        ("compatible", {"base_url": None}, "base_url is missing"),
        ("deepseek", {"delivery": "batch"}, "no Batch API"),
        ("openai", {"off_peak_only": True}, "for deepseek"),
        ("openai", {"server": "vllm"}, "compatible"),
        ("openai", {"efforts": ["low", "low"]}, "twice"),
        ("openai", {"efforts": ["low"], "effort_fields": {"lo": {}}}, "efforts lacks"),
    ],
)
def test_an_incoherent_model_is_refused_without_repeating_a_secret(provider, settings, message):
    with pytest.raises(ValidationError) as caught:
        model(provider, **settings)
    [error] = caught.value.errors()
    assert message in error["msg"]
    assert "SECRET" not in error["msg"]


def test_every_key_is_described():
    assert all(key.description for key in (Model.model_fields | Price.model_fields).values())
    assert set(Model.model_fields) >= TRANSPORT_KEYS
