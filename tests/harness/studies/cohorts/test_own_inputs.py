import re
import zipfile

import orjson
import pandas as pd
import pytest
from pydantic import ValidationError

from effortlab_harness.errors import InputError
from effortlab_harness.manifest.model import Model
from effortlab_harness.market.factors import read_factors
from effortlab_harness.studies.cohorts.contrasts import declared_contrasts
from tests.harness.studies.cohorts.market import (
    DAYS,
    START,
    build,
    question,
    snapshot,
    story,
    write_study,
)

FRENCH = """This file was created by using the 202412 CRSP database.
The 1-month TBill return is from Ibbotson and Associates, Inc.

,Mkt-RF,SMB,RF
{}

Copyright 2024 Eugene F. Fama and Kenneth R. French
"""


def line_of(job, day, ticker, condition="numerical"):
    asset = job.inputs.universe.assets[ticker]
    tasks = [task for task in job.tasks() if task.id.startswith(f"{day:%F}/{condition}/")]
    return [line for task in tasks for line in question(task).split("\n") if asset in line][-1]


def with_features(folder, text, **settings):
    (folder / "own.csv").write_text(text)
    return build(folder, features=folder / "own.csv", **settings)


def test_a_value_is_shown_from_the_first_decision_after_it_was_known(tmp_path):
    job = with_features(
        tmp_path,
        "Ticker,Known At,P/E,Margin\n"
        "acme,2023-06-01,12.5,0.2\n"
        f"ACME,{DAYS[281]:%F},14,\n"
        f"ACME,{DAYS[283]:%F}T08:59:00-05:00,15,\n"
        f"ACME,{DAYS[284]:%F}T09:00:00-05:00,16,0.3\n",
    )
    shown = [line_of(job, day, "ACME").partition("|")[2] for day in DAYS[280:286]]
    assert shown == ["12.5|0.2", "12.5|0.2", "14|0.2", "15|0.2", "15|0.2", "16|0.3"]
    assert line_of(job, DAYS[280], "BRIX").endswith("|na|na")
    first = question(next(job.tasks()))
    assert "asset|p_e|margin" in first and "asset|return_1" in first
    assert snapshot(job, "own_values").query("name == 'p_e'")["value"].max() == 16


