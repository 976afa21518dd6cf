"""Tables of a family of pairs beside its effects: what each arm earned, and the sharp estimate."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.checks import figures
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import JOINT
from effortlab_analysis.cohorts.report.effects import PAIR
from effortlab_analysis.cohorts.report.precision import SHARP_READING, SHARP_TITLE
from effortlab_analysis.report.document import Figure, Section, Table


def sharp_pairs_section(rows: pd.DataFrame) -> Section:
    """Show the columns of `contrasts.csv` that are estimated from every score."""
    title = "Each pair, from every score"
    if rows["reason"].notna().all():
        return Section(title, [])
    columns = [name for name in rows.columns if name.startswith(("all_scores_", "sharp_"))]
    table = Table(
        "sharp_contrasts",
        SHARP_TITLE,
        SHARP_READING,
        rows[[*PAIR, *columns]],
        PAIR
        | {"all_scores_mean_bps": "Book's gain"}
        | {"all_scores_ci_low_bps..all_scores_ci_high_bps": "95% interval"}
        | {"sharp_mean_bps": "Stock-specific"}
        | {"sharp_ci_low_bps..sharp_ci_high_bps": "95% interval"},
    )
    return Section(title, [table])


def levels_table(
    family: Family, levels: pd.DataFrame, name: str = "arms", joint: pd.DataFrame | None = None
) -> Table:
    """Tabulate what each arm earned. Intervals are shown only if `joint` ones are given."""
    settings = family.study.settings
    against = " beyond the benchmark" if settings.long_only else ""
    priced = {"cost_usd": "Answers in all ($)"} if (levels["cost_usd"] > 0).any() else {}
    return Table(
        name,
        f"What each arm earned{against}, in bps a day",
        "Net is after trading and borrowing costs. Turnover is half of what is bought and sold in "
        "a day, as a share of capital.",
        levels,
        {"arm": "Arm", "return_dates": "Days", "gross_bps": "Gross", "net_bps": "Net"}
        | ({} if joint is None else JOINT)
        | {"sharpe": "Yearly Sharpe", "turnover": "Daily turnover"}
        | priced
        | ({} if joint is None else {"reason": ""}),
        decimals={"cost_usd": 2, "sharpe": 1, "gross_bps": 1, "net_bps": 1},
        percent=["turnover"],
        page=None if joint is None else levels.join(joint),
    )


def paths_figure(family: Family) -> Figure:
    return Figure(
        "arm_returns",
        "Cumulative net return of each arm",
        "Lines drift apart by chance too, so judge a gap by its interval and not by eye.",
        partial(figures.paths, net_bps={family.name(a): family.net(a) for a in family.arms}),
        height_inches=3.0,
    )
