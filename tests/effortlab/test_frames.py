import json
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import BaseModel, field_validator

import effortlab
from effortlab.api.frames import as_inputs
from effortlab_harness.inputs.tables import iter_rows
from effortlab_harness.simulator.server import Simulator
from tests.simulated import model

ROWS = [{"word": "b", "n": 1}, {"word": "bad", "n": None}]


class Said(BaseModel):
    said: str

    @field_validator("said")
    @classmethod
    def polite(cls, said):
        if said == "bad":
            raise ValueError("a bad word")
        return said


@pytest.fixture
def ask(tmp_path):
    with Simulator(answer=lambda question, _: json.dumps({"said": question.user})) as echo:
        priced = model(echo, price={"input": 1, "output": 1})
        yield lambda rows, **settings: effortlab.run_prompts(
            rows, priced, tmp_path / "cache.duckdb", template="{{ word }}", reasks=0, **settings
        )


def dataset():
    datasets = pytest.importorskip("datasets")
    return datasets.Dataset.from_list([*ROWS[::-1], ROWS[0]]).select([1, 0])


@pytest.mark.parametrize(
    "table",
    [
        lambda: ROWS,
        lambda: iter([ROWS[0], {"word": "bad"}]),
        lambda: pl.DataFrame(ROWS),
        lambda: pl.LazyFrame(ROWS),
        lambda: pa.Table.from_pylist(ROWS),
        lambda: pa.Table.from_pylist(ROWS).to_reader(),
        lambda: duckdb.connect().sql("FROM (VALUES ('b', 1), ('bad', NULL)) AS t(word, n)"),
        dataset,
    ],
)
def test_every_kind_of_table_gives_the_same_rows(table):
    inputs, _ = as_inputs({"file": table()})
    assert repr([row.cells for row in iter_rows(inputs["file"])]) == repr(ROWS)


def test_polars_comes_back_with_its_types_and_a_models_validators_are_checks(ask):
    frame = pl.DataFrame(
        {"id": [7, 8], "word": ["b", "bad"], "said": [[1], []], "usd": [Decimal("1.50")] * 2},
        schema_overrides={"word": pl.Enum(["b", "bad"])},
    )
    answers = ask(frame, schema=Said, generations=2)
    returned = answers.select("id", "word", pl.col("input_said").alias("said"), "usd")
    assert returned.schema == frame.schema
    assert returned.equals(frame[[0, 0, 1, 1]])
    assert answers["said"].to_list() == ["b", "b", None, None]
    assert answers["problem"][2] == "at said, a bad word"


def test_unnamed_jobs_share_no_run_and_each_comes_back_as_it_went_in(ask, tmp_path):
    table = pa.table({"word": ["a"], "n": pa.array([1], pa.int8())})
    frame = pd.DataFrame({"word": pd.Categorical(["b"])}, index=[5])
    assert ask(table, budget_usd=1).select(["word", "n"]) == table
    for cap in 1, 2:
        pd.testing.assert_frame_equal(ask(frame, budget_usd=cap)[["word"]], frame)
    with effortlab.connect(tmp_path / "cache.duckdb") as con:
        assert con.sql("SELECT count(*), count(DISTINCT run) FROM answers").fetchall() == [(2, 2)]