def test_a_value_expires_after_feature_days(tmp_path):
    job = with_features(tmp_path, f"ticker,known_at,x\nACME,{DAYS[279]:%F},1\n", feature_days=4)
    assert [line_of(job, day, "ACME")[-2:] for day in DAYS[[280, 285]]] == ["|1", "na"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,date,x\nACME,2023-06-30,1\n", "no known_at .* time of publication"),
        ("ticker,known_at,x\nACME,,1\nACME,2023-06-30,1\n", "line 2: .* could be from the future"),
        ("ticker,known_at,x\nACME,2023-06-30 08:00,1\n", "names no time zone"),
        ("ticker,known_at,x\nACME,2023-06-30,1\nACME,2023-06-30,2\n", "line 3: ACME has a second"),
        ("ticker,known_at,x\nACME,2023-06-30,buy\n", "feature_columns"),
        ("ticker,known_at,x\nNOPE,2023-06-30,1\n", "Spell them as the prices do"),
        ("ticker,known_at,x\nACME,2030-06-30,1\n", "no value is known on any formation date"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        with_features(tmp_path, text)


def test_documents_have_a_window_a_mask_and_a_marked_cut(tmp_path):
    (tmp_path / "filings" / "BRIX").mkdir(parents=True)
    texts = {
        f"ACME_{DAYS[280]:%F}_10-K.txt": "Acmetrix sells anvils. " * 9,
        "ACME_2023-01-05.txt": "Too old.",
        f"BRIX/{DAYS[270]:%F}.txt": "Short.",
    }
    for name, text in texts.items():
        (tmp_path / "filings" / name).write_text(text)
    news = [story("ACME", DAYS[281], "Up")]
    job = build(tmp_path, news=news, documents=tmp_path / "filings", document_characters=40)

    def documents(day, ticker, condition="documents"):
        return orjson.loads(line_of(job, day, ticker, condition))["documents"]

    assert documents(DAYS[280], "ACME") == []
    assert documents(DAYS[280], "BRIX") == [{"days": 13, "text": "Short."}]
    [filing] = documents(DAYS[281], "ACME")
    assert (filing["title"], filing["cut"], filing["text"][:8]) == ("10-K", True, "Acmetrix")
    assert "acme" not in line_of(job, DAYS[281], "ACME", "documents+masked").lower()
    assert any("1 of 2 documents were cut" in note for note in job.facts()["cautions"])

    (tmp_path / "filings" / "ACME_latest.txt").write_text("When?")
    with pytest.raises(InputError, match=r"ACME_latest\.txt: its name does not say when"):
        build(tmp_path, documents=tmp_path / "filings")


def test_weekly_and_monthly_formation_take_each_periods_first_session(tmp_path):
    def tasks(**settings):
        return {task.id: task.prompt for task in build(tmp_path, **settings).tasks()}

    daily, weekly, monthly = tasks(), tasks(formation="weekly"), tasks(formation="monthly")
    assert {name[:10] for name in weekly} == {"2024-01-29", "2024-02-05", "2024-02-12"}
    assert weekly.items() <= daily.items()
    assert {name[:10] for name in monthly} == {"2024-02-01"}
    assert "next 21 trading sessions" in monthly["2024-02-01/numerical/1"].messages[1]["content"]


def test_each_variant_asks_the_same_packets_in_its_own_words(tmp_path):
    for name in ("short", "long"):
        (tmp_path / name).write_text(f"Be {name}.\n{{{{ packets }}}}")
    job = build(
        tmp_path, end=START, templates={name: tmp_path / name for name in ("short", "long")}
    )
    short, long, *_ = job.tasks()
    assert (short.id, short.variant, long.variant) == (long.id, "short", "long")
    assert question(short).replace("short", "long") == question(long)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conditions": ["numerical+nwes"]}, "is not a condition"),
        ({"conditions": ["features"]}, "`features` names no file"),
        ({"documents": "x", "conditions": ["numerical"]}, "no condition shows `documents`"),
        ({"formation": "monthly", "holding_days": 5}, "multiple of 21"),
        ({"weights": "value"}, "need market_values"),
        ({"formation": "weekly", "end": None}, "forward run takes no formation"),
        ({"templates": {"sytem": "x"}}, "Extra inputs"),
    ],
)
def test_settings_that_do_not_fit_are_refused(tmp_path, settings, message):
    with pytest.raises(ValidationError, match=re.escape(message)):
        write_study(tmp_path, **settings)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["b/low", "a/low"],
            ["b low identifiable < a low identifiable", "b low masked < a low masked"],
        ),
        (["b", "a"], ["b low identifiable < a low identifiable", "b low masked < a low masked"]),
        (["b@masked", "b@identifiable"], ["b low masked < b low identifiable"]),
        (["a/none@masked", "mine"], ["a none masked < mine"]),
        (["masked", "identifiable"], 3),
        (["c/low", "a/low"], "names no arm or rival. Use one of: a/none@identifiable"),
        (["a/low", "a/low"], "no two arms"),
    ],
)
def test_a_contrast_pairs_arms_that_agree_in_what_it_leaves_out(tmp_path, names, expected):
    models = [
        Model(name=name, provider="openai", model="m", efforts=efforts)
        for name, efforts in (("a", ["none", "low"]), ("b", ["low"]))
    ]
    study = write_study(
        tmp_path,
        news=[story("ACME", DAYS[281], "Up")],
        conditions=["identifiable", "masked"],
        rivals={"mine": "scores.csv"},
        contrasts=[names],
    )
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            declared_contrasts(study, models)
        return
    spelled = [
        " < ".join(s if s == "mine" else "{model} {effort} {condition}".format(**s) for s in pair)
        for pair in declared_contrasts(study, models)
    ]
    assert expected in (spelled, len(spelled))


def test_a_factor_file_is_read_as_the_library_publishes_it(tmp_path):
    daily = FRENCH.format(
        "20240102,   -0.71,    0.15,   0.021\n20240103,   -1.09,  -99.99,   0.021"
    )
    with zipfile.ZipFile(tmp_path / "daily_CSV.zip", "w") as archive:
        archive.writestr("F-F_Research_Data_Factors_daily.CSV", daily.replace("\n", "\r\n"))
    factors = read_factors(tmp_path / "daily_CSV.zip")
    assert factors.loc["2024-01-02"].to_dict() == pytest.approx({"Mkt-RF": -0.0071, "SMB": 0.0015})
    assert pd.isna(factors.loc["2024-01-03", "SMB"]) and not factors.attrs["monthly"]

    years = "\n Annual Factors: January-December \n,Mkt-RF,SMB,RF\n  2024,   19.78,  -11.0,   5.26"
    (tmp_path / "m.csv").write_text(FRENCH.format(f"202401,    0.70,   -5.02,    0.47\n{years}"))
    factors = read_factors(tmp_path / "m.csv")
    assert factors.attrs["monthly"] and list(factors.index) == [pd.Timestamp("2024-01-01")]

    (tmp_path / "m.csv").write_text("SMB;Date\n1,5;31.01.2024\n-2;29.02.2024\n1;28.03.2024\n")
    factors = read_factors(tmp_path / "m.csv")
    assert factors.attrs["monthly"] and factors.loc["2024-01-01", "SMB"] == 0.015
