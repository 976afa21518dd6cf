"""What a query in the viewer cannot do. The limits are set on a process, so each test has one."""

import asyncio
from pathlib import Path

import pytest

from effortlab.viewer.pages import sql
from effortlab.viewer.worker import in_process
from effortlab_harness.errors import InputError
from effortlab_harness.store.reader import connect

MANUAL = Path(__file__).parents[3] / "docs" / "store.md"


def test_each_starter_is_in_the_manual_and_runs(store):
    assert len(sql.starters()) >= 5
    with connect(store) as con:
        for question, query in sql.starters().items():
            assert f"{question}\n\n```sql\n{query}\n```" in MANUAL.read_text(encoding="utf-8")
            assert con.execute(query).fetchall()


@pytest.mark.parametrize(
    ("query", "refusal"),
    [
        ("FROM read_text('{folder}/reviews.jsonl')", "disabled by configuration"),
        ("COPY (SELECT 1) TO '{folder}/written.csv'", "changes nothing"),
        pytest.param("FROM glob('{folder}/*')", "disabled", marks=pytest.mark.slow),
        pytest.param(
            "FROM 'http://{host}/alive.csv'", "disabled|extension", marks=pytest.mark.slow
        ),
        pytest.param("LOAD httpfs", "changes nothing", marks=pytest.mark.slow),
        pytest.param("SELECT 1; RESET lock_configuration", "one SELECT", marks=pytest.mark.slow),
        pytest.param("SELECT repeat('x', 3900000000)", "(?i)memory|alloc", marks=pytest.mark.slow),
    ],
)
async def test_it_reaches_nothing_but_the_store(store, viewer, query, refusal):
    with pytest.raises(InputError, match=refusal):
        await in_process(
            sql._first_rows, store, query.format(folder=store.parent, host=viewer.host)
        )
    assert not store.with_name("written.csv").exists()


async def test_an_endless_result_is_cut_and_an_endless_query_stopped(store, monkeypatch):
    endless = "FROM range(1000000000000000)"
    _, rows = await in_process(sql._first_rows, store, endless)
    assert len(rows) == sql.SHOWN_ROWS + 1

    monkeypatch.setattr(sql, "LONGEST_SECONDS", 0.5)
    work = asyncio.ensure_future(in_process(sql._first_rows, store, f"SELECT sum(range) {endless}"))
    with pytest.raises(InputError, match="stopped after"):
        await sql._in_time(work)
    assert work.cancelled()
