"""Makes store.tar.xz: a store of format 2, with its inputs and its report's main tables.

Run it with the Python of a checkout of commit baf84d1. The database is exported as CSV and SQL, and
the journal's segments and bundles are as their writer left them.
"""

import json
import os
import shutil
import tempfile
from datetime import date
from pathlib import Path
from unittest import mock

import duckdb
from effortlab.running import run_manifest

import effortlab
from effortlab_harness.runner.run import Options
from effortlab_harness.simulator.market import generate_market
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.schema import statements

MODELS = {
    "openai": "gpt-5.6-luna",
    "deepseek": "deepseek-flash",
    "gemini": "gemini-3.1-flash-lite",
    "anthropic": "claude-sonnet-4-6",
    "compatible": "simulated-local",
}
STUDY = """
[study]
design = "cohorts"
prices = "prices.csv"
basis = "as-traded"
start = 2024-01-10
end = 2024-03-12
conditions = ["numerical"]
eligible = 6
active = 6
legs = 2
"""
PROMPTS = '[prompts]\nfile = "rows.csv"\nschema = "schema.json"\nsystem = "Be brief."\n'
# A long prompt is stored as a pointer into its row.
TYPED = """SELECT 't' || n AS id, n || repeat(' Is "é" long?', 100) AS prompt,
    DATE '2024-01-01' + n::INT AS day, (n / 4)::DECIMAL(4, 2) AS usd, [n, NULL] AS counts,
    'raw'::BLOB AS data
FROM range(3) AS t(n)"""
SCHEMA = {
    "type": "object",
    "properties": {"stars": {"type": "integer"}, "note": {"type": "string"}},
    "required": ["stars"],
}


def model(simulator, provider, extra=""):
    return (
        f'[[models]]\nname = "{provider}"\nprovider = "{provider}"\nmodel = "{MODELS[provider]}"\n'
        f'identity = "simulated {provider}"\nbase_url = "{simulator.base_url(provider)}"\n'
        f'api_key_env = "SIMULATOR_API_KEY"\npoll_seconds = 0.05\n{extra}\n'
    )


def run(name, text, **options):
    Path(f"{name}.toml").write_text(f'name = "{name}"\n{text}')
    keys = {"SIMULATOR_API_KEY": "simulated-key-5f2b9c71"}
    run_manifest(Path(f"{name}.toml"), "cache.duckdb", Options(environment=keys, **options))


def make():
    market = generate_market(6, date(2022, 11, 1), date(2024, 3, 22), seed=1)
    market.prices.to_csv("prices.csv", index=False, float_format="%.2f")
    Path("rows.csv").write_text("id,prompt\n" + "".join(f"r{n},Rate {n}.\n" for n in range(4)))
    duckdb.sql(TYPED).write_parquet("typed.parquet")
    Path("schema.json").write_text(json.dumps(SCHEMA))
    with Simulator(seed=1) as simulator:
        run("study", model(simulator, "openai", 'efforts = ["none", "low"]') + STUDY)
        everyone = "".join(model(simulator, provider) for provider in MODELS) + PROMPTS
        run("prompts", everyone, limit=2)
        simulator.set_faults(batch_seconds=3600)
        batch = model(simulator, "openai", 'delivery = "batch"')
        run("batch", batch + '[prompts]\nfile = "rows.csv"\n', detach=True)
        with mock.patch.object(FoldProcess, "_fold", lambda f: setattr(f, "obstacle", "!")):
            run("prompts", everyone)
            run("typed", model(simulator, "compatible") + '[prompts]\nfile = "typed.parquet"\n')
    tables = effortlab.analyze("study.toml").tables
    for name in ("effects", "performance"):
        tables[name].to_csv(f"{name}.csv", index=False)
    with duckdb.connect("cache.duckdb") as con:
        con.execute("DELETE FROM home")
        con.execute("EXPORT DATABASE 'database' (FORMAT csv)")
    # DuckDB exports views in an order in which it cannot import them.
    tables_first = sorted(statements(), key=lambda text: not text.startswith("CREATE TABLE"))
    Path("database/schema.sql").write_text("".join(tables_first))
    Path("cache.duckdb").unlink()
    shutil.rmtree("cache.duckdb.work")
    shutil.rmtree("cache.duckdb.journal/locks")
    for note in Path().glob(".*.store"):
        note.unlink()


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("store")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make()
        shutil.make_archive(archive, "xztar", folder)
