import random

import duckdb
import pyarrow as pa

from effortlab_analysis.spreadsheet import escape_formula, write_csv


def test_csv_has_the_bytes_that_duckdb_writes_of_escaped_text(tmp_path):
    rng = random.Random(1)
    texts = [
        "".join(rng.choices("=-+@1.e a\"',#\r\n\t\xa0é", k=rng.randrange(5))) for _ in range(3000)
    ]
    numbers = [rng.choice([None, -1e30, -0.5, float("-inf"), 3.0]) for _ in texts]
    others = {"n": numbers, "l": [[-1, 2]] * len(texts), "none": pa.nulls(len(texts), pa.string())}
    write_csv(["t", *others], pa.table({"t": texts} | others), tmp_path / "ours.csv")
    with duckdb.connect() as con:
        con.register("escaped", pa.table({"t": list(map(escape_formula, texts))} | others))
        con.execute("COPY escaped TO ? (NEW_LINE '\\r\\n')", [str(tmp_path / "theirs.csv")])
    assert (tmp_path / "ours.csv").read_bytes() == (tmp_path / "theirs.csv").read_bytes()
