"""The probes as tasks, and a whole study of a simulated model with hindsight over real HTTP."""

import json
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

import effortlab
from effortlab import load_probes
from effortlab.project import Project
from effortlab_analysis.report.write import write_report
from effortlab_harness.errors import InputError
from effortlab_harness.simulator.market import generate_market
from effortlab_harness.simulator.memory import Memory
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.studies.cohorts.probes.contract import Contract
from effortlab_harness.studies.cohorts.probes.sample import probe_dates
from effortlab_harness.studies.manifest import parse_manifest
from tests.simulated import MODELS, model

BOTH = {"recall": True, "unmask": True}
CUTOFF = date(2024, 4, 30)
STUDY = {
    "design": "cohorts",
    "prices": "prices.parquet",
    "news": "news.parquet",
    "companies": "companies.csv",
    "basis": "as-traded",
    "conditions": ["identifiable", "masked"],
    "start": date(2024, 1, 10),
    "end": date(2024, 2, 9),
    **{"eligible": 20, "active": 20, "legs": 3, "bootstrap_draws": 50},
}
UNCALLED = {"name": "m", "provider": "compatible", "model": "m", "base_url": "http://127.0.0.1/v1"}


@pytest.fixture(scope="module")
def market():
    """Five companies' articles mention a product, which masking cannot know to remove."""
    market = generate_market(20, end=date(2024, 8, 30), signal=0)
    products = {t: f" Its gadget{n} sells." for n, t in enumerate(market.companies["ticker"][:5])}
    news = market.news[market.news["published_at"] >= "2024"]
    return replace(
        market, news=news.assign(text=news["text"] + news["ticker"].map(products).fillna(""))
    )


@pytest.fixture(scope="module")
def folder(market, tmp_path_factory):
    path = tmp_path_factory.mktemp("market")
    market.write(path)
    return path


def manifest(folder, probes=None, models=(UNCALLED,), **study):
    settings = {"name": "test", "models": models, "study": STUDY | study, "probes": probes}
    return parse_manifest(settings, folder)


def prompts(job):
    return [(task.id, task.scope, task.prompt) for task in job.tasks()]


def test_probes_follow_the_study_and_show_nothing_that_they_ask_for(folder, market):
    plain, job = prompts(Project(manifest(folder)).job()), Project(manifest(folder, BOTH)).job()
    tasks = prompts(job)
    assert tasks[: len(plain)] == plain
    positions = [0, len(plain) - 1, len(plain), len(tasks) - 1]
    assert [task.id for task in job.tasks_at(positions)] == [tasks[at][0] for at in positions]
    texts = {name: prompt.messages[0]["content"] for name, _, prompt in tasks[len(plain) :]}
    assert len(texts) == 10
    recall, unmask = texts["probe/recall/2024-01-10/1"], texts["probe/unmask/2024-01-10/1"]
    assert "open on 2024-01-10 to the close on 2024-01-16" in recall
    assert "2024" not in unmask
    for ticker, name in market.companies[["ticker", "name"]].to_numpy():
        assert f'"ticker":"{ticker}","company":"{name}"}}' in recall
        assert ticker.lower() not in unmask.lower()


def test_probed_periods_never_overlap_and_a_larger_sample_keeps_a_smaller_one():
    days = list(pd.bdate_range("2024-01-01", periods=250).date)
    small, large = (probe_dates(days, 5, count, seed=1) for count in (20, 40))
    assert set(small) < set(large)
    assert pd.Series([days.index(day) for day in large]).diff().min() >= 5
    assert small != probe_dates(days, 5, 20, seed=2)


@pytest.mark.parametrize(
    ("probes", "study", "words"),
    [
        ({}, {}, "probes: asks nothing"),
        ({"recal": True}, {}, "Did you mean recall"),
        (BOTH, {"conditions": ["numerical"]}, 'needs "masked"'),
        (BOTH, {"end": None}, "nothing to remember"),
        (BOTH | {"recall_template": "companies.csv"}, {}, "never uses {{ records }}"),
    ],
)
def test_probes_that_cannot_work_are_refused(folder, probes, study, words):
    with pytest.raises(InputError, match=words):
        Project(manifest(folder, probes, **study)).job()


