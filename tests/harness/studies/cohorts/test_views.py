"""A study run over HTTP against scripted replies, then read back through the views."""

import json
import re

import pytest

from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.runner.options import Options
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.cohorts.universe import identifier
from tests.harness.studies.cohorts.market import DAYS, NAMES, SMALL, bars
from tests.simulated import model, write_manifest

STUDY = SMALL | {
    "design": "cohorts",
    "prices": "prices.parquet",
    "end": DAYS[282].date(),
    "chunk_size": 6,
    "audit": {"dates": 1, "clusters": 1, "generations": 2},
}
SCORES = {identifier(ticker, 0): (place - 5) / 10 for place, ticker in enumerate(NAMES)}
ACME, BRIX = identifier("ACME", 0), identifier("BRIX", 0)


def items(assets):
    fields = {"confidence": 0.9, "materiality": 0.3, "uncertainty": 0.2}
    return [{"asset": a, "score": SCORES[a], **fields, "abstain": a == BRIX} for a in assets]


REPLIES = {
    "sound": lambda assets: json.dumps({"items": items(assets[::-1])}, indent=2),
    "sloppy": lambda assets: "```json\n{}\n```".format(
        json.dumps({"items": items(a for a in assets if a != ACME)}).replace(BRIX, BRIX[:-1])
    ),
    "useless": lambda assets: "I would rather not say.",
}


def scripted(question, _):
    return REPLIES[question.model](re.findall(r"A\d{10}", question.user))


def run(folder, **options):
    with Simulator(answer=scripted) as simulator:
        models = [model(simulator, name=name, model=name, identity="simulated") for name in REPLIES]
        manifest = write_manifest(folder, models, study=STUDY)
        Project(manifest, folder / "cache.duckdb").run(Options(**options))


def rows(folder, query):
    with connect(folder / "cache.duckdb") as store:
        return store.execute(query).fetchall()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    bars().to_parquet(folder / "prices.parquet")
    run(folder)
    return folder


def test_each_score_is_filed_under_its_own_ticker_whatever_the_order_of_the_reply(finished):
    columns = "asset, ticker, score, confidence, materiality, uncertainty, abstain, imputed"
    stored = rows(finished, f"SELECT {columns} FROM scores WHERE model = 'sound' ORDER BY ticker")
    assert stored == [
        (identifier(t, 0), t, SCORES[identifier(t, 0)], 0.9, 0.3, 0.2, t == "BRIX", False)
        for t in list(NAMES)[:6]
        for _ in range(3 + 1)
    ]


def test_omitted_assets_and_invalid_tasks_stay_in_as_marked_zeros(finished):
    assert rows(
        finished,
        "SELECT model, state, count(*), count(DISTINCT ticker), max(abs(score) + confidence), "
        "bool_or(abstain) FROM scores WHERE imputed GROUP BY ALL ORDER BY model",
    ) == [("sloppy", "repaired", 4, 1, 0, False), ("useless", "invalid", 24, 6, 0, False)]
    repaired = "SELECT DISTINCT score FROM scores WHERE model = 'sloppy' AND ticker = 'BRIX'"
    assert rows(finished, repaired) == [(SCORES[BRIX],)]
    assert rows(finished, "SELECT DISTINCT rule FROM repairs ORDER BY 1") == [
        ("fence",),
        ("identifier",),
        ("omitted",),
    ]


def test_tasks_on_an_audit_date_are_flagged_in_every_generation(finished):
    query = "SELECT formation_date, generation, audit FROM cohort_tasks WHERE model = 'sound'"
    first, second, third = DAYS[280:283].date
    assert sorted(rows(finished, query)) == [
        (first, 1, False),
        (second, 1, True),
        (second, 2, True),
        (third, 1, False),
    ]


def test_the_inputs_are_frozen_beside_the_answers(finished):
    counts = ", ".join(f"(SELECT count(*) FROM {v})" for v in ("members", "features", "returns"))
    assert rows(finished, f"SELECT {counts}") == [(3 * 6, 3 * 6, 287 * 8)]


def test_pending_tasks_have_no_scores_and_revised_prices_buy_nothing_unasked(tmp_path):
    bars().to_parquet(tmp_path / "prices.parquet")
    run(tmp_path, limit=1)
    [(done,)] = rows(tmp_path, "SELECT count(*) FROM cohort_tasks WHERE state != 'pending'")
    assert 0 < done < 12
    assert rows(tmp_path, "SELECT count(*) FROM scores") == [(6 * done,)]

    bars(seed=1).to_parquet(tmp_path / "prices.parquet")
    with pytest.raises(InputError, match="accept-revised-data"):
        run(tmp_path)
