"""From a store with known contents to the report's tables and words."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from effortlab_analysis.cohorts.checks.periods import partitions
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import load_study
from effortlab_analysis.cohorts.effects.power import power
from effortlab_analysis.cohorts.report.assemble import report
from effortlab_analysis.cohorts.study import cohort_report as analyze
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import trading_days
from effortlab_analysis.report.document import Table
from effortlab_analysis.stats.heterogeneity import heterogeneity
from tests.analysis.cohorts.stores import HISTORY, RUN, trial
from tests.wording import wording

PAIR = {"m": {"none": 0, "low": 0}}
ARM = ["model", "condition", "effort"]


def reported(made, **options):
    return report(load_study(made.store(), RUN), **options)


def one(rows, **labels):
    (row,) = rows[np.all([rows[k] == v for k, v in labels.items()], axis=0)].to_dict("records")
    return row


def words(result):
    return " ".join([result.headline, *result.answer, *result.cautions])


@pytest.fixture(scope="module")
def made():
    skills = {
        "keen": {"none": 0, "low": 0.8},
        "flat": {"none": 0.1, "low": 0.1, "high": 0.1, "max": 0.1},
        "dull": {"minimal": 0.8, "low": 0},
    }
    audit = [*range(10, 22), *range(60, 72)]
    return trial(skills, dates=130, audit=audit, conditions=["numerical", "masked"], seed=1)


@pytest.fixture(scope="module")
def result(made):
    return reported(made, draws=True)


@pytest.fixture(scope="module")
def tables(result):
    return result.tables


def test_the_wording_is_as_last_reviewed(result, snapshot):
    assert wording(result) == snapshot


def test_the_answer_tells_help_harm_and_nothing_apart(result, tables):
    assert result.headline == (
        "More reasoning paid for keen, and did harm for dull; the study could not tell for flat"
    )
    supported = tables["effects"].groupby("model")["supported"].agg(["sum", "size"])
    assert supported.T.to_dict("list") == {"keen": [2, 2], "dull": [2, 2], "flat": [0, 6]}
    assert [text.split("?")[0] for text in result.answer] == [
        "Did reasoning pay",
        "How sure is that",
        "What did it cost",
    ]


def test_five_short_sections_stand_open_and_the_rest_is_an_appendix(result):
    assert [section.title for section in result.sections] == [
        "The effect",
        "What it cost",
        "How sure we are",
        "Could hindsight explain it?",
        "What to do next",
    ]
    assert result.sections[0].blocks[0].endswith("clear gain or loss in 4 of 10 comparisons.")
    blocks = [block for section in result.sections for block in section.on_page]
    assert len([block for block in blocks if not isinstance(block, str)]) == 3
    assert sum(len(block.split()) for block in blocks if isinstance(block, str)) < 450
    steps = " ".join(result.sections[-1].blocks)
    for advice in "higher effort for keen", "lower effort for dull", "no conclusion for flat":
        assert advice in steps


def test_the_main_text_has_one_family_of_tests_and_only_joint_intervals(result, tables):
    shown = [b for s in result.sections for b in s.on_page if isinstance(b, Table)]
    intervals = [(table.name, key) for table in shown for key in table.shown if ".." in key]
    assert intervals == [("effects", "joint_low_bps..joint_high_bps")]
    rows = tables["effects"]
    assert list(rows["supported"]) == list(rows.eval("joint_low_bps > 0.25 or joint_high_bps < 0"))
    # An interval that is shared among ten holds zero exactly where ten times its p is above 5%.
    holds_zero = rows.eval("joint_low_bps < 0 < joint_high_bps")
    assert list(holds_zero) == list(10 * rows["calibrated_p"] > 0.05)
    margin = rows["joint_high_bps"] - rows["mean_bps"]
    cosine = (rows["ewc_high_bps"] - rows["mean_bps"]) / stats.t.ppf(0.975, 10)
    widest = np.maximum(stats.norm.ppf(0.9975) * rows["se_bps"], stats.t.ppf(0.9975, 10) * cosine)
    assert list(margin) == pytest.approx(list(widest))


def test_every_file_with_a_p_value_has_its_test_named(tables):
    tested = {f"{name}.csv" for name, rows in tables.items() if {"p", "ci_low_bps"} & set(rows)}
    assert tested <= set(tables["tests"]["file"])


def test_a_day_behind_a_difference_shows_what_its_stock_made_on_that_day(tables):
    days = tables["contrast_days"]
    assert (days["day_bps"] * days["stock_day_bps"] > 0).all()
    net = tables["daily"].query("model == 'keen' and condition == 'masked'")
    net = net.pivot(index="return_date", columns="effort", values="net_bps")
    ours = days.query("arm == 'keen/low@masked' and baseline == 'keen/none@masked'")
    assert list(ours["day_bps"]) == pytest.approx(list((net["low"] - net["none"]).nlargest(5)))


def test_the_report_and_power_agree_on_what_can_be_detected(made, result, tables):
    found = power(Portfolios(load_study(made.store(), RUN)), 5)
    now = found.designs.query("estimator == 'book' and dates == 130 and generations == 1")
    assert list(tables["effects"]["mde_bps"]) == list(now["mde_bps"])
    found = power(Portfolios(load_study(made.store(), RUN)), 10)
    needed = found.cheapest.query("estimator == 'book' and model == 'flat'")["dates_needed"].max()
    assert f"To detect 10 bps a day would take about {trading_days(needed)}" in result.answer[1]


def test_a_small_study_could_not_tell_and_says_what_size_would():
    result = reported(trial(PAIR, dates=30))
    assert result.headline == "This study could not tell whether more reasoning pays"
    (days,) = re.findall(r"would take about ([\d,]+) trading days", words(result))
    assert 30 < int(days.replace(",", "")) <= 2500


def test_a_smaller_loss_is_not_said_to_have_paid():
    result = reported(trial({"m": {"none": -3, "low": -0.5}}, dates=60))
    row = one(result.tables["effects"], model="m")
    assert row["supported"] and row["baseline_net_bps"] < row["net_bps"] < 0
    assert result.headline == "More reasoning only cut the losses of m"
    assert f"both portfolios lost money: {-row['net_bps']:.1f} bps a day" in result.answer[0]
    assert result.sections[-1].blocks[0].startswith("Trade neither")


def test_the_protocol_names_the_data_by_its_hash(tables):
    assert one(tables["input_files"], file="prices.parquet")["sha256"] == "1" * 64


def test_the_public_tables_lead_with_their_fixed_columns(tables):
    assert ",".join(tables["daily"]).startswith(
        "model,condition,effort,return_date,gross_bps,traded,net_bps"
    )
    assert ",".join(tables["effects"]).startswith(
        "model,condition,effort,baseline,return_dates,mean_bps,se_bps,ci_low_bps,ci_high_bps,p,"
        "p_holm,decision"
    )


def test_daily_returns_follow_from_the_holdings_and_the_prices(made, tables):
    held = tables["holdings"].query("model == 'keen' and condition == 'masked' and effort == 'low'")
    sessions = list(made.returns["date"].unique())
    days = pd.concat(
        held.query("generation == 1").assign(
            age=age,
            date=lambda h, age=age: [sessions[sessions.index(d) + age] for d in h.formation_date],
        )
        for age in range(5)
    ).merge(made.returns, on=["date", "ticker"])
    days["earned"] = days["weight"] * days["open_to_close"].where(
        days["age"] == 0, days["close_to_close"]
    )
    by_date = days.groupby("date")
    gross = 1e4 * by_date["earned"].sum() / by_date["formation_date"].nunique()
    daily = tables["daily"].query("model == 'keen' and condition == 'masked' and effort == 'low'")
    assert list(daily["return_date"]) == list(gross.index[4:])
    assert list(daily["gross_bps"]) == pytest.approx(list(gross[4:]))
    assert list(daily["net_bps"]) == pytest.approx(
        list(gross[4:] - 10 * daily["traded"].to_numpy())
    )


def test_every_view_of_an_effect_has_the_same_mean(tables):
    means = tables["daily"].groupby(ARM)["net_bps"].mean()
    for row in tables["effects"].to_dict("records"):
        key = {name: row[name] for name in ARM}
        expected = (
            means[tuple(key.values())] - means[row["model"], row["condition"], row["baseline"]]
        )
        halves = tables["periods"].merge(pd.DataFrame([key])).query("partition == 'halves'")
        assert [
            row["mean_bps"],
            one(tables["cost_sensitivity"], **key, cost_bps=10)["mean_bps"],
            one(tables["widths"], **key, names_per_side=3)["mean_bps"],
            one(tables["failure_analyses"], **key, analysis="complete dates")["mean_bps"],
            one(tables["curve"], **key, sample="whole study")["mean_bps"],
            np.average(halves["mean_bps"], weights=halves["return_dates"]),
        ] == pytest.approx([expected] * 6)


def test_cohort_contributions_reconcile_to_net_returns(tables):
    totals = [list(tables[name].groupby(ARM)["net_bps"].sum()) for name in ("cohorts", "daily")]
    assert totals[0] == pytest.approx(totals[1], abs=1e-9)


def test_holm_runs_across_conditions_and_then_across_the_study(tables):
    effects = tables["effects"]
    for _, family in effects.groupby(["model", "effort"]):
        assert family["p_holm"].min() == pytest.approx(min(1, 2 * family["p"].min()))
    assert effects["p_holm_all"].min() == pytest.approx(
        10 * effects["calibrated_p"].min(), rel=1e-9, abs=0
    )


def test_adjacent_steps_add_up_to_the_whole_curve(tables):
    for (condition, sample), steps in tables["adjacent"].groupby(["condition", "sample"]):
        top = one(tables["curve"], effort="max", condition=condition, sample=sample)
        assert list(steps["effort"]) == ["low", "high", "max"]
        assert steps["mean_bps"].sum() == pytest.approx(top["mean_bps"])


def test_the_chain_stops_once_a_step_is_resolved():
    skills = {"resolved": {"none": 0, "low": 2, "max": 2}, "open": {"none": 0, "low": 0, "max": 0}}
    chain = reported(trial(skills)).tables["chain"]
    steps = [("none", "low"), ("low", "max"), ("none", "max")]
    assert list(zip(chain["baseline"], chain["effort"], strict=True)) == steps * 2
    assert list(chain["decision"][[0, 3]]) == ["material_benefit", "inconclusive"]
    assert list(chain["reached"]) == [True, False, True, True, True, True]


def test_a_declared_chain_is_followed_and_checked():
    chain = reported(trial(PAIR, confirmatory_chain={"m": [["low", "none"]]})).tables["chain"]
    assert chain[["baseline", "effort"]].to_numpy().tolist() == [["low", "none"]]
    with pytest.raises(AnalysisError, match=r'confirmatory_chain names the effort "max"'):
        reported(trial(PAIR, confirmatory_chain={"m": [["none", "max"]]}))


def test_generations_are_averaged_within_dates_and_add_none(tables):
    rows = tables["generation_effects"]
    assert set(rows["return_dates"]) == {2 * (12 + 4) - 4}
    wide = rows.pivot(index=ARM, columns="estimate", values="mean_bps")
    assert list(wide["average"]) == pytest.approx(list(wide.filter(like="generation").mean(axis=1)))


def test_the_ensemble_effect_is_that_of_a_study_of_the_mean_signals(made, tables):
    audited = made.scores.query("model == 'keen' and condition == 'masked'")
    audited = audited[audited["formation_date"].isin(pd.to_datetime(made.facts["audit_dates"]))]
    signals = audited["score"] * (0.5 + 0.5 * audited["confidence"])
    mean = signals.groupby([audited[k] for k in ("effort", "formation_date", "asset")]).transform(
        "mean"
    )
    scores = audited.assign(score=mean, confidence=1.0).query("generation == 1")
    settings = made.settings | {"conditions": ["masked"]}
    alone = replace(made, skills={"keen": made.skills["keen"]}, settings=settings, scores=scores)
    ensemble = one(
        tables["generation_effects"], model="keen", condition="masked", estimate="ensemble"
    )
    assert ensemble["mean_bps"] == pytest.approx(reported(alone).tables["effects"]["mean_bps"][0])


def test_agreement_matches_sets_and_scipy(made, tables):
    arm = "model == 'keen' and condition == 'masked' and effort == 'low'"
    scores = (
        made.scores.query(arm)
        .eval("signal = score * (0.5 + 0.5 * confidence)")
        .round({"signal": 12})
    )
    rho, jaccard = [], []
    for date in made.facts["audit_dates"]:
        day = scores[scores["formation_date"] == date].pivot(
            index="asset", columns="generation", values="signal"
        )
        ranked = {g: list(day[g].sort_values(kind="stable").index) for g in day}
        tails = {g: set(order[:3] + order[-3:]) for g, order in ranked.items()}
        for a, b in combinations(day, 2):
            rho.append(stats.spearmanr(day[a], day[b])[0])
            jaccard.append(len(tails[a] & tails[b]) / len(tails[a] | tails[b]))
    row = one(tables["agreement"], model="keen", condition="masked", effort="low")
    assert (row["spearman"], row["tail_jaccard"]) == pytest.approx((np.mean(rho), np.mean(jaccard)))


def test_diagnostics_are_the_means_of_the_primary_replies(made, tables):
    replies = made.scores[made.where(model="dull", condition="masked", effort="low", generation=1)]
    row = one(tables["diagnostics"], model="dull", condition="masked", effort="low")
    expected = replies["confidence"].mean(), replies["score"].std(ddof=0), 0.5
    assert (row["confidence"], row["score_sd"], row["materiality"]) == pytest.approx(expected)


def test_the_kept_draws_give_the_printed_intervals(tables):
    drawn = tables["bootstrap"][tables["bootstrap"]["reason"].isna()]
    ends = tables["bootstrap_draws"][drawn["series"]].quantile([0.025, 0.975]).T
    assert ends.to_numpy() == pytest.approx(drawn[["ci_low_bps", "ci_high_bps"]].to_numpy())
    assert (drawn["ci_low_bps"] < drawn["mean_bps"]).all()
    assert (drawn["mean_bps"] < drawn["ci_high_bps"]).all()
    assert "blocks of 20 need 60 return dates" in set(tables["bootstrap"]["reason"])


def test_only_a_supported_gain_has_a_break_even_capital(tables):
    costs = tables["inference_costs"]
    keen = one(costs, model="keen", condition="masked")
    # Two tasks a date, each 1,000 reasoning tokens dearer at $1 a million.
    assert keen["extra_usd_a_day"] == pytest.approx(0.002)
    assert keen["inference_bps"] == pytest.approx(1e4 * 0.002 * 130 / 1e6)
    assert keen["break_even_usd"] * keen["mean_bps"] / 1e4 == pytest.approx(0.002)
    assert set(costs.dropna(subset="break_even_usd")["model"]) == {"keen"}


def test_a_benefit_that_only_the_papers_rule_finds_is_not_claimed():
    result = reported(trial({"m": {"none": 0, "low": 0.2}}, seed=1))
    effect = one(result.tables["effects"], model="m")
    assert (effect["paper_decision"], effect["decision"]) == ("material_benefit", "inconclusive")
    assert "could not tell" in result.headline


def test_the_words_speak_of_more_reasoning_whichever_effort_is_the_baseline():
    result = reported(trial({"m": {"high": 2, "low": 0}}))
    assert one(result.tables["effects"], effort="low", baseline="high")["decision"] == "harm"
    assert result.headline == "More reasoning paid for m"
    assert "not the lowest effort" in words(result)


def test_the_half_convention_halves_the_charge():
    daily = reported(trial(PAIR, cost_convention="half")).tables["daily"]
    assert list(daily["gross_bps"] - daily["net_bps"]) == pytest.approx(list(5 * daily["traded"]))


def test_failed_tasks_are_imputed_counted_and_removed_from_both_arms():
    made = trial(PAIR)
    made.scores.loc[made.where(7, effort="low", chunk=1), "state"] = "invalid"
    made.scores.loc[made.where(20, effort="none", chunk=2), "state"] = "rejected"
    result = reported(made)
    tables = result.tables
    assert tables["failures"][["invalid", "rejected"]].to_numpy().tolist() == [[0, 1], [1, 0]]
    assert list(tables["diagnostics"]["imputed"]) == [8, 8]
    assert "1 invalid and 1 rejected" in words(result)
    analyses = tables["failure_analyses"].set_index("analysis")
    assert list(analyses["cohorts"]) == [40, 38, 40]

    removals = {
        "complete dates": made.where(7) | made.where(20),
        "matched chunks": made.where(7, chunk=1) | made.where(20, chunk=2),
    }
    for name, removed in removals.items():
        never_asked = reported(replace(made, scores=made.scores[~removed])).tables["effects"]
        assert analyses["mean_bps"][name] == pytest.approx(never_asked["mean_bps"][0])


def test_ties_fallbacks_delistings_and_missing_prices_are_counted():
    made = trial({"m": {"none": 0}})
    made.scores["score"] = 0.0
    made.scores.loc[made.where(3), "abstain"] = True
    always_short = made.members.sort_values("asset")["ticker"].iloc[0]
    rows = made.returns[made.returns["ticker"] == always_short].index
    made.returns.loc[rows[HISTORY + 42 :], "delisted"] = True
    made.returns.loc[rows[HISTORY + 43], "close_to_close"] = np.nan
    made.facts["cautions"] = ["The panel holds survivors only."]
    result = reported(made)
    row = one(result.tables["positions"], model="m")
    names = ["positions", "tied", "fallback_dates", "delisted", "unpriced_days"]
    assert [row[name] for name in names] == [240, 240, 1, 2, 1]
    for said in ("tie rule", "2 positions met a delisting", "1 position-day", "survivors only"):
        assert said in words(result)


def test_pending_tasks_are_refused_and_counted():
    made = trial(PAIR)
    made.scores.loc[made.where(0) | made.where(1, effort="low", chunk=1), "state"] = "pending"
    with pytest.raises(AnalysisError, match="has 5 pending tasks of 160"):
        analyze(made.store(), RUN)


def test_an_unknown_run_is_refused():
    con = trial(PAIR, dates=2).store()
    with pytest.raises(AnalysisError, match=r'no run named "other" \(it has: trial\)'):
        analyze(con, "other")


def test_cohorts_that_outlast_the_prices_count_as_far_as_they_traded():
    made = trial(PAIR)
    made.returns = made.returns[made.returns["date"] < made.members["formation_date"].max()]
    result = reported(made)
    assert one(result.tables["effects"], model="m")["return_dates"] == 39 - 4
    assert "last 5 cohorts" in words(result)


def test_unpriced_replies_are_unknown_and_not_free():
    con = trial(PAIR).store()
    con.execute("UPDATE log_attempts SET cost_usd = NULL, reasoning_tokens = NULL")
    result = report(load_study(con, RUN))
    assert result.tables["usage"][["cost_usd", "reasoning_tokens"]].isna().all(axis=None)
    assert "No price is known" in words(result)
    assert "$" not in words(result)


def test_repairs_amendments_and_doubtful_treatments_reach_the_report():
    made = trial(PAIR)
    made.scores["tokens"] = 0
    con = made.store()
    con.execute(
        """
        UPDATE log_verdicts SET state = 'repaired', repairs = '[{"rule": "fence", "detail": ""}]'
        WHERE key = (SELECT min(key) FROM log_verdicts);
        INSERT INTO log_revisions SELECT * REPLACE (
            recorded_at + INTERVAL 1 DAY AS recorded_at, 'substantive' AS change, 'legs' AS detail
        ) FROM log_revisions
        """
    )
    result = report(load_study(con, RUN))
    assert one(result.tables["repairs"], rule="fence")["tasks"] == 1
    assert one(result.tables["amendments"], kind="substantive")["detail"] == "legs"
    assert "Treatment in doubt: m at effort low" in words(result)
    assert "1 substantive amendment" in words(result)


def test_ten_years_of_noise_do_not_differ_between_periods():
    dates, rng = pd.bdate_range("2015-01-01", periods=2410), np.random.default_rng(0)
    quarters = partitions(dates)["quarters"]
    assert pd.Series(quarters).value_counts().tolist() == [603, 603, 602, 602]
    assert quarters[0] == "Q1 from 2015-01-01"
    # Over the 38 calendar quarters, about a quarter of these would be rejected.
    rejected = [heterogeneity(rng.normal(size=2410), quarters).p < 0.05 for _ in range(200)]
    assert np.mean(rejected) < 0.1
    assert partitions(dates[40:290])["quarters"][[0, -1]].tolist() == ["2015 Q1", "2016 Q1"]


@pytest.mark.parametrize(
    "notes",
    [
        {"Worded anyhow.": "filler_bars", "Filler bars, in other words.": "survivors_only"},
        ["Filler bars (no volume), read as days without a price: 4.", "Anything else."],
    ],
    ids=["by kind", "format 1"],
)
def test_routine_notes_on_the_data_leave_the_first_screen_for_the_protocol(notes):
    made = trial(PAIR, dates=1)
    routine, grave = made.facts["cautions"] = notes
    result = reported(made)
    assert grave in result.cautions
    assert routine not in result.cautions
    assert result.tables["data_notes"]["note"].tolist() == [routine]


def test_only_doubtful_returns_that_were_held_reach_the_first_screen():
    made = trial(PAIR)
    made.scores["score"] = made.scores["asset"].rank(method="dense") / 20
    made.scores["confidence"] = 1.0
    ordered = made.members.sort_values("asset")["ticker"].unique()
    short, unheld, day = ordered[0], ordered[8], f"{made.members['formation_date'].max():%Y-%m-%d}"
    moves = [(short, day, -0.7), (unheld, day, 0.9), (short, "2023-10-05", 0.5)]
    listed = [dict(zip(("ticker", "date", "move"), move, strict=True)) for move in moves]
    made.facts["panel"] = {"largest_moves": listed[:2], "jumps": listed[2:]}
    made.facts["cautions"] = ["Large moves kept as real returns, because they look it: all three."]
    result = reported(made)
    (caution,) = (line for line in result.cautions if "doubtful" in line)
    assert f"1 doubtful return, which nobody has confirmed: {short} on {day} (\u221270%)" in caution
    assert list(result.tables["doubtful_returns"]["held"]) == [False, True, False]
    assert "real returns" not in words(result) and "data_notes" not in result.tables


def test_a_copy_that_reuses_earlier_answers_does_not_read_as_preregistered():
    def claims_to_be_first(result):
        (protocol,) = (b for b in result.blocks if getattr(b, "name", "") == "protocol")
        return "before the first request" in protocol.how_to_read

    con = trial(PAIR, dates=2).store()
    assert claims_to_be_first(report(load_study(con, RUN)))
    con.execute(
        """
        UPDATE log_attempts SET run = 'first look', received_at = '2025-01-01';
        INSERT INTO log_revisions SELECT * REPLACE (
            'first look' AS run, json_merge_patch(settings, '{"study": {"legs": 2}}') AS settings
        ) FROM log_revisions
        """
    )
    result = report(load_study(con, RUN))
    assert '8 answers had been bought, by the run "first look"' in words(result)
    assert "study.legs was 2 and is now 3" in words(result)
    assert not claims_to_be_first(result)
