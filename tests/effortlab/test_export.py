import csv
import io
import json
import shutil
from datetime import date

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import effortlab
from effortlab.output.export.columns import TEXT, schema_fields
from effortlab.output.export.files import write_file
from effortlab.output.export.table import answer_table
from effortlab_harness.errors import InputError
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store import spool
from effortlab_harness.store.journal import Journal
from tests.simulated import model, write_manifest
from tests.stores import write_run

SCHEMA = {
    "type": "object",
    "properties": {
        "stars": {"type": "integer"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "label": {"type": ["string", "null"]},
        "state": {"type": "number"},
    },
}
REPLIES = {
    "first": '{"stars": 4.0, "tags": ["a"], "label": "=SUM(A1)\\u001b[2J", "state": -0.5}',
    "second": '```json\n{"stars": 1e30, "label": null}\n```',
    "third": "No. \x1b]0;title\x07",
}
ROWS = {
    "id": ["010", "9", "x", "y"],
    "text": ["first", "second", "third", "fourth"],
    "label": [1, None, 3, 4],
    "day": [date(2024, 1, 2)] * 4,
}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A run with one answer that is valid, one repaired, one invalid and one pending."""
    folder = tmp_path_factory.mktemp("export")
    pq.write_table(pa.table(ROWS), folder / "rows.parquet")
    (folder / "template.txt").write_text("{{ text }}", encoding="utf-8")
    section = {"file": "rows.parquet", "template": "template.txt"}
    with Simulator(answer=lambda question, _: REPLIES[question.user]) as simulator:
        manifest = write_manifest(folder, [model(simulator)], prompts=section, schema=SCHEMA)
        effortlab.run(manifest, folder / "cache.duckdb", limit=3)
    return manifest, "--store", folder / "cache.duckdb"


def test_parquet_has_the_input_rows_in_order_and_typed_fields(done, command):
    command("export", *done, "--out", "out/answers.parquet")
    table = pq.read_table("out/answers.parquet")
    assert table.drop_columns(["model", "effort", "text", "problem", "key"]).to_pydict() == {
        "id": ROWS["id"],
        "generation": [1] * 4,
        "state": ["valid", "repaired", "invalid", "pending"],
        "input_text": ROWS["text"],
        "input_label": ROWS["label"],
        "day": ROWS["day"],
        "stars": [4, None, None, None],
        "tags": [["a"], None, None, None],
        "label": ["=SUM(A1)\x1b[2J", None, None, None],
        "reply_state": [-0.5, None, None, None],
    }
    assert table.schema.field("stars").type == pa.int64()
    assert "not JSON" in table["problem"][2].as_py()


def test_csv_holds_no_formula_and_json_lines_hold_the_values_as_they_are(done, command):
    first = next(csv.DictReader(io.StringIO(command("export", *done, "--format", "csv"))))
    assert first["label"].startswith("'=SUM")
    assert (first["id"], first["reply_state"], first["tags"]) == ("010", "-0.5", '["a"]')
    first, second, *_ = map(json.loads, command("export", *done).splitlines())
    assert first["label"].startswith("=SUM")
    assert (first["day"], second["stars"]) == ("2024-01-02", 1e30)


def test_an_edited_row_is_never_put_beside_the_old_answer(done, command, tmp_path):
    manifest, *store = done
    for name in "test.toml", "template.txt", "test.schema.json":
        (tmp_path / name).write_bytes(manifest.with_name(name).read_bytes())
    pq.write_table(pa.table(ROWS | {"text": ROWS["text"][::-1]}), "rows.parquet")
    with pytest.raises(InputError, match="'010' has changed"):
        command("export", "test.toml", *store, "--out", "answers.csv")
    assert not list(tmp_path.glob("*answers*"))
    assert len(command("export", "test.toml", *store, "--answers-only").splitlines()) == 4


def test_an_export_never_replaces_its_own_input(done, command):
    with pytest.raises(InputError, match="needs this file"):
        command("export", *done, "--out", done[0].with_name("rows.parquet"))


def test_field_types_are_found_through_references_and_unions():
    schema = {
        "$defs": {"level": {"enum": [1, 2]}, "tree": {"type": "array", "items": {"$ref": "#"}}},
        "properties": {
            "level": {"anyOf": [{"$ref": "#/$defs/level"}, {"type": "null"}]},
            "either": {"type": ["string", "integer"]},
            "children": {"$ref": "#/$defs/tree"},
            "anything": True,
        },
    }
    assert list(schema_fields(schema).values()) == ["BIGINT", TEXT, [TEXT], TEXT]


def test_show_finds_a_request_by_the_start_of_its_key_and_lists_its_repairs(done, command):
    key = json.loads(command("show", "9", "--json", *done[1:]))["key"]
    shown = command("show", key[:10].upper(), *done[1:])
    for expected in key, "| second", "repair fence", "attempt 1: answered, accepted", "| ```json":
        assert expected in shown


def test_show_prints_every_attempt_with_control_characters_spelled_out(done, command):
    shown = command("show", "x", *done[1:])
    assert "attempt 2" in shown
    assert "\x1b" not in shown
    assert "\\x1b]0;title\\x07" in shown
    assert "not been sent" in command("show", "y", *done[1:])
    with pytest.raises(InputError, match="4 requests match"):
        command("show", "", *done[1:])
    with pytest.raises(InputError, match="no request"):
        command("show", "zz", *done[1:])


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    """Two arms and two rows, with objects in the input and in the replies."""
    folder = tmp_path_factory.mktemp("nested")
    item = {"type": "object", "properties": {"name": {"type": "string"}, "usd": {"type": "number"}}}
    schema = {"type": "object", "properties": {"a/b 'c'": {"type": "array", "items": item}}}
    rows = [
        {"id": "b", "prompt": "=1+1", "meta": {"page": 3}, "big": 2**62, "note": "x" * 40_000},
        {"id": "a", "prompt": "\u00a0@two", "meta": None},
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    reply = json.dumps({"a/b 'c'": [{"name": "tea", "usd": 2}]})
    with Simulator(answer=lambda *_: reply) as simulator:
        asked = model(simulator, efforts=["none", "low"], price={"input": 1, "output": 1})
        manifest = write_manifest(folder, [asked], prompts={"file": "rows.jsonl"}, schema=schema)
        effortlab.run(manifest, folder / "cache.duckdb")
    return manifest, "--store", folder / "cache.duckdb"


def test_objects_stay_typed_and_details_add_up_to_the_spend(nested, command):
    command("export", *nested, "--details", "--out", "answers.parquet")
    table = pq.read_table("answers.parquet")
    assert table["a/b 'c'"][0].as_py() == [{"name": "tea", "usd": 2.0}]
    assert table["meta"].to_pylist() == [{"page": 3}] * 2 + [None] * 2
    frame = effortlab.answers(nested[0], nested[2], details=True)
    assert list(frame.columns) == table.column_names
    assert frame["a/b 'c'"][3][0] == {"name": "tea", "usd": 2.0}
    with effortlab.connect(nested[2]) as con:
        [(spent,)] = con.execute("SELECT cost_usd FROM spend").fetchall()
    assert frame["cost_usd"].sum() == pytest.approx(spent) and spent > 0


def test_wide_has_a_row_for_each_input_row_and_columns_for_each_arm(nested, command):
    first, second = csv.DictReader(
        io.StringIO(command("export", *nested, "--wide", "--format=csv"))
    )
    assert (first["id"], first["prompt"], second["prompt"]) == ("b", "'=1+1", "'\u00a0@two")
    for arm in "compatible/none", "compatible/low":
        assert json.loads(first[arm])["a/b 'c'"] == json.loads(first[f"{arm}:a/b 'c'"])
        assert first[f"{arm}:state"] == "valid"


def test_a_workbook_holds_text_as_text_and_marks_what_it_cuts(nested, command):
    command("export", *nested, "--out", "answers.xlsx")
    names, first, *rest = openpyxl.load_workbook("answers.xlsx").active.rows
    cells = {name.value: cell for name, cell in zip(names, first, strict=True)}
    assert (cells["prompt"].value, cells["prompt"].data_type, len(rest)) == ("=1+1", "s", 3)
    assert (cells["big"].value, cells["generation"].value) == (str(2**62), 1)
    assert cells["note"].value.endswith("x [cut]")


def test_a_column_that_was_added_after_the_run_is_exported(done, command, tmp_path):
    manifest, *store = done
    for name in "test.toml", "template.txt", "test.schema.json":
        (tmp_path / name).write_bytes(manifest.with_name(name).read_bytes())
    pq.write_table(pa.table(ROWS | {"late": [1, 2, 3, 4]}), "rows.parquet")
    lines = command("export", "test.toml", *store).splitlines()
    assert [json.loads(line)["late"] for line in lines] == [1, 2, 3, 4]


def test_a_follow_up_of_a_row_doubles_no_answer(done, command, tmp_path):
    store = shutil.copy(done[2], tmp_path / "copy.duckdb")
    with Journal(store) as journal:
        graded = {"run": "test", "id": "9", "model": "judge", "effort": "low", "generation": 1}
        journal.append("wanted", {**graded, "variant": "default", "key": "k"})
    lines = command("export", done[0], "--store", store).splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["010", "9", "9", "x", "y"]


def test_log_probabilities_are_exported_typed(tmp_path):
    store = write_run(tmp_path / "cache.duckdb", "a", "")
    said = [{"token": "Y", "logprob": -0.5, "top_logprobs": [{"token": "N", "logprob": -1.0}]}]
    with Journal(store) as journal:
        bought = {"run": "study", "key": "a", "attempt": "1"}
        journal.append("attempts", {**bought, "text": "Y", "logprobs": json.dumps(said)})
        journal.append("verdicts", {**bought, "state": "valid"})
    with answer_table(store, "study", None, details=True) as table:
        assert next(table.typed_parts())["logprobs"].to_pylist() == [said]


def test_texts_reach_their_own_rows_across_batches_and_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_BATCH_BYTES", 50_000)
    with duckdb.connect() as con:
        asked = spool.Spool(con, "SELECT range::TEXT AS id FROM range(5000)", tmp_path / "asked")
        some = "SELECT range::TEXT AS id, -range AS n FROM range(0, 9000, 2) ORDER BY hash(range)"
        rows = spool.JoinedRows(asked)
        rows.join(spool.Spool(con, some, tmp_path / "texts"), "id", "their_")
    found = [n for part in rows.slices() for n in rows.batch(part)["their_n"].to_pylist()]
    assert found == [None if n % 2 else -n for n in range(5000)]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, InputError)]
)
def test_an_export_that_is_cut_short_says_why_and_leaves_no_file(
    tmp_path, monkeypatch, form, fault, raised
):
    batch = spool.JoinedRows.batch

    def first_only(self, rows):
        if rows.start:
            raise fault
        return batch(self, rows)

    monkeypatch.setattr(spool, "_BATCH_BYTES", 1)
    monkeypatch.setattr(spool.JoinedRows, "batch", first_only)
    store = write_run(tmp_path / "cache.duckdb", "abc", "abc")
    with answer_table(store, "study", None) as table, pytest.raises(raised):
        write_file(table, tmp_path / "out" / "answers", form)
    assert not any((tmp_path / "out").iterdir())
