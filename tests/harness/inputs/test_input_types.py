"""Every input column comes back from `export` and `run_prompts` with its type and value."""

import base64
import csv
import json
import math
import random
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import effortlab
from effortlab.output.export.files import write_file
from effortlab.project import Project
from tests.simulated import model

ROWS = 5
TEXTS = ["", "é😀", "a\tb\n", '"', "null", "007", "data:image/png;base64,AAAA", "\0"]


def whole(kind, rng):
    """Numbers that fill a type's bits, its extremes among them."""
    bits, signed = kind.bit_width, not pa.types.is_unsigned_integer(kind)
    low, high = -signed * 2 ** (bits - 1), 2 ** (bits - signed) - 1
    return lambda: rng.choice([low, high, 0, rng.randint(low, high)])


def plain_columns(rng, rows):
    """A column of every Arrow type that holds no other."""

    def column(kind, draw, stored_as=None):
        values = [None if rng.random() < 0.2 else draw() for _ in range(rows)]
        return pa.array(values, stored_as).view(kind) if stored_as else pa.array(values, kind)

    yield pa.nulls(rows)
    yield column(pa.bool_(), lambda: rng.random() < 0.5)
    for kind in (getattr(pa, f"{u}int{bits}")() for u in ("", "u") for bits in (8, 16, 32, 64)):
        yield column(kind, whole(kind, rng))
    yield column(pa.float16(), lambda: rng.randrange(2**14), pa.uint16())
    for kind in pa.float32(), pa.float64():
        yield column(kind, lambda: rng.choice([math.nan, math.inf, -0.0, rng.random()]))
    for kind in pa.decimal128(5, 2), pa.decimal128(38, 10), pa.decimal256(60, 3):
        yield column(kind, lambda: Decimal(rng.randint(-9999, 9999)) / 100)
    for kind in pa.string(), pa.large_string(), pa.string_view():
        yield column(kind, lambda: rng.choice(TEXTS))
    for kind in pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(16):
        yield column(kind, lambda: rng.randbytes(16))
    yield column(pa.date32(), lambda: rng.choice([0, 19_000, 3_000_000]), pa.int32())
    yield column(pa.date64(), lambda: rng.randrange(10**4) * 86_400_000, pa.int64())
    for unit in "s", "ms":
        yield column(pa.time32(unit), lambda: rng.randrange(86_400), pa.int32())
    for unit in "us", "ns":
        yield column(pa.time64(unit), lambda: rng.randrange(86_400 * 10**6), pa.int64())
    for unit in "s", "ms", "us", "ns":
        for kind in pa.duration(unit), *(pa.timestamp(unit, z) for z in (None, "Asia/Kolkata")):
            yield column(kind, lambda: rng.randrange(10 ** rng.choice([9, 15])), pa.int64())
    yield column(pa.month_day_nano_interval(), lambda: (1, -2, rng.randrange(10**9)))
    yield column(pa.string(), lambda: rng.choice(TEXTS)).dictionary_encode()
    yield pa.ExtensionArray.from_storage(
        pa.uuid(), column(pa.binary(16), lambda: rng.randbytes(16))
    )


def nested_columns(rng, rows):
    """A column of every type that holds others, around plain columns drawn at random."""

    def inner(count):
        return rng.choice(list(plain_columns(rng, count)))

    ends = sorted(rng.randrange(2 * rows) for _ in range(rows + 1))
    keys = pa.array(map(str, range(2 * rows)))
    yield pa.ListArray.from_arrays(ends, inner(2 * rows))
    yield pa.LargeListArray.from_arrays(ends, inner(2 * rows))
    yield pa.ListViewArray.from_arrays(ends[:-1], [1] * rows, inner(2 * rows))
    yield pa.FixedSizeListArray.from_arrays(inner(2 * rows), 2)
    yield pa.MapArray.from_arrays(ends, keys, inner(2 * rows))
    yield pa.StructArray.from_arrays([inner(rows), inner(rows)], ["a", "A"])
    yield pa.StructArray.from_arrays([inner(rows), inner(rows)], ["same", "same"])
    tags = pa.array([at % 2 for at in range(rows)], pa.int8())
    yield pa.UnionArray.from_sparse(tags, [inner(rows), keys[:rows]])
    yield pa.RunEndEncodedArray.from_arrays([2, rows], keys[:2])


def generated(seed):
    rng = random.Random(seed)
    columns = [*plain_columns(rng, ROWS), *nested_columns(rng, ROWS)]
    rng.shuffle(columns)
    named = {f"c{at}": column for at, column in enumerate(columns)}
    return pa.table({"prompt": [f"Question {n}" for n in range(ROWS)], **named})


def as_parquet(table, path):
    """Write the columns that Parquet can hold, and return them as it gives them back."""
    kept = []
    for name in table.column_names:
        try:
            pq.write_table(table.select([name]), path)
            pq.read_table(path)
            kept.append(name)
        except (pa.ArrowException, OSError):
            continue
    pq.write_table(table.select(kept), path)
    return pq.ParquetFile(path).read()