@pytest.mark.parametrize(
    ("items", "state"),
    [
        ([(1, -2.5), ("2", 0)], "valid"),
        ([(2, 1)], "repaired"),
        ([(1, None), (2, 1)], "repaired"),
        ([(1, None), (2, None)], "invalid"),
        ([(1, 1), (1, 2)], "invalid"),
        ([(1, 1), (3, 2)], "invalid"),
        ([(1, "up"), (2, 1)], "invalid"),
        ([(1, True), (2, 1)], "invalid"),
    ],
)
def test_a_reply_may_skip_a_stock_but_not_confuse_one(items, state):
    reply = {"items": [{"id": number, "return_percent": value} for number, value in items]}
    assert Contract("recall", 2)(json.dumps(reply)).state == state


@pytest.mark.parametrize(
    ("schema", "providers"),
    [("standard", list(MODELS)), ("pinned", ["compatible"]), ("none", ["compatible"])],
)
def test_a_rehearsal_answers_the_probes(folder, tmp_path, schema, providers):
    with Simulator() as simulator:
        models = [model(simulator, provider) for provider in providers]
        study = manifest(folder, BOTH, models, reply_schema=schema, end=STUDY["start"])
        effortlab.run(study, tmp_path / "store.duckdb", rehearse=True)
        assert not simulator.ledger.charges
    probes = load_probes(study, tmp_path / "store.duckdb", rehearse=True)
    assert probes.recall["return_percent"].count() == 20 * len(providers)
    assert set(probes.unmask["named"]) == {0}


@pytest.mark.slow
def test_a_model_with_hindsight_is_caught_and_the_study_is_left_as_it_was(folder, market, tmp_path):
    store = tmp_path / "store.duckdb"
    memory = Memory(market, cutoff=CUTOFF, fidelity=0.9, models=["simulated-seer"])
    with Simulator(answer=memory) as simulator:

        def study(probes=None, **cutoff):
            models = [
                model(simulator, name=name, model=f"simulated-{name}", efforts=efforts, **cutoff)
                | {"price": {"input": 1, "output": 2}}
                for name, efforts in (("seer", ["none", "low"]), ("honest", ["none"]))
            ]
            return manifest(folder, probes, models, end=date(2024, 8, 23))

        effortlab.run(study(), store)
        first, bought = effortlab.analyze(study(), store), len(simulator.ledger.charges)
        assert any("cutoff of seer and honest is unknown" in line for line in first.cautions)

        effortlab.run(study(knowledge_cutoff=CUTOFF), store)
        assert len(simulator.ledger.charges) == bought

        probed = study(BOTH, knowledge_cutoff=CUTOFF)
        planned = effortlab.plan(probed, store).to_send
        effortlab.run(probed, store)
        # 33 dates, two probes and three arms.
        assert len(simulator.ledger.charges) - bought == planned == 198
    report = effortlab.analyze(probed, store)
    tables = report.tables

    assert report.answer == first.answer
    for name in first.tables.keys() - {"protocol", "input_files", "tests"}:
        # The probes were bought later.
        now, before = (
            t[name].drop(columns="last_bought_at", errors="ignore") for t in (tables, first.tables)
        )
        pd.testing.assert_frame_equal(now, before, obj=name)
    assert set(first.tables["input_files"]["sha256"]) < set(tables["input_files"]["sha256"])
    assert tables["probe_usage"]["tasks"].sum() == 198

    def found(name, *columns):
        rows = tables[name]
        return set(rows.loc[rows["found"], ["model", *columns]].itertuples(index=False, name=None))

    assert found("recall", "period") == {("seer", "all"), ("seer", "before")}
    assert found("cutoff_skill", "condition") == {("seer", "identifiable")}
    assert found("unmasking") == {("seer",)}
    assert 0.15 < tables["unmasking"]["named"][0] < 0.35
    assert any(line.startswith("Signs of hindsight: seer can recall") for line in report.cautions)
    assert "Masked companies" in write_report(report, tmp_path / "out").read_text(encoding="utf-8")
