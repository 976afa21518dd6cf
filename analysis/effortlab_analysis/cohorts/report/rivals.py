"""What the report says of free scores: was the model worth calling at all?"""

from dataclasses import dataclass

import pandas as pd

from effortlab_analysis.cohorts.checks.benchmarks import rival_effects, worth_calling
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rivals import RIDGE_COHORTS
from effortlab_analysis.cohorts.effects.pairs import ARM_HEADINGS
from effortlab_analysis.cohorts.report.lead import arms_of
from effortlab_analysis.report.cells import counted, listed, number
from effortlab_analysis.report.document import Block, Part, Section, Table


@dataclass(frozen=True, slots=True)
class Champion:
    """A free score that earned more than every arm, each on the dates that the two share."""

    name: str
    arms: int
    clearly: int
    """Over how many of the arms its lead is too large to be chance."""
    margin_bps: float
    """Its lead over the arm that came closest."""

    @property
    def words(self) -> str:
        return f'the free score "{self.name}" earned more than every arm'


def champion(effects: pd.DataFrame) -> Champion | None:
    """Find the strongest such score in `rival_effects`' table. One that may leak is passed over."""
    found = [
        Champion(str(name), len(rows), len(beaten(rows)), -rows["mean_bps"].max())
        for name, rows in effects.groupby("rival", sort=False)
        if (rows["p"].notna() & (rows["mean_bps"] < 0)).all() and not rows["possible_leak"].any()
    ]
    return max(found, key=lambda each: (each.clearly, each.margin_bps), default=None)


def beaten(effects: pd.DataFrame) -> pd.DataFrame:
    """The rows of `rival_effects`' table in which the arm clearly earned less than the rival."""
    return effects[(effects["mean_bps"] < 0) & (effects["p_holm"] < 0.05)]


def rivals(portfolios: Portfolios) -> Part:
    """Set every arm against the free scores and the user's own."""
    effects = rival_effects(portfolios)
    worth = worth_calling(effects)
    return Part(
        answer=_answer(worth, effects),
        cautions=_benchmark_cautions(effects),
        appendix=[benchmarks_section(effects, worth)],
    )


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
            "The verdict is corrected for the number of comparisons and the interval is not, so it "
            "can be inconclusive where an interval excludes zero.",
            worth,
            shown,
        ),
        Table("rival_effects", "Each arm against each rival", "Net bps a day.", effects),
    ]
    return Section("Against free scores", blocks)


def _answer(worth: pd.DataFrame, effects: pd.DataFrame) -> list[str]:
    tested = worth[worth["verdict"] != "not tested"]
    if tested.empty:
        return []
    question = "Was the model worth calling?"
    if best := champion(effects):
        if best.clearly == best.arms:
            verdict, sure = "No.", "That is too much to be chance."
        elif best.clearly:
            verdict = "Nothing here shows it."
            sure = f"Its lead is clear over {best.clearly} of the {best.arms} arms."
        else:
            verdict, sure = "Nothing here shows it.", "That lead may be chance."
        lead = f"by at least {number(best.margin_bps, 1)} bps a day"
        return [f"{question} {verdict} After trading costs, {best.words}, {lead}. {sure}"]
    free = listed(list(dict.fromkeys(effects.loc[effects["p"].notna(), "rival"])))
    winners = tested[tested["verdict"].isin(["beats every rival", "beats those tested"])]
    who = arms_of(winners) if len(winners) else "no arm"
    losers = int((tested["verdict"] == "loses to a rival").sum())
    lost = f"; {counted(losers, 'arm')} clearly lost to one of them" if losers else ""
    return [f"{question} Against free scores ({free}), {who} clearly beat them all{lost}."]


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


def _benchmark_cautions(effects: pd.DataFrame) -> list[str]:
    names = list(dict.fromkeys(effects.loc[effects["possible_leak"].astype(bool), "rival"]))
    if not names:
        return []
    return [
        f"Possible leak: the scores of {listed(names, most=3)} earn mostly on the first holding "
        "day, as they would if dated by the close that they were made from. Date each score by "
        "the next session."
    ]
