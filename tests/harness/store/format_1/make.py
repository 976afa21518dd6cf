"""Makes store.tar.xz: a store of format 1, with its inputs and its report's main tables.

Run it with the Python of a checkout of commit 551b8b2. The archive holds text only: the database
is exported as CSV and SQL, and the journal's segments are as their writer left them.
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
from harness.dispatch.run import Options
from harness.simulator.market import generate_market
from harness.simulator.server import Simulator
from harness.store.database import definitions

import effortlab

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
    Path("schema.json").write_text(json.dumps(SCHEMA))
    with Simulator(seed=1) as simulator:
        run("study", model(simulator, "openai", 'efforts = ["none", "low"]') + STUDY)
        everyone = "".join(model(simulator, provider) for provider in MODELS) + PROMPTS
        run("prompts", everyone, limit=2)
        simulator.set_faults(batch_seconds=3600)
        batch = model(simulator, "openai", 'delivery = "batch"')
        run("batch", batch + '[prompts]\nfile = "rows.csv"\n', detach=True)
        with mock.patch("harness.store.folder.Folder._fold", lambda f: setattr(f, "obstacle", "!")):
            run("prompts", everyone)
    tables = effortlab.analyze("study.toml").tables
    for name in ("effects", "performance"):
        tables[name].to_csv(f"{name}.csv", index=False)
    with duckdb.connect("cache.duckdb", read_only=True) as con:
        con.execute("EXPORT DATABASE 'database' (FORMAT csv)")
    # DuckDB exports views in an order in which it cannot import them.
    Path("database/schema.sql").write_text(definitions())
    Path("cache.duckdb").unlink()
    shutil.rmtree("cache.duckdb.work")
    assert {path.suffix for path in Path("cache.duckdb.journal").iterdir()} <= {".jsonl", ".lock"}


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("store")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make()
        shutil.make_archive(archive, "xztar", folder)
