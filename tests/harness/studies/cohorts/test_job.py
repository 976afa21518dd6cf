from collections import Counter
from datetime import date

import pandas as pd
import pytest
from pydantic import ValidationError

from effortlab_harness.errors import InputError
from effortlab_harness.manifest.model import Model
from effortlab_harness.studies.cohorts.job import CohortJob
from effortlab_harness.studies.cohorts.settings import CohortStudy
from tests.harness.studies.cohorts.market import (
    DAYS,
    SMALL,
    assets_of,
    bars,
    build,
    question,
    snapshot,
    story,
    write_study,
)

NEWS = [story("ACME", "2024-02-05 08:00", "Acmetrix wins")]
AUDIT = {"dates": 4, "clusters": 2}


def test_every_condition_and_generation_sees_the_same_assets_in_the_same_order(tmp_path):
    tasks = list(build(tmp_path, news=NEWS, audit=AUDIT).tasks())
    assert Counter(task.generation for task in tasks) == {1: 12 * 3 * 2, 2: 24, 3: 24}
    assert len({(task.id, task.generation) for task in tasks}) == len(tasks)
    places = {(t.labels["formation_date"], t.labels["chunk"], *assets_of(t)) for t in tasks}
    assert len(places) == 12 * 2
    assert all(assets_of(task) == task.check.assets for task in tasks)


def test_an_audit_adds_generations_and_leaves_the_primary_run_as_it_was(tmp_path):
    primary, audited = list(build(tmp_path).tasks()), build(tmp_path, audit=AUDIT)
    assert [task for task in audited.tasks() if task.generation == 1] == primary
    repeats = [task for task in audited.tasks() if task.generation > 1]
    assert sorted({task.id[:10] for task in repeats}) == audited.facts()["audit_dates"]
    prompts = {task.id: task.prompt for task in primary}
    assert all(task.prompt == prompts[task.id] for task in repeats)


def test_tasks_can_be_fetched_by_position(tmp_path):
    job = build(tmp_path, news=NEWS, audit=AUDIT)
    every = list(job.tasks())
    assert list(job.tasks_at([0, 7, 8, 50, 119])) == [every[i] for i in (0, 7, 8, 50, 119)]


def test_a_longer_study_shares_the_requests_of_a_shorter_one(tmp_path):
    short = list(build(tmp_path, bars().query("date < @DAYS[286]"), end=DAYS[285].date()).tasks())
    assert list(build(tmp_path).tasks())[: len(short)] == short


def test_no_prompt_names_a_date_and_only_identifiable_ones_a_ticker(tmp_path):
    for task in build(tmp_path, news=NEWS, chunk_size=6).tasks():
        assert "2024-" not in str(task.prompt.messages)
        assert ("ACME" in question(task)) == (task.labels["condition"] == "identifiable")


def test_the_pinned_schema_lists_each_tasks_own_identifiers(tmp_path):
    for task in build(tmp_path, reply_schema="pinned").tasks():
        items = task.prompt.schema["properties"]["items"]["prefixItems"]
        assert [item["properties"]["asset"]["const"] for item in items] == assets_of(task)
    assert next(build(tmp_path, reply_schema="none").tasks()).prompt.schema is None


def test_a_users_template_replaces_the_bundled_one_and_its_hash(tmp_path):
    mine = tmp_path / "mine.txt"
    mine.write_text("Rank {{ count }} for {{ holding_days }} days.\n{{ packets }}", "utf-8")
    bundled, job = build(tmp_path), build(tmp_path, templates={"numerical": mine})
    assert question(next(job.tasks())).startswith("Rank 3 for 5 days.\nasset|return_1|")
    assert dict(job.hashes().items() - bundled.hashes().items()).keys() == {"numerical prompt"}
    assert {mine, tmp_path / "prices.parquet"} < set(job.files())


