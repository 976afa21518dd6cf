"""Handing memory back leaves the connection as its owner set it."""

import random

import duckdb

from effortlab_analysis.cohorts.data.study import release_memory


def test_releasing_memory_never_wears_the_limit_down():
    query = "SELECT current_setting('memory_limit')"
    with duckdb.connect() as con:
        for megabytes in [1024, 1500, 2048, *random.Random(0).sample(range(64, 20_000), 40)]:
            con.execute(f"SET memory_limit = '{megabytes}MB'")
            before = con.execute(query).fetchall()
            for _ in range(3):
                release_memory(con)
            assert con.execute(query).fetchall() == before
