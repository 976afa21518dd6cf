"""Arms and prompts for the tests of this folder. No address here is ever called."""

import orjson

from effortlab_harness.job import Prompt
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import arms_of

PROVIDERS = ("openai", "gemini", "anthropic", "deepseek", "compatible")
MESSAGES = (
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Score this."},
)
SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "number", "minimum": -1, "maximum": 1}},
    "required": ["score"],
    "additionalProperties": False,
}


def model(provider, model_id="new-model", **settings):
    settings.setdefault("base_url", "http://127.0.0.1:9/v1")
    return Model(name="m", provider=provider, model=model_id, **settings)


def arm(provider, model_id="new-model", **settings):
    return arms_of(model(provider, model_id, **settings))[-1]


def body(of, messages=MESSAGES, schema=None, fields=None):
    return orjson.loads(of.encode(Prompt(messages, schema, fields)))


def read(provider, document, status=200, headers=None, **settings):
    return arm(provider, **settings).decode(status, headers or {}, orjson.dumps(document))
