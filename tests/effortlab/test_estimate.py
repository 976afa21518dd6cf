"""Shares from a model's labels, corrected by people's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import effortlab


def labelled(seed=0, rows=20_000, labels=1000, share=0.3, recall=0.7, alarms=0.05):
    rng = np.random.default_rng(seed)
    true = rng.random(rows) < share
    said = rng.random(rows) < np.where(true, recall, alarms)
    table = pd.DataFrame({"said": said, "people": true}).map({True: "angry", False: "calm"}.get)
    table.loc[labels:, "people"] = None
    return table.assign(shop=rng.choice(["north", "south"], rows))


def estimated(table, **more):
    return effortlab.estimate(table, answer="said", label="people", **more)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((210, 35, 90, 665, 4655, 14345), (0.3, 0.279045, 0.320955)),
        ((60, 80, 15, 345, 1300, 3200), (0.153042, 0.125269, 0.180816)),
        ((150, 5, 140, 1705, 7800, 92200), (0.145435, 0.133987, 0.156883)),
    ],
)
def test_a_share_and_its_interval_are_those_of_ppi_python(counts, expected):
    """From ppi_mean_pointestimate and ppi_mean_ci(alpha=0.05) of ppi-python 0.2.3."""
    said, people = ["a", "a", "b", "b", "a", "b"], ["a", "b", "a", "b", None, None]
    table = pd.DataFrame({"said": said, "people": people}).loc[np.repeat(range(6), counts)]
    # It divides variances by n and not n - 1, and takes normal quantiles and not Student's.
    assert list(estimated(table).iloc[0, 2:]) == pytest.approx(expected, abs=2e-4)


def test_a_biased_count_is_corrected_overall_and_in_each_group():
    table = labelled()
    overall = estimated(table)
    assert list(overall) == ["value", "raw_share", "share", "ci_low", "ci_high"]
    angry = overall.set_index("value").loc["angry"]
    assert angry["raw_share"] < angry["ci_low"] < 0.3 < angry["ci_high"]
    south = (
        estimated(pl.from_pandas(table), by="shop").query("shop == 'south'").drop(columns="shop")
    )
    assert (
        south.to_numpy().tolist() == estimated(table.query("shop == 'south'")).to_numpy().tolist()
    )


def test_labels_that_never_disagree_still_allow_for_half_a_rare_class_being_missed():
    table = labelled(labels=300, share=0.01, recall=1, alarms=0)
    assert estimated(table)["ci_high"][0] > 0.02


def test_labels_as_people_type_them_and_rows_without_an_answer():
    table = labelled(rows=2000)
    table.loc[::50, "said"] = None
    typed = table.assign(people=table["people"].str.upper().add(" ").fillna(" "))
    pd.testing.assert_frame_equal(estimated(typed.to_dict("records")), estimated(table))
    assert estimated(table)["raw_share"].sum() == pytest.approx(0.98)


def test_a_group_with_no_labels_has_no_share():
    table = labelled(rows=2000).assign(late=lambda rows: rows.index >= 1000)
    late = estimated(table, by=["late"]).query("late")
    assert late["share"].isna().all()
    assert late[["ci_low", "ci_high"]].to_numpy().tolist() == [[0, 1]] * 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.drop(columns="people"), 'no column "people", only said, shop'),
        (lambda t: t.assign(people=None), "fewer than two labels"),
        (lambda t: t.assign(people=t["people"].str[0]), "Spell the classes alike"),
        (lambda t: t.assign(id=t.index // 2, model=t.index % 2), "an answer of each model"),
    ],
)
def test_a_table_that_would_mislead_is_refused(change, words):
    with pytest.raises((effortlab.InputError, effortlab.AnalysisError), match=words):
        estimated(change(labelled(rows=2000)))
