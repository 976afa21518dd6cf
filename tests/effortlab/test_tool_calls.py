"""Tool calls as a user meets them: asked, checked, stored, exported and continued."""

import json
import re

import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from pydantic import BaseModel

import effortlab
from effortlab.project import Project
from effortlab.testing import Simulator, ToolUse
from effortlab_harness.errors import InputError
from tests.harness.run_fixture import RunFixture, wait_until
from tests.simulated import BATCH_PROVIDERS, KEY_ENV, MODELS, model, set_key, write_manifest

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"name": "weather", "description": "Today's weather.", "inputSchema": CITY}]
CALLS = [{"name": "weather", "arguments": {"city": city}} for city in ("Paris", "Kraków")]
SECOND_TURN = """
SELECT id || '/' || model || '/' || effort AS id,
       prompts.messages::JSON[] || [turn] || [
           json_object('role', 'tool', 'content', 'Sunny in ' || (call ->> '$.arguments.city'))
           FOR call IN tool_calls::JSON[]
       ] AS messages
FROM results JOIN prompts USING (prompt_hash) WHERE run = 'test' AND tool_calls IS NOT NULL
"""
EFFORTS = {name: ["none", "low"] for name in MODELS} | {"gemini": ["minimal", "low"]}


def two_cities(question, rng):
    if question.offer and question.offer.results:
        return " and ".join(question.offer.results)
    return [ToolUse(call["name"], call["arguments"]) for call in CALLS]


@pytest.fixture
def simulator(monkeypatch):
    set_key(monkeypatch)
    with Simulator(answer=two_cities) as running:
        yield running


def manifest(folder, models, rows=({"prompt": "Weather?"},), tools=TOOLS, **keys):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "tools.json").write_text(json.dumps(tools))
    section = {"file": "rows.jsonl", "tools": "tools.json" if tools else None}
    return write_manifest(folder, models, prompts=section | keys.pop("prompts", {}), **keys)


def run(path, columns="state, tool_calls, text"):
    project = Project(path, path.parent / "cache.duckdb")
    project.run()
    with effortlab.connect(project.store) as con:
        query = f"SELECT {columns} FROM results WHERE run = ? ORDER BY id, model, effort"
        return con.execute(query, [project.name]).fetchall()


def test_each_format_calls_tools_and_each_arm_continues_its_own_turn(simulator, tmp_path):
    ways = [(name, {}) for name in MODELS] + [(name, {"stream": False}) for name in MODELS]
    ways += [(name, {"delivery": "batch"}) for name in BATCH_PROVIDERS]
    models = [
        model(simulator, name, name=f"m{n}", identity=f"m{n}", efforts=EFFORTS[name], **way)
        for n, (name, way) in enumerate(ways)
    ]
    models = [each | {"price": {"input": 1, "output": 1}} for each in models]
    first = manifest(tmp_path, models, budget_usd=5)
    rows = run(first, "state, tool_calls, text, cost_usd > 0")
    assert [(s, json.loads(c), t, p) for s, c, t, p in rows] == [("valid", CALLS, None, True)] * 26
    # The simulator refuses a second turn whose signatures or reasoning are not the model's own.
    second = write_manifest(
        tmp_path, models, name="second", prompts={"sql": SECOND_TURN, "tools": "tools.json"}
    )
    for _ in range(2):
        rows = run(second, "id = concat_ws('/', 1, model, effort), state, tool_calls, text")
        assert rows == [(True, "valid", None, "Sunny in Paris and Sunny in Kraków")] * 26
        assert len(simulator.ledger.charges) == 52
    sent = json.dumps([call.body for call in simulator.ledger.calls])
    for returned in ('"encrypted_content"', '"signature"', '"thoughtSignature"', "Simulated reas"):
        assert returned in sent
    assert "c2tpcF90" not in sent  # Gemini's stand-in for a missing signature
    found = Project(first, tmp_path / "cache.duckdb").verify()
    assert not found.faults and found.checked["verdicts"] == 26


def test_a_bad_call_is_asked_again_with_its_fault_and_a_stored_one_is_judged_for_free(tmp_path):
    def answer(question, rng):
        is_told = '"city" is a required property' in question.user
        return [ToolUse("weather", {"city": "Paris"} if is_told else {})]

    with Simulator(answer=answer) as simulator:
        path = manifest(tmp_path, [model(simulator)], prompts={"feedback": True})
        assert run(path) == [("valid", '[{"name":"weather","arguments":{"city":"Paris"}}]', None)]
        (tmp_path / "check.py").write_text("def no(calls): return calls[0]['arguments']['city']")
        keys = {"feedback": True, "check": "check.py:no"}
        path = manifest(tmp_path, [model(simulator)], name="other", prompts=keys)
        assert run(path, "state, tool_calls, turn, reason") == [("invalid", None, None, "Paris")]
    assert len(simulator.ledger.charges) == 2