def cells(column):
    """Each value as Arrow prints it, so that NaN equals itself."""
    rows = (column.slice(at, 1) for at in range(len(column)))
    return [printed(next(chunk for chunk in row.chunks if len(chunk))) for row in rows]


def printed(row):
    if pa.types.is_dictionary(row.type):
        return printed(row.dictionary_decode())
    try:
        return repr(row.to_pylist())
    except (pa.ArrowException, ValueError, OverflowError):
        return row.to_string()


def differences(given, returned, times):
    return [
        (name, given[name].type)
        for name in given.column_names
        if returned[name].type != given[name].type
        or cells(returned[name]) != [cell for cell in cells(given[name]) for _ in range(times)]
    ]


@pytest.fixture
def project(runs):
    def run(**prompts):
        settings = {"name": "typed", "models": [runs.model()], "prompts": prompts}
        runs.run(settings)
        return Project(settings, runs.store)

    return run


def export(project, path):
    with project.answer_table() as table:
        write_file(table, path, path.suffix[1:])
    return path


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_every_type_comes_back_from_run_prompts_and_from_export(runs, project, seed, monkeypatch):
    monkeypatch.setattr("effortlab_harness.inputs.typed_columns._ROWS_AT_ONCE", 2)
    monkeypatch.setattr("effortlab_harness.inputs.typed_columns._CHUNK_BYTES", seed * 1000)
    given = generated(seed)
    returned = effortlab.run_prompts(given, runs.model(), runs.store, generations=2)
    assert differences(given, returned, 2) == []

    saved = as_parquet(given, runs.folder / "rows.parquet")
    typed = project(file=runs.folder / "rows.parquet", generations=2)
    returned = pq.ParquetFile(export(typed, runs.folder / "out.parquet")).read()
    assert (saved.num_columns > 40, differences(saved, returned, 2)) == (True, [])
    assert len(effortlab.answers(typed.manifest, runs.store)) == 2 * ROWS
    for form in "jsonl", "csv", "xlsx":
        assert export(typed, runs.folder / f"out.{form}").stat().st_size


def test_text_files_get_bytes_as_base64_and_infinity_as_a_word(runs, project):
    given = {"id": [7, 8], "prompt": ["a", "b"], "raw": [b"\xff\0", None], "x": [math.inf, 0.5]}
    pq.write_table(pa.table(given), runs.folder / "rows.parquet")
    typed = project(file=runs.folder / "rows.parquet")
    first = json.loads(export(typed, runs.folder / "out.jsonl").read_text().splitlines()[0])
    assert (first["id"], first["input_id"], base64.b64decode(first["raw"])) == ("7", 7, b"\xff\0")
    with export(typed, runs.folder / "out.csv").open(encoding="utf-8-sig") as file:
        assert [(row["raw"], row["x"]) for row in csv.DictReader(file)] == [
            ("/wA=", "inf"),
            ("", "0.5"),
        ]


def test_a_query_and_a_folder_of_unlike_files_keep_their_types(runs, project):
    rows = "SELECT 'a' AS prompt, 1.50::DECIMAL(4, 2) AS usd, TIME '10:30' AS at, 3::UTINYINT AS n"
    frame = effortlab.answers(project(sql=rows).manifest, runs.store)
    assert frame[["usd", "at", "n"]].map(str).to_numpy().tolist() == [["1.50", "10:30:00", "3"]]
    assert frame["n"].dtype == "UInt8"

    (runs.folder / "parts").mkdir()
    duckdb.sql("SELECT 'b' AS prompt, 'three' AS n").write_parquet(f"{runs.folder}/parts/1.parquet")
    duckdb.sql(rows).write_parquet(f"{runs.folder}/parts/2.parquet")
    frame = effortlab.answers(project(file=runs.folder / "parts").manifest, runs.store)
    assert (list(frame["usd"]), list(frame["n"])) == ([None, Decimal("1.50")], ["three", "3"])


def test_a_frame_keeps_its_columns_whatever_they_are_called(runs):
    frame = pd.DataFrame(
        {
            "prompt": ["a", "b"],
            "text": [1j, 2j],
            "input_text": [{"k": 1}, "mixed"],
            " state ": pd.Categorical(["y", "x"], ["y", "x", "z"], ordered=True),
            3: np.array([2**64 - 1, 0], np.uint64),
        },
        index=[4, 4],
    )
    returned = effortlab.run_prompts(frame, model(runs.simulator), runs.store)
    names = ["prompt", "input_text", "input_input_text", "input_state", "3"]
    pd.testing.assert_frame_equal(returned[names].set_axis(frame.columns, axis=1), frame)
    assert returned["text"].map(type).tolist() == [str, str]
