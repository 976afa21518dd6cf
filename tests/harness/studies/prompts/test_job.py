import gzip
import re
import socket
import subprocess
import sys

import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.schema import ReplySchema
from effortlab_harness.manifest.model import Model
from tests.prompts import asked, jsonl

STARS = {"type": "object", "properties": {"stars": {"maximum": 5}}, "required": ["stars"]}
LINES = '{"id": "007", "prompt": "Café\u2028?"}\n{"id": 2, "prompt": "Two"}\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", LINES.rstrip()),
        ("p.jsonl", ("\n" + LINES + "  \n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("p.jsonl", LINES.replace("\n", "\r\n").encode("utf-16")),
        ("p.jsonl.txt", LINES),
        ("P.JSONL.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("p.json", LINES),
        ("p.json", "[" + LINES.replace("}\n{", "},\n{") + "]"),
        ("p.jsonl", LINES.replace('"id"', '"ID"').replace('"prompt"', '"Prompt"')),
        ("p.csv", "My prompts\r\n\r\nID;Prompt\r\n007;Café\u2028?\r\n2;Two\r\n"),
    ],
)
def test_a_file_gives_the_same_tasks_however_it_was_saved(job, name, content):
    assert asked(job(content, name)) == [("007", "Café\u2028?"), ("2", "Two")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": 2, "prompt": "x"', "not JSON"),
        (b'["x"]', "JSON object"),
        (b'{"id": 2, "prompt": "caf\xe9"}', "UTF-8"),
        (b'{"id": 2, "text": "x"}', "only 'id', 'text'"),
        (b'{"id": 2, "prompt": " "}', "empty"),
        (b'{"id": 2, "prompt": ["x"]}', "not text"),
        (b'{"prompt": "x"}', "no 'id'"),
        (b'{"id": null, "prompt": "x"}', "a name or a number"),
        (b'{"id": 123456789012345678901234567890, "prompt": "x"}', "in quotes"),
        (b'{"id": 2, "messages": [{"role": "robot", "content": "x"}]}', "role 'robot'"),
        (b'{"id": 2, "messages": [{"role": "system", "content": "x"}]}', "from the user"),
        (b'{"id": 2, "messages": [{"role": "user"}]}', "content of message 1"),
        (b'{"id": 2, "prompt": "x", "messages": [1]}', "both"),
        pytest.param(b'{"id": 2, "prompt": "' + b"x" * 16_000_000, "16,000,000", id="long"),
        pytest.param(
            b'{"id": 2, "prompt": ' + b"[" * 5000 + b"]" * 5000 + b"}", "depth", id="deep"
        ),
    ],
)
def test_a_bad_line_is_refused_with_its_file_number_and_cause(job, line, cause):
    with pytest.raises(InputError, match=rf"p\.jsonl, line 3: .*{cause}"):
        asked(job(b'{"id": 1, "prompt": "x"}\n\n' + line))


def test_an_empty_or_missing_file_is_refused(job):
    with pytest.raises(InputError, match="no such file"):
        job(None)
    with pytest.raises(InputError, match="no prompts"):
        job("\n")


def test_generations_are_adjacent_and_skipped_lines_are_not_parsed(job):
    built = job('{"prompt": "a"}\nbroken\n{"prompt": "c"}\n', generations=2)
    tasks = built.tasks_at([0, 1, 5, 6])
    assert [(task.id, task.generation) for task in tasks] == [("1", 1), ("1", 2), ("3", 2)]


def test_a_rows_own_system_message_comes_before_the_manifests(job):
    rows = jsonl(
        {"prompt": "a"},
        {"prompt": "a", "system": "row"},
        {"messages": [{"role": "developer", "content": "own"}, {"role": "user", "content": "a"}]},
    )
    assert [task.prompt.messages for task in job(rows, system="shared").tasks()] == [
        [{"role": "system", "content": system}, {"role": "user", "content": "a"}]
        for system in ("shared", "row", "own")
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_any_table_fills_a_template_and_its_cells_stay_text(job, tmp_path, suffix):
    frame = pd.DataFrame({"SKU": ["007", "NA"], "Review Text": ["{{ 1 + 1 }}\n<b>", None]})
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(
        tmp_path / f"t.{suffix}", index=False
    )
    built = job(None, f"t.{suffix}", id_column="sku", template="{{ row['SKU'] }}:{{ review_text }}")
    assert asked(built) == [("007", "007:{{ 1 + 1 }}\n<b>"), ("NA", "NA:")]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ reveiw }}", "line 2: .*'reveiw' is undefined.* review"),
        ("Rate {review}", "double braces"),
        ("a\n{% if %}", "template, line 2"),
        ("{{ review.__class__.__mro__ }}", "unsafe"),
        ("{{ review + 1 }}", "TypeError"),
        ("{{ [1, 2] | random }}", "random"),
    ],
)
def test_a_faulty_template_is_refused(job, template, cause):
    with pytest.raises(InputError, match=cause):
        asked(job("id,review\n1,x\n", "t.csv", template=template))


def batch_line(url="/v1/chat/completions", custom_id="a", **body):
    return {"custom_id": custom_id, "method": "POST", "url": url, "body": {"model": "m", **body}}


