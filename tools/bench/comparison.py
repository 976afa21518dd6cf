"""Analysing a large comparison, whose answers are written straight into a store."""

from pathlib import Path

from effortlab.project import Project
from effortlab_harness.shipped import PROMPTS
from effortlab_harness.simulator.tickets import generate_tickets
from effortlab_harness.store.database import literal
from effortlab_harness.store.fold import fold
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from tools.bench.measure import EFFORTLAB, measure

_MODEL = """
[[models]]
name = "model-{number}"
provider = "compatible"
model = "simulated-{number}"
base_url = "http://127.0.0.1:9/v1"  # Never called.
"""
_MANIFEST = f"""
[prompts]
file = "tickets.csv"
template = '{PROMPTS / "ticket_short.txt"}'

[compare]
truth = "team"
by = ["kind"]
"""
# A label in JSON, or the same in a reply that is never twice the same.
_KINDS = {
    "a label in JSON": ('answer = "team"', "json_object('team', said)"),
    "free text": ('scorer = "contains"', "'Ticket ' || key || ' is one for ' || said || '.'"),
}
_ANSWERS = """
CREATE TEMP TABLE made AS
SELECT run, key, model, effort, {text} AS text, strength FROM (
    SELECT *, split_part(model, '-', 2)::INT AS strength,
        if(hash(id) % 100 < 30 - strength OR hash(key) % 100 < 5, 'account', input ->> 'team')
            AS said
    FROM results
);
COPY (SELECT key AS attempt, key, run, model, effort, now()::TIMESTAMP AS received_at,
    1 + random() AS seconds,
    200 AS status, 'answered' AS outcome, 'simulated' AS served_model, 50 AS input_tokens,
    10 + 100 * strength AS output_tokens, 100 * strength AS reasoning_tokens,
    1e-4 * (1 + strength) * (1 + random()) AS cost_usd, text, repeat(key, 6) || text AS body
FROM made) TO {attempts};
COPY (SELECT run, key, now()::TIMESTAMP AS decided_at, 'valid' AS state, key AS attempt FROM made)
TO {verdicts};
"""


def _answer(store: Path, text: str) -> None:
    with Journal(store) as journal, journal.bundle() as bundle, connect(store) as con:
        files = {name: literal(bundle / f"{name}.parquet") for name in ("attempts", "verdicts")}
        con.execute(_ANSWERS.format(text=text, **files))
    fold(Layout(store))


def comparison(scratch: Path, rows: int, arms: int) -> None:
    """`analyze` of a comparison, from its start to its last file."""
    print("| answers | rows | arms | seconds | CPU seconds | peak MB |\n|---|--:|--:|--:|--:|--:|")
    for number, (kind, (scoring, text)) in enumerate(_KINDS.items()):
        folder = scratch / str(number)
        folder.mkdir()
        (folder / "tickets.csv").write_text(generate_tickets(rows), encoding="utf-8")
        models = "".join(_MODEL.format(number=arm) for arm in range(arms))
        path, store = folder / "bench.toml", folder / "cache.duckdb"
        path.write_text(f'name = "bench"\n{models}{_MANIFEST}{scoring}\n', encoding="utf-8")
        project = Project(path, store)
        project.run(job=project.design.job(buys=False))
        _answer(store, text)
        took = measure((*EFFORTLAB, "analyze", path.name), folder)
        figures = f"{took.seconds:.1f} | {took.cpu_seconds:.1f} | {took.peak_mb:,.0f}"
        print(f"| {kind} | {rows:,} | {arms} | {figures} |", flush=True)
