import pytest

from effortlab_harness.errors import InputError
from tests.prompts import asked, jsonl

SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "A colour?"}
TURNS = [("system", "Be brief."), ("human", "A colour?"), ("gpt", "Red")]
STARS = {"type": "object", "properties": {"stars": {"maximum": 5}}, "required": ["stars"]}


def parts(text):
    return {"parts": [{"text": text}]}


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [{"from": who, "value": text} for who, text in TURNS]},
        {"prompt": [SYSTEM, USER]},
        {"system_prompt": "Be brief.", "prompt": "A colour?"},
        {"system": "Be brief.", "instruction": "A colour?", "input": "", "output": "Red"},
        {"custom_id": "1", "params": {"model": "m", "system": "Be brief.", "messages": [USER]}},
        {
            "key": "1",
            "request": {"systemInstruction": parts("Be brief."), "contents": [parts("A colour?")]},
        },
    ],
)
def test_each_common_layout_gives_the_same_messages(job, row):
    [task] = job(jsonl(row)).tasks()
    assert (task.id, task.prompt.messages, task.prompt.fields) == ("1", [SYSTEM, USER], None)


def test_alpacas_input_is_sent_and_its_output_is_not(job):
    row = {"instruction": "Translate.", "input": "rouge", "output": "red"}
    assert asked(job(jsonl(row))) == [("1", "Translate.\n\nrouge")]


def test_the_settings_of_anthropics_and_geminis_batch_lines_are_kept(job):
    params = {"max_tokens": 9, "top_p": 0.5, "stop_sequences": ["."], "messages": [USER]}
    params["output_config"] = {"format": {"type": "json_schema", "schema": STARS}}
    config = {
        "maxOutputTokens": 9,
        "topP": 0.5,
        "stopSequences": ["."],
        "responseJsonSchema": STARS,
    }
    request = {"contents": [parts("A colour?")], "generationConfig": config}
    for row in {"custom_id": "a", "params": params}, {"key": "a", "request": request}:
        [task] = job(jsonl(row)).tasks()
        assert task.prompt[:3] == ([USER], STARS, {"max_tokens": 9, "top_p": 0.5, "stop": ["."]})


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"system": "Reply in {{ language }}."}, "Reply in Welsh."),
        ({"system": 'Reply {{"a": 1}} or {# no #}\n'}, 'Reply {{"a": 1}} or {# no #}\n'),
        ({"system": "{{ language }}", "system_from_row": False}, "{{ language }}"),
    ],
)
def test_a_system_message_is_filled_from_the_row(job, settings, sent):
    [task] = job("prompt,Language\nHi,Welsh\n", "t.csv", **settings).tasks()
    assert task.prompt.messages[0] == {"role": "system", "content": sent}


def test_a_run_that_was_asked_without_the_rows_system_message_is_not_just_bought_again(job):
    row = jsonl({"system_prompt": "Be brief.", "prompt": "A colour?"})
    assert "system_from_row = false" in job(row).refusal("old", {})
    assert job(row).refusal("new", job(row).facts()) is None
    kept = job(row, system_from_row=False)
    assert (kept.refusal("old", {}), next(kept.tasks()).prompt.messages) == (None, [USER])


def test_examples_are_worded_as_rows_are_and_follow_the_system_message(job, tmp_path):
    (tmp_path / "e.jsonl").write_text(jsonl({"text": "good", "answer": {"stars": 5}}))
    settings = {"template": "Rate {{ text }}", "examples": "e.jsonl", "schema": STARS}
    [task] = job("text\nbad\n", "t.csv", system="Be brief.", **settings).tasks()
    assert [tuple(message.values()) for message in task.prompt.messages] == [
        ("system", "Be brief."),
        ("user", "Rate good"),
        ("assistant", '{"stars":5}'),
        ("user", "Rate bad"),
    ]
    (tmp_path / "e.jsonl").write_text(jsonl({"text": "good", "answer": {"stars": 6}}))
    with pytest.raises(InputError, match=r"e\.jsonl, line 1: its answer would be refused"):
        job(None, "t.csv", **settings)


def test_a_users_cache_markers_are_kept_beside_the_messages(job):
    hourly = {"type": "ephemeral", "ttl": "1h"}
    content = [{"text": "ab"}, {"text": "cd", "cache_control": hourly}, {"text": "ef"}]
    [task] = job(jsonl({"messages": [{"role": "user", "content": content}]}), system="S").tasks()
    assert task.prompt.messages[1] == {"role": "user", "content": "ab\ncd\nef"}
    assert task.prompt.cache_marks == ((1, 5, hourly),)


def test_each_template_is_a_variant_of_every_row(job, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name + "{{ text }}")
    built = job("text\n1\n2\n", "t.csv", templates={"x": "a", "y": "b"}, generations=2)
    assert [
        (t.id, t.variant, t.generation, t.prompt.messages[0]["content"])
        for t in built.tasks_at([0, 3, 6])
    ] == [
        ("1", "x", 1, "a1"),
        ("1", "y", 2, "b1"),
        ("2", "y", 1, "b2"),
    ]


def test_a_withheld_column_is_recorded_but_reaches_no_template(job):
    table = "text,Label\nHi,yes\n"
    [task] = job(table, "t.csv", withheld=["label"], template="{{ row | tojson }}").tasks()
    assert task.prompt.messages[0]["content"] == '{"text": "Hi"}'
    assert task.input == {"text": "Hi", "Label": "yes"}
    with pytest.raises(InputError, match="'label' is undefined"):
        asked(job(table, "t.csv", withheld=["label"], template="{{ label }}"))
