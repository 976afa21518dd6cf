from datetime import datetime, time, timedelta
from typing import Annotated, Literal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BeforeValidator, NaiveDatetime, ValidationError, create_model

from effortlab.api.frames import as_check, as_inputs
from effortlab_harness.errors import InputError
from effortlab_harness.studies.prompts.job import PromptsJob
from effortlab_harness.studies.prompts.settings import Prompts

MODEL = """from __future__ import annotations
from pydantic import BaseModel, field_validator

class Part(BaseModel):
    name: str

class Review(BaseModel):
    stars: int
    parts: list[Part] = []

    @field_validator("stars")
    @classmethod
    def odd(cls, stars):
        if stars % 2 == 0:
            raise ValueError("must be odd")
        return stars
"""


def test_a_pydantic_model_is_the_schema_and_its_validators_are_checks(job, tmp_path):
    (tmp_path / "models.py").write_text(MODEL)
    built = job("prompt\nHi\n", "t.csv", schema="models.py:Review")
    [task] = built.tasks()
    assert task.prompt.schema["required"] == ["stars"]
    assert task.check('Here: {"stars": 3}').state == "repaired"
    assert task.check('{"stars": 4}').reason == "at stars, must be odd"
    (tmp_path / "models.py").write_text(MODEL.replace("== 0", "== 1"))
    assert job(None, "t.csv", schema="models.py:Review").check_version != built.check_version
    with pytest.raises(InputError, match="not a pydantic model"):
        job(None, "t.csv", schema="models.py:Absent")


@pytest.mark.parametrize(
    "function",
    [
        lambda reply, row: reply == row["city"],
        lambda reply, prompt, row: reply == row["city"] and prompt == "Where?",
        lambda reply, row, text: reply == row["city"] and text == "Where?",
    ],
)
def test_a_check_sees_the_row_and_rows_that_it_tells_apart_share_no_verdict(job, function):
    table = "prompt,city\nWhere?,Oslo\nWhere?,Rome\nWhere?,Oslo\n"
    oslo, rome, again = job(table, "t.csv", function=function).tasks()
    assert [oslo.check("Oslo").state, rome.check("Oslo").state] == ["valid", "invalid"]
    assert oslo.scope == again.scope == "" != rome.scope


FIELDS = {
    datetime: ['"2024-05-06T10:56:41"', '"2024-05-06 10:56"', "1714993001", '"noon"'],
    NaiveDatetime: ['"2024-05-06T10:56:41"', '"2024-05-06T10:56:41Z"'],
    time: ['"10:56"', '"25:00"'],
    timedelta: ['"01:30:00"', "90", '"long"'],
    UUID: ['"12345678123456781234567812345678"', '"1234"'],
    int: ['"5"', "5.0", "5.5"],
    bool: ['"yes"', "1", '"perhaps"'],
    Annotated[Literal["good"], BeforeValidator(str.lower)]: ['"GOOD"', '"bad"'],
}


@given(st.sampled_from([(kind, value) for kind, values in FIELDS.items() for value in values]))
def test_a_reply_is_valid_just_when_the_users_pydantic_model_accepts_it(field):
    model, reply = create_model("Reply", value=field[0]), f'{{"value": {field[1]}}}'
    check, schema = as_check(None, model)
    inputs, _ = as_inputs({"file": ["Hi"], "schema": schema})
    [task] = PromptsJob(Prompts.model_validate(inputs), check=check).tasks()
    try:
        model.model_validate_json(reply)
    except ValidationError:
        assert task.check(reply).state == "invalid"
    else:
        assert task.check(reply).state == "valid"
        assert task.check(f"```json\n{reply}\n```").state == "repaired"
