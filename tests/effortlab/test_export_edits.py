import json

import pytest

import effortlab
from effortlab_harness.errors import InputError
from effortlab_harness.simulator.server import Simulator
from tests.simulated import model, write_manifest

TOOLS = [{"name": "weather", "parameters": {"type": "object", "properties": {}}}]
ROW = {"id": "a", "prompt": "Rain?", "tools": TOOLS}
BODY = {"messages": [{"role": "user", "content": "Rain?"}], "temperature": 0}


@pytest.mark.parametrize(
    ("row", "edits"),
    [
        (
            ROW,
            [{"tools": [TOOLS[0] | {"name": "time"}]}, {"tools": None}, {"tool_choice": "none"}],
        ),
        ({"custom_id": "a", "body": BODY}, [{"body": BODY | {"temperature": 1}}]),
    ],
)
def test_a_row_whose_settings_were_edited_is_not_put_beside_the_old_answer(
    row, edits, command, tmp_path
):
    (rows := tmp_path / "rows.jsonl").write_text(json.dumps(row))
    with Simulator() as simulator:
        manifest = write_manifest(tmp_path, [model(simulator)], prompts={"file": "rows.jsonl"})
        effortlab.run(manifest, tmp_path / "cache.duckdb")
    export = "export", manifest, "--store", tmp_path / "cache.duckdb"
    for edit in edits:
        rows.write_text(json.dumps(row | edit))
        with pytest.raises(InputError, match="'a' has changed"):
            command(*export)
    rows.write_text(json.dumps(row | {"note": "never sent"}))
    assert "never sent" in command(*export)