def test_a_rows_own_tools_are_sent_and_keyed_and_its_other_settings_are_named(
    simulator, tmp_path, caplog
):
    chat = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    rows = [
        {"prompt": "Weather?", "tools": chat, "temperature": 0},
        {"prompt": "Weather?", "tools": json.dumps(TOOLS), "tool_choice": "weather"},
        {"prompt": "Weather?", "tools": TOOLS, "parallel_tool_calls": False},
    ]
    found = run(manifest(tmp_path, [model(simulator)], rows, tools=None), "state, reason")
    assert [state for state, _ in found] == ["valid", "valid", "invalid"]
    assert "one call is allowed" in found[2][1]
    assert len({json.dumps(call.body) for call in simulator.ledger.calls}) == 3
    assert caplog.text.count('"temperature" is not sent') >= 1


def test_a_run_that_left_out_its_rows_tools_is_not_bought_again_unasked(simulator, tmp_path):
    run(manifest(tmp_path, [model(simulator)], tools=None, reasks=0))
    rows = [{"prompt": "Weather?", "tools": TOOLS}]
    with pytest.raises(InputError, match="tools_from_row"):
        run(manifest(tmp_path, [model(simulator)], rows, tools=None, reasks=0))
    assert len(simulator.ledger.charges) == 1


def test_function_tools_in_a_models_fields_are_priced_checked_and_bought_once(simulator, tmp_path):
    tools = [{"type": "function", "name": "weather", "parameters": CITY}]
    path = manifest(tmp_path, [model(simulator, "openai", fields={"tools": tools})], tools=None)
    assert run(path, "state, cost_usd > 0") == [("valid", True)]
    assert len(simulator.ledger.charges) == 1


def test_python_takes_a_pydantic_model_as_a_tool(simulator, tmp_path):
    class weather(BaseModel):
        city: str

    table = effortlab.run_prompts(
        ["Weather?"],
        model(simulator),
        tmp_path / "c.duckdb",
        tools=[weather],
        tool_choice="required",
    )
    assert json.loads(table["tool_calls"][0]) == CALLS


def test_exports_hold_the_calls_and_openais_sdk_reads_the_batch_lines(simulator, tmp_path, cli):
    asked = [{"role": "user", "content": "Weather?"}]
    chat = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    rows = [
        {"custom_id": "a", "body": {"messages": asked, "tools": chat}},
        {"custom_id": "b", "body": {"input": "Rain?", "tools": [chat[0]["function"]]}},
        {"custom_id": "c", "body": {"messages": asked, "tools": chat, "tool_choice": "none"}},
    ]
    path = manifest(tmp_path, [model(simulator, "anthropic")], rows, tools=None)
    run(path)
    a, b, c = map(json.loads, cli("export", path, "--format", "openai-batch").stdout.splitlines())
    assert [line["custom_id"] for line in (a, b, c)] == ["a", "b", "c"]
    [choice] = (reply := ChatCompletion.model_validate(a["response"]["body"])).choices
    by_chat = [call.function for call in choice.message.tool_calls]
    for calls in by_chat, Response.model_validate(b["response"]["body"]).output:
        assert [{"name": c.name, "arguments": json.loads(c.arguments)} for c in calls] == CALLS
    assert reply.usage.completion_tokens == simulator.ledger.charges[0].output_tokens
    assert (c["response"], c["error"]["code"]) == (None, "invalid")
    with Project(path, tmp_path / "cache.duckdb").answer_table(wide=True) as table:
        [part] = table.typed_parts()
    cells = part["anthropic/default:tool_calls"].to_pylist()
    assert [cell and json.loads(cell) for cell in cells] == [CALLS, CALLS, None]


@pytest.mark.slow
def test_the_docs_eval_survives_a_kill_in_each_turn_and_is_scored(tmp_path, cli, pytestconfig):
    page = (pytestconfig.rootpath / "docs/tools.md").read_text(encoding="utf-8")
    manifests = dict(re.findall(r"cat > (\S+) <<'END'\n(.*?)END", page, re.S))
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    rows = ({"id": n, "prompt": f"Trip {n}?", "truth": CALLS[::-1]} for n in range(40))
    (tmp_path / "trips.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    manifests["ask.toml"] += '[compare]\ntruth = "truth"\nscorer = "tool_call"\n'
    with RunFixture(tmp_path) as runs:
        runs.answer = lambda question, rng: two_cities(question, rng)[
            : 1 if question.effort == "none" and not question.offer.results else None
        ]
        runs.simulator.set_faults(latency_seconds=0.1)
        url = runs.simulator.base_url("openai")
        where = f'base_url = "{url}", api_key_env = "SIMULATOR_API_KEY", concurrency = 4, efforts'
        for name, text in manifests.items():
            (tmp_path / name).write_text(text.replace("efforts", where))
            before, process = runs.bought(), runs.spawn("run", name)
            wait_until(lambda: runs.bought() > before + 20)  # noqa: B023
            process.kill()
            process.wait()
            cli("run", name, env=KEY_ENV)
            assert 80 <= runs.bought() - before <= 80 + 4
        texts = runs.rows(
            "SELECT effort, text, count(*) FROM results WHERE run = 'next' GROUP BY ALL"
        )
    both = "Dry in Paris and Dry in Kraków"
    assert sorted(texts) == [("low", both, 40), ("none", "Dry in Paris", 40)]
    scores = effortlab.analyze(tmp_path / "ask.toml", runs.store).tables["arm_scores"]
    assert sorted(scores["score"]) == [0, 1]
    for command in ("export", "verify"):
        cli(command, "next.toml")
    assert "same rows" in cli("analyze", "next.toml", code=2).stderr
