"""The effects by half and quarter of the calendar (section 5.4, appendix I)."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from effortlab_analysis.cohorts.effects.pairs import (
    CONTRAST_HEADINGS,
    Comparisons,
    holm_within,
    pivoted,
)
from effortlab_analysis.report.cells import counted
from effortlab_analysis.report.document import Section, Table
from effortlab_analysis.stats.heterogeneity import heterogeneity
from effortlab_analysis.stats.means import Floats, ewc, most_cautious, newey_west
from effortlab_analysis.stats.paired import FEWEST_DATES

MOST_QUARTERS = 5
"""As many as twelve months can touch."""


def partitions(dates: pd.DatetimeIndex) -> dict[str, NDArray[np.str_]]:
    """Label each return date with its half and quarter: of the calendar, or of a longer study.

    Each period needs an error of its own, which dozens of short ones cannot give.
    """
    years, quarters = dates.year.to_numpy().astype(str), dates.quarter.to_numpy()
    if dates.to_period("Q").nunique() > MOST_QUARTERS:
        return {"halves": _parts(dates, 2, "H"), "quarters": _parts(dates, 4, "Q")}
    return {
        "halves": np.strings.add(years, np.where(quarters > 2, " H2", " H1")),
        "quarters": np.strings.add(np.strings.add(years, " Q"), quarters.astype(str)),
    }


def by_period(diff_bps: Floats, dates: pd.DatetimeIndex, lags: int) -> list[dict[str, Any]]:
    """Each period's own fit, its share of the absolute contributions, and the mean without it."""
    rows = []
    for partition, labels in partitions(dates).items():
        members = {str(period): labels == period for period in np.unique(labels)}
        total = sum(abs(diff_bps[inside].sum()) for inside in members.values())
        for period, inside in members.items():
            own, rest = newey_west(diff_bps[inside], lags), diff_bps[~inside]
            cautious = most_cautious(own, ewc(diff_bps[inside]))
            enough = own.n >= FEWEST_DATES
            rows.append(
                {
                    "partition": partition,
                    "period": period,
                    "return_dates": own.n,
                    "mean_bps": own.mean,
                    "se_bps": own.se,
                    "ci_low_bps": own.ci_low if enough else np.nan,
                    "ci_high_bps": own.ci_high if enough else np.nan,
                    "calibrated_low_bps": cautious.ci_low if enough else np.nan,
                    "calibrated_high_bps": cautious.ci_high if enough else np.nan,
                    "mean_without_bps": rest.mean() if len(rest) else np.nan,
                    "share": abs(diff_bps[inside].sum()) / total if total else np.nan,
                    "reason": None if enough else f"{period} has under {FEWEST_DATES} return dates",
                }
            )
    return rows


def periods_section(comparisons: Comparisons) -> Section:
    study, title = comparisons.study, "Across the calendar"
    fits, tests = [], []
    for contrast in study.contrasts:
        of = comparisons.difference(contrast)
        diff, dates = of.net_bps(comparisons.charge_bps), study.sessions[of.sessions]
        own = by_period(diff, dates, study.settings.lags)
        fits += [contrast._asdict() | row for row in own]
        for partition, labels in partitions(dates).items():
            rows = [row for row in own if row["partition"] == partition]
            tests.append(
                contrast._asdict()
                | {"primary": comparisons.is_primary(contrast), "partition": partition}
                | asdict(heterogeneity(diff, labels, lags=study.settings.lags))
                | {
                    "largest_share": max((row["share"] for row in rows), default=np.nan),
                    "sign_flips": any(row["mean_without_bps"] * diff.sum() < 0 for row in rows),
                }
            )
    if not fits:
        return Section(title, [])
    periods, equality = pd.DataFrame(fits), pd.DataFrame(tests)
    equality["p_holm"] = holm_within(equality, ["primary"])
    introduction = (
        "An effect over the whole study may come from one episode. After Holm's method, "
        f"{int((equality['p_holm'] < 0.05).sum())} of the "
        f"{counted(int(equality['p'].count()), 'test')} that could be made found a difference "
        "between periods. These checks are exploratory."
    )
    return Section(title, [introduction, _periods_table(periods), _heterogeneity_table(equality)])


def _parts(dates: pd.DatetimeIndex, count: int, letter: str) -> NDArray[np.str_]:
    """Runs of equally many return dates, each named for its first."""
    part = np.arange(len(dates)) * count // len(dates)
    firsts = dates[np.searchsorted(part, np.arange(count))]
    return np.array([f"{letter}{i} from {day:%Y-%m-%d}" for i, day in enumerate(firsts, 1)])[part]


def _periods_table(periods: pd.DataFrame) -> Table:
    names = list(periods["period"].unique())
    return Table(
        "periods",
        "The effect by half and quarter, in bps a day",
        "Periods follow the return date, and a study of well over a year is cut into halves and "
        "quarters of its own. They are descriptive, and no replication of the whole. The file has "
        "their intervals, their shares and the effect with each one left out.",
        periods,
        CONTRAST_HEADINGS | {name: name for name in names} | {"reason": ""},
        dict.fromkeys(names, 1),
        page=pivoted(periods, "period", {"mean_bps": "{}"}),
    )


def _heterogeneity_table(equality: pd.DataFrame) -> Table:
    values = {"p": "{}_p", "p_holm": "{}_holm_p", "largest_share": "{}_share", "sign_flips": "{}"}
    higher = "" if equality["primary"].all() else ", and separately across the rest"
    return Table(
        "heterogeneity",
        "Whether the effect differs between periods",
        f"Welch's tests of equal means. Holm's method adjusts across the "
        f"{equality['primary'].sum()} tests of each model's first step{higher}. The largest "
        "quarter is its share of the quarters' absolute contributions. The sign flips if leaving "
        "out one quarter reverses the effect. The file adds the paper's Wald test.",
        equality,
        CONTRAST_HEADINGS
        | {
            "halves_p": "Halves p",
            "halves_holm_p": "Holm p",
            "quarters_p": "Quarters p",
            "quarters_holm_p": "Holm p",
            "quarters_share": "Largest quarter",
            "quarters": "Sign flips",
            "reason": "",
        },
        decimals={"quarters_share": 0},
        percent=["quarters_share"],
        page=pivoted(equality, "partition", values),
    )