HELLO = [{"role": "user", "content": "Hi"}]


def test_both_kinds_of_batch_line_give_the_same_prompt(job):
    chat = batch_line(
        messages=[{"role": "system", "content": "Be brief"}, *HELLO],
        response_format={"type": "json_schema", "json_schema": {"name": "s", "schema": STARS}},
        max_completion_tokens=50,
        temperature=0,
        store=True,
    )
    responses = batch_line(
        "/v1/responses",
        "b",
        instructions="Be brief",
        input=[{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}],
        text={"format": {"type": "json_schema", "name": "s", "schema": STARS}},
        max_output_tokens=50,
        temperature=0,
    )
    first, second = job(jsonl(chat, responses)).tasks()
    assert (first.id, second.id) == ("a", "b")
    assert first.prompt == second.prompt
    assert first.prompt.schema == STARS
    assert first.prompt.fields == {"temperature": 0, "max_tokens": 50}
    assert second.check('{"stars": 6}').state == "invalid"


def test_a_line_that_asks_for_any_json_object_is_checked_for_one(job):
    [task] = job(jsonl(batch_line(messages=HELLO, response_format={"type": "json_object"}))).tasks()
    assert [task.check(text).state for text in ("{}", "Hello")] == ["valid", "invalid"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (batch_line("/v1/embeddings", input="x"), "embeddings"),
        (batch_line(messages=HELLO, n=2), "generations"),
        (batch_line(messages=HELLO, tools=[{"type": "function"}]), "tool 1 has no name"),
        (batch_line(messages=HELLO, model="other"), "split the file"),
        (batch_line(messages=HELLO, reasoning_effort="high"), "split the file"),
        ({"id": "b", "prompt": "x"}, "custom_id"),
    ],
)
def test_a_batch_line_that_cannot_be_honoured_is_refused(job, line, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        asked(job(jsonl(batch_line(messages=HELLO), line)))


def test_the_manifest_decides_the_effort_but_a_lines_effort_is_never_just_dropped(job, caplog):
    line = jsonl(batch_line(messages=HELLO, reasoning_effort="high"))
    model = {"name": "x", "provider": "openai", "model": "m"}
    with pytest.raises(InputError, match=re.escape('efforts = ["high"]')):
        job(line, models=[Model(**model)])
    [task] = job(line, models=[Model(**model, efforts=("low",))]).tasks()
    assert task.prompt.fields is None
    assert "asked instead" in caplog.text


def test_a_reply_is_judged_against_the_schema(job):
    task = next(job(LINES, schema=STARS, send_schema=False).tasks())
    assert task.prompt.schema is None
    assert task.check('{"stars": 5}').state == "valid"
    repaired = task.check('```json\n{"stars": 5}\n```')
    assert (repaired.state, repaired.text) == ("repaired", '{"stars": 5}')
    assert "at stars, 6 is greater" in task.check('{"stars": 6}').reason


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "strng"}, "at type"),
        ([], "a JSON object"),
        ({"name": "s", "schema": STARS}, "wrapper"),
        (nested(70), "64 levels"),
        ({"description": "x" * 1_000_000}, "1,000,000 bytes"),
        ({"$defs": {**DOUBLING, "d40": {}}, "$ref": "#/$defs/d0"}, "200,000 values"),
    ],
)
def test_an_unusable_schema_is_refused(job, schema, cause):
    with pytest.raises(InputError, match=cause):
        job(LINES, schema=schema)


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "other.json").write_text("{}", encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/s.json"
        for target in url, (tmp_path / "other.json").as_uri():
            with pytest.raises(InputError, match="never fetched"):
                ReplySchema({"$ref": target}, "schema")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_users_check_sees_the_parsed_reply_and_the_prompt(job, tmp_path):
    source = 'def fair(reply, prompt):\n    return reply["stars"] == len(prompt) or "too many"\n'
    (tmp_path / "checks.py").write_text(source, encoding="utf-8")
    built = job(LINES, schema=STARS, check="checks.py:fair")
    _, task = built.tasks()
    assert task.check('Here: {"stars": 3}').state == "repaired"
    assert task.check('{"stars": 4}').reason == "too many"
    (tmp_path / "checks.py").write_text(source.replace("==", "<"), encoding="utf-8")
    edited = job(LINES, schema=STARS, check="checks.py:fair")
    assert edited.check_version != built.check_version
    assert edited.hashes()["check"] != built.hashes()["check"]
    with pytest.raises(InputError, match="no function 'absent'"):
        job(LINES, check="checks.py:absent")


@pytest.mark.parametrize(
    "function", [lambda reply: re.match("yes", reply), lambda reply: int(reply), lambda reply: ""]
)
def test_only_a_true_result_of_a_check_accepts(job, function):
    assert next(job(LINES, function=function).tasks()).check("no").state == "invalid"


def test_a_file_of_prompts_needs_no_pandas(tmp_path):
    (tmp_path / "p.csv").write_text("prompt\nHi\n", encoding="utf-8")
    script = (
        "import sys; from effortlab_harness.studies.prompts.job import *\n"
        "print(len(list(PromptsJob(Prompts(file='p.csv')).tasks())), 'pandas' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"1", b"False"]
