"""The report's sections on tilts, skill by holding day and free benchmarks."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.checks.benchmarks import (
    rival_effects,
    worth_calling,
)
from effortlab_analysis.cohorts.checks.holding import leak_flags, skill_by_day
from effortlab_analysis.cohorts.checks.tilts import explained_effects, feature_tilts
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rivals import RIDGE_COHORTS
from effortlab_analysis.cohorts.effects.pairs import ARM_HEADINGS, DECIDED
from effortlab_analysis.cohorts.report import tilt_figures as figures
from effortlab_analysis.cohorts.report.power_figures import label, rows_height
from effortlab_analysis.cohorts.report.precision import side_by_side
from effortlab_analysis.report.cells import counted, listed, number
from effortlab_analysis.report.document import Block, Figure, Part, Section, Table


def attribution(portfolios: Portfolios, sharp: pd.DataFrame) -> Part:
    """Say where the returns came from: tilts, holding days, and how free scores did."""
    leaks, effects = leak_flags(portfolios), rival_effects(portfolios)
    worth, explained = worth_calling(effects), explained_effects(portfolios)
    return Part(
        answer=[*_sharp_answer(sharp, explained), *_benchmarks_answer(worth, effects)],
        cautions=[*_leak_cautions(leaks), *_benchmark_cautions(effects)],
        appendix=[
            tilts_section(portfolios, explained),
            holding_section(portfolios, leaks),
            benchmarks_section(effects, worth),
        ],
    )


def tilts_section(portfolios: Portfolios, explained: pd.DataFrame) -> Section:
    tilts = feature_tilts(portfolios)
    blocks: list[Block] = [
        "A tilt is a lean towards stocks that rank high or low on a feature: roughly the mean rank "
        "of the longs less that of the shorts, with ranks from \N{MINUS SIGN}1 to 1. A lasting "
        "tilt is one bet repeated daily, so what it earned may say more about the period than "
        "about the model."
    ]
    if tilts.empty:
        blocks = []
    elif tilts["p"].notna().any():
        blocks.append(_tilt_finding(tilts))
        blocks.append(
            Figure(
                "tilts",
                "Which tilts moved with effort",
                "Blue is a stronger lean towards high ranks than the baseline's, red towards low "
                "ranks. A dot marks a change that survives Holm's correction over all the cells.",
                partial(figures.tilt_map, tilts=tilts),
                rows_height(len(portfolios.study.contrasts)) + 0.6,
            )
        )
    shown = {
        **ARM_HEADINGS,
        "gross_bps_book": "Book",
        "tilts_bps_book": "From tilts",
        "gross_bps": "Stock-specific",
        "tilts_bps": "From tilts",
        "rest_bps": "Rest",
        "rest_low_bps..rest_high_bps": "Rest, 95%",
        "reason": "",
    }
    blocks += [
        Table("tilts", "Each arm's tilts", "One row for each contrast and feature.", tilts),
        Table(
            "explained_effects",
            "How much of each effect the tilts explain",
            "In bps a day before costs. The rest is the stock-specific gain less what the tilts "
            "earned. The tilts are fitted to the weights so far, and never to returns.",
            explained,
            shown if len(tilts) else None,
            page=side_by_side(explained),
        ),
    ]
    return Section("Which kinds of stock reasoning favoured", blocks)


def holding_section(portfolios: Portfolios, leaks: pd.DataFrame) -> Section:
    skill = skill_by_day(portfolios)
    blocks: list[Block] = [
        "An article that is stamped before the open but was written after it describes the first "
        "day's move and no later one. Skill that is there on the first day and mostly gone "
        "afterwards is flagged. News that the market prices within a day leaves the same pattern, "
        "so a flag is no proof. Nor does the lack of one clear a model that remembers the period."
    ]
    if leaks["p"].notna().any():
        flagged = [label(row) for row in leaks[leaks["flagged"]].itertuples()]
        blocks.append(f"Flagged here: {'; '.join(flagged)}." if flagged else "No arm is flagged.")
    blocks += [
        Table("skill_by_day", "Skill by holding day", "One row for each arm and day.", skill),
        Table(
            "leak_flags",
            "The first holding day against the later ones",
            "In bps a day. An arm is flagged if its first day is clearly positive, more than twice "
            "the later days, and different from them after Holm's correction over all arms.",
            leaks,
            {
                **ARM_HEADINGS,
                "first_day_bps": "First day",
                "later_days_bps": "Later days",
                "p_holm": "Holm p",
                "flagged": "Flagged",
                "reason": "",
            },
        ),
    ]
    return Section("Skill by holding day", blocks)


def benchmarks_section(effects: pd.DataFrame, worth: pd.DataFrame) -> Section:
    shown = {
        **ARM_HEADINGS,
        "rival": "Hardest rival",
        "arm_bps": "Arm",
        "rival_bps": "Rival",
        "ci_low_bps..ci_high_bps": "Arm less rival, 95%",
        "verdict": "Verdict",
        "reason": "",
    }
    introduction = (
        "Scores that cost nothing go through the same portfolio and pay the same trading costs. "
        "Momentum buys the winners of the past year (or of the longest span that the study has), "
        "and reversal the past week's losers. Ridge is refitted on each date to the features and "
        f"returns of the cohorts already closed, and starts once there are {RIDGE_COHORTS}. Files "
        "under [study.rivals] join them."
    )
    blocks: list[Block] = [
        *([introduction] if len(effects) else []),
        *_benchmark_notes(effects),
        Table(
            "worth_calling",
            "Each arm against its hardest rival",
            "Net bps a day, before the cost of inference, on the dates where both hold a cohort. "
            "The interval is EWC. The verdict is corrected for the number of comparisons, so it "
            "can be inconclusive where an interval excludes zero.",
            worth,
            shown,
        ),
        Table("rival_effects", "Each arm against each rival", "Net bps a day.", effects),
    ]
    return Section("Against free scores", blocks)


def _tilt_finding(tilts: pd.DataFrame) -> str:
    moved = tilts[tilts["p_holm"] < 0.05]
    if moved.empty:
        return "No tilt clearly moved with effort."
    most = moved.sort_values("change", key=abs).iloc[-1]
    return (
        f"Of {len(tilts):,} tilts, {len(moved):,} clearly moved with effort. The largest change is "
        f"in {most['feature']} ({label(most)}), from {number(most['baseline_tilt'])} to "
        f"{number(most['effort_tilt'])}."
    )


def _benchmark_notes(effects: pd.DataFrame) -> list[str]:
    """Name the untested or leaking rivals, since the table shows only the hardest."""
    notes = []
    for rival, rows in effects.groupby("rival", sort=False):
        if rows["p"].isna().all():
            notes.append(f'The rival "{rival}" is not tested ({rows["reason"].iloc[0]}).')
        if rows["possible_leak"].any():
            notes.append(
                f'The rival "{rival}" earns mostly on the first holding day. Check that each of '
                "its scores was known before the open of the date that it carries."
            )
    return notes


def _names(rows: pd.DataFrame) -> str:
    """Each model and effort once, with its one condition or the number of them."""
    names = []
    for (model, effort), group in rows.groupby(["model", "effort"], sort=False):
        where = group["condition"].iloc[0] if len(group) == 1 else f"{len(group)} conditions"
        names.append(f"{model} {effort} ({where})")
    return listed(names, most=3)


def _sharp_answer(sharp: pd.DataFrame, explained: pd.DataFrame) -> list[str]:
    """Of the book's gain. The stock-specific part only says how far a finding rests on a style."""
    if sharp["all_scores_p"].isna().all():
        return []
    decisions = sharp["all_scores_decision"].where(sharp["all_scores_p_holm"] < 0.05)
    findings = [
        f"{word} for {_names(rows)}"
        for word, decision in (("a gain", "material_benefit"), ("a loss", "harm"))
        if len(rows := sharp[decisions == decision])
    ]
    answer = (
        "What does a sharper test say? Using every score, it finds "
        f"{', and '.join(findings) or 'no clear gain or loss'}"
    )
    if len(sizes := sharp["all_scores_mde_bps"].dropna()):
        size = sizes.median()
        answer += f", and can typically detect {number(size, int(size < 3))} bps a day"
    split = explained[explained["estimator"] == "all_scores"].reset_index(drop=True)
    unclear = (split["rest_low_bps"] <= 0) & (split["rest_high_bps"] >= 0)
    if len(tilted := sharp[decisions.isin(DECIDED) & unclear & (split["explained_share"] > 0.25)]):
        answer += f". For {_names(tilted)} that rests on a style that may stop paying"
    return [f"{answer}."]


