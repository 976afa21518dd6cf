"""The report's sections on tilts and on skill by holding day."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.checks.holding import leak_flags, skill_by_day
from effortlab_analysis.cohorts.checks.tilts import explained_effects, feature_tilts
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.pairs import ARM_HEADINGS, DECIDED
from effortlab_analysis.cohorts.report import tilt_figures as figures
from effortlab_analysis.cohorts.report.lead import arms_of
from effortlab_analysis.cohorts.report.power_figures import label, rows_height
from effortlab_analysis.cohorts.report.precision import side_by_side
from effortlab_analysis.report.cells import number
from effortlab_analysis.report.document import Block, Figure, Part, Section, Table


def attribution(portfolios: Portfolios, sharp: pd.DataFrame) -> Part:
    """Say where the returns came from: which kinds of stock, and which holding days."""
    leaks, explained = leak_flags(portfolios), explained_effects(portfolios)
    tilts = tilts_section(portfolios, explained).followed_by(*_sharp_finding(sharp, explained))
    return Part(
        cautions=_leak_cautions(leaks), appendix=[tilts, holding_section(portfolios, leaks)]
    )


def style_bets(sharp: pd.DataFrame, explained: pd.DataFrame) -> pd.DataFrame:
    """The rows of `sharp_effects` whose effect is clear only until lasting tilts are removed."""
    split = explained[explained["estimator"] == "all_scores"].reset_index(drop=True)
    clear = sharp["all_scores_decision"].isin(DECIDED) & (sharp["all_scores_p_holm"] < 0.05)
    unclear = (split["rest_low_bps"] <= 0) & (split["rest_high_bps"] >= 0)
    return sharp[clear & unclear & (split["explained_share"] > 0.25)]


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


def _sharp_finding(sharp: pd.DataFrame, explained: pd.DataFrame) -> list[str]:
    if sharp["all_scores_p"].isna().all():
        return []
    decisions = sharp["all_scores_decision"].where(sharp["all_scores_p_holm"] < 0.05)
    findings = [
        f"{word} for {arms_of(rows)}"
        for word, decision in (("a gain", "material_benefit"), ("a loss", "harm"))
        if len(rows := sharp[decisions == decision])
    ]
    words = f"The estimate from every score finds {', and '.join(findings) or 'no clear effect'}."
    if len(tilted := style_bets(sharp, explained)):
        words += f" For {arms_of(tilted)} that rests on a style that may stop paying."
    return [words]


def _leak_cautions(leaks: pd.DataFrame) -> list[str]:
    flagged = leaks[leaks["flagged"]]
    if flagged.empty:
        return []
    return [
        f"Possible leak: the skill of {arms_of(flagged)} is mostly gone after the first holding "
        "day, as it would be if inputs stamped before the open were made after it. Check the "
        "timestamps, or delay the news, before trusting these returns."
    ]