@pytest.mark.parametrize(
    ("source", "message"),
    [("Rank them.", "never uses {{ packets }}"), ("{{ packets }} {{ day }}", "'day' is undefined")],
)
def test_a_faulty_template_is_refused(tmp_path, source, message):
    (tmp_path / "mine.txt").write_text(source, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        next(build(tmp_path, templates={"numerical": tmp_path / "mine.txt"}).tasks())


def rival(tmp_path, text):
    (tmp_path / "rival.csv").write_text(text, encoding="utf-8")
    return build(tmp_path, rivals={"mine": tmp_path / "rival.csv"}, rivals_entry="open")


@pytest.mark.parametrize(
    "text",
    [
        "date,ticker,score\n2024-01-29,ACME,1.5\n2024-01-29,JUNO,2\n2024-01-30,BRIX,-0.25\n"
        "2024-01-30,CORL,\n2020-01-30,BRIX,1\n2024-01-29,ACME,1.5\n",
        "My model\n\nSymbol;Signal;Date\r\nBRIX;-0,25;30.01.2024\r\n\r\nACME;1,5;29.01.2024\r\n",
    ],
)
def test_a_rivals_scores_are_kept_for_the_active_names(tmp_path, text):
    assert snapshot(rival(tmp_path, text), "rival_scores").to_numpy().tolist() == [
        ["mine", date(2024, 1, 29), "ACME", 1.5],
        ["mine", date(2024, 1, 30), "BRIX", -0.25],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,ticker,value\n2024-01-29,ACME,1\n", "found no score among the columns"),
        ("date,ticker,score\n2024-01-29,ACME,1\n2024-01-29,ACME,2\n", "line 3: ACME has a second"),
        ("date,ticker,score\n2024-01-29,ACME,1\n,BRIX,2\n", 'line 3: date "" is no date'),
        ("date,ticker,score\n2024-01-29,ACME.US,1\n", "scores no active name"),
    ],
)
def test_a_rivals_file_that_cannot_be_traded_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        rival(tmp_path, text)


@pytest.mark.parametrize(
    ("chain", "message"),
    [({"gtp": []}, "Use one of: gpt"), ({"gpt": [["none", "max"]]}, "which are: none, low")],
)
def test_a_slip_in_the_confirmatory_chain_shows_before_anything_is_bought(tmp_path, chain, message):
    models = [Model(name="gpt", provider="openai", model="any", efforts=("none", "low"))]
    with pytest.raises(InputError, match=message):
        CohortJob(write_study(tmp_path, confirmatory_chain=chain), models)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"end": date(2020, 1, 1)}, "before start"),
        ({"eligible_as_of": SMALL["start"]}, "hindsight"),
        ({"active": 9}, "Set active = 8 or fewer"),
        ({"panel_size": 7}, "Set panel_size = 8 or more"),
        ({"legs": 4}, "Set legs = 3 or fewer"),
        ({"conditions": ["masked"]}, "need `news`"),
        ({"conditions": ["masked"], "news": "n.csv"}, "Give `companies`"),
        ({"conditions": ["numerical", "numerical"]}, "twice"),
        ({"news": "n.csv", "news_until": "09:31"}, "after the open"),
        ({"news": "n.csv", "time_zone": "Europe/London"}, "may open before 09:00"),
        ({"news_from": "08:00"}, "windows would overlap"),
        ({"audit": {"dates": 4}}, "Set clusters = 4 or fewer"),
    ],
)
def test_settings_that_contradict_each_other_or_leak_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        CohortStudy(prices="prices.csv", **(SMALL | settings))


def test_the_real_2024_prices_give_the_papers_dates_and_tasks(shared):
    prices = shared / "data" / "us" / "prices.parquet"
    job = CohortJob(CohortStudy(prices=prices, start="2024-01-10", end="2024-12-23"), [])
    tasks = list(job.tasks())
    assert (len({task.scope for task in tasks}), len(tasks)) == (241, 964)
    assert {len(assets_of(task)) for task in tasks} == {25}
    assert not any(",na" in question(task) for task in tasks)
    sessions = pd.to_datetime([part.part for part in job.snapshots() if part.name == "returns"])
    assert (len(sessions[sessions < "2024-01-10"]), len(sessions[sessions >= "2024-01-17"])) == (
        300,
        241,
    )
