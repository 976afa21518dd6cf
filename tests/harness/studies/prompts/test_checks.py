import pytest

from effortlab_harness.errors import InputError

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
