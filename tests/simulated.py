"""Manifests and prompt files that point at a `Simulator`.

with Simulator(latency_seconds=0.01) as simulator:
    manifest = write_manifest(tmp_path, [model(simulator, "openai")], prompts=20)
    cli("run", manifest, env=KEY_ENV)
"""

import json
from datetime import date
from pathlib import Path

from effortlab_harness.simulator.plain import fingerprint

KEY = "simulated-key-5f2b9c71"
KEY_ENV = {"SIMULATOR_API_KEY": KEY}
"""Pass it to `cli(..., env=KEY_ENV)`, or call `set_key(monkeypatch)` for a run in this process."""

MODELS = {
    "openai": "gpt-5.6-luna",
    "deepseek": "deepseek-flash",
    "gemini": "gemini-3.1-flash-lite",
    "anthropic": "claude-sonnet-4-6",
    "compatible": "simulated-local",
}
BATCH_PROVIDERS = ("openai", "gemini", "anthropic")


def set_key(monkeypatch):
    for name, value in KEY_ENV.items():
        monkeypatch.setenv(name, value)


def model(simulator, provider="compatible", **settings):
    """One [[models]] table, named after its provider. A setting of None is left out."""
    table = {
        "name": provider,
        "provider": provider,
        "model": MODELS[provider],
        "base_url": simulator.base_url(provider),
        "api_key_env": None if provider == "compatible" else "SIMULATOR_API_KEY",
        "poll_seconds": 0.05,
    }
    return {key: value for key, value in (table | settings).items() if value is not None}


def prompt_of(task_id):
    return f"What is the answer to question {task_id}?"


def answers_its_prompt(task_id, text):
    """Whether a plain reply, or one with a free string field, belongs to `prompt_of(task_id)`."""
    return fingerprint(prompt_of(task_id)) in text


def write_prompts(path, count):
    """Prompts with the ids q0, q1 and so on."""
    rows = ({"id": f"q{number}", "prompt": prompt_of(f"q{number}")} for number in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_manifest(folder, models, *, prompts=None, schema=None, name="test", **settings):
    """Write `<name>.toml`. `prompts` is a count or the [prompts] table; `study` is a setting."""
    if isinstance(prompts, int):
        prompts = {"file": write_prompts(folder / f"{name}.jsonl", prompts).name}
    if schema is not None:
        (folder / f"{name}.schema.json").write_text(json.dumps(schema), encoding="utf-8")
        prompts = {**prompts, "schema": f"{name}.schema.json"}
    document = {"name": name, "models": list(models), "prompts": prompts, **settings}
    path = folder / f"{name}.toml"
    path.write_text("\n".join(_pairs(document)) + "\n", encoding="utf-8")
    return path


def _pairs(table):
    return [f"{json.dumps(k)} = {_toml(v)}" for k, v in table.items() if v is not None]


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(_pairs(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, date):
        return value.isoformat()
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)
