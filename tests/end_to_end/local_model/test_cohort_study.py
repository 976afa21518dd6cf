"""A cut-down cohort study against a real model. It asserts the contract, never the scores.

python tools/local_model/install.py
python tools/local_model/serve.py pytest tests/end_to_end/local_model
"""

import csv
import json
import os
from datetime import date

import pytest

from effortlab_harness.studies.cohorts.features import FEATURES
from tests.simulated import write_manifest

URL = os.environ.get("EFFORTLAB_LLAMA_URL")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not URL, reason="needs a real model: run it under tools/local_model/serve.py"
    ),
]


def test_a_real_model_is_taken_from_real_prices_to_a_report(shared, cli, tmp_path):
    # This server accepts `reasoning_effort` and ignores it, so each effort is spelled out.
    effort_fields = {
        "none": {"chat_template_kwargs": {"enable_thinking": False}},
        "low": {"chat_template_kwargs": {"enable_thinking": True}, "thinking_budget_tokens": 12},
    }
    model = {
        "name": "smollm2",
        "provider": "compatible",
        "model": "smollm2-135m-instruct",
        "base_url": URL,
        "efforts": list(effort_fields),
        "effort_fields": effort_fields,
        "max_output_tokens": 400,
        "concurrency": 1,
    }
    study = {
        "design": "cohorts",
        "prices": shared / "data" / "us" / "prices.parquet",
        "start": date(2024, 1, 10),
        "end": date(2024, 1, 16),
        "eligible": 4,
        "active": 2,
        "legs": 1,
        "omit_features": [
            name for name in FEATURES if name not in ("momentum_21", "volatility_21")
        ],
        "reply_schema": "pinned",
    }
    manifest = write_manifest(tmp_path, [model], study=study)

    def sql(query):
        return json.loads(cli("sql", query, "--format", "json").stdout)

    cli("run", manifest)
    scores = sql("FROM scores")
    assert len(scores) == 2 * 4 * 2
    # Now and then so small a model opens a thinking block unasked, and runs out of tokens in it.
    cut_short = sql("SELECT effort FROM attempts WHERE outcome = 'truncated'")
    valid = [row for row in scores if row["state"] == "valid"]
    assert len(valid) == len(scores) - 2 * len(cut_short)
    assert {row["effort"] for row in valid} == set(effort_fields)
    assert all(row["imputed"] and row["score"] == 0 for row in scores if row not in valid)
    for row in valid:
        assert not row["imputed"]
        assert -1 <= row["score"] <= 1
        assert all(0 <= row[name] <= 1 for name in ("confidence", "materiality", "uncertainty"))
    thinking = sql(
        "SELECT effort, count(nullif(reasoning, '')) AS thought, min(output_tokens) AS tokens "
        "FROM attempts GROUP BY effort ORDER BY effort"
    )
    low, none = thinking
    assert low["thought"] > none["thought"]
    assert low["tokens"] > 0 < none["tokens"]

    bought = sql("SELECT count(*) FROM attempts")
    cli("run", manifest)
    assert sql("SELECT count(*) FROM attempts") == bought

    cli("analyze", manifest, "--out", "report")
    with (tmp_path / "report" / "daily.csv").open(encoding="utf-8") as file:
        assert len(list(csv.DictReader(file))) == 2 * 4
    assert "smollm2" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