def _benchmarks_answer(worth: pd.DataFrame, effects: pd.DataFrame) -> list[str]:
    tested = worth[worth["verdict"] != "not tested"]
    if tested.empty:
        return []
    free = listed(list(dict.fromkeys(effects.loc[effects["p"].notna(), "rival"])))
    winners = tested[tested["verdict"].isin(["beats every rival", "beats those tested"])]
    who = _names(winners) if len(winners) else "no arm"
    losers = int((tested["verdict"] == "loses to a rival").sum())
    lost = f"; {counted(losers, 'arm')} lost to one of them" if losers else ""
    return [
        f"Was the model worth calling? Against free scores ({free}), {who} clearly beat them "
        f"all{lost}."
    ]


def _leak_cautions(leaks: pd.DataFrame) -> list[str]:
    flagged = leaks[leaks["flagged"]]
    if flagged.empty:
        return []
    return [
        f"Possible leak: the skill of {_names(flagged)} is mostly gone after the first holding "
        "day, as it would be if inputs stamped before the open were made after it. Check the "
        "timestamps, or delay the news, before trusting these returns."
    ]


def _benchmark_cautions(effects: pd.DataFrame) -> list[str]:
    names = list(dict.fromkeys(effects.loc[effects["possible_leak"].astype(bool), "rival"]))
    if not names:
        return []
    return [
        f"Possible leak: the scores of {listed(names, most=3)} earn mostly on the first holding "
        "day, as they would if dated by the close that they were made from. Date each score by "
        "the next session."
    ]
