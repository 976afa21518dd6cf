"""A family of contrasts in words and tables: as a report's lead, or as a part of its appendix."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.effects.family import Family, masking_sign
from effortlab_analysis.cohorts.report import figures
from effortlab_analysis.cohorts.report.effects import finding, findings_column
from effortlab_analysis.cohorts.report.precision import size_needed
from effortlab_analysis.report.cells import counted, listed, number, span
from effortlab_analysis.report.contrasts import relative_price
from effortlab_analysis.report.document import Block, Figure, Section, Table

PAIR = {"arm": "Arm", "baseline": "Baseline"}
INTERVAL = {"ci_low_bps..ci_high_bps": "95% interval"}
MOST_DRAWN = 40
MOST_TOLD = 3
_WHAT = {"model": "models", "prompt": "prompts", "condition": "inputs", "effort": "efforts"}


def headline(rows: pd.DataFrame) -> str:
    won = _winners(rows)
    if won.empty:
        compared = listed(list(dict.fromkeys(_WHAT.get(kind, "signals") for kind in _kinds(rows))))
        if (rows["decision"] == "no_material_benefit").all():
            return f"None of the {compared} did better than its baseline by enough to matter"
        return f"This study could not tell the {compared} apart"
    best = won.iloc[0]
    verb = "beat" if best["net_bps"] > 0 else "lost less than"
    more = f", one of {len(won)} clear differences" if len(won) > 1 else ""
    return f"{best['arm']} {verb} {best['baseline']}{more}"


def answer(family: Family, rows: pd.DataFrame) -> list[str]:
    tested, won = rows[rows["reason"].isna()], _winners(rows)
    reasons = "; ".join(dict.fromkeys(rows["reason"].dropna()))
    if tested.empty:
        return [f"Which did better? No comparison can be tested ({reasons})."]
    rest = tested[~tested["supported"]]
    told = [_told(row) for _, row in won.head(MOST_TOLD).iterrows()]
    if len(won) > MOST_TOLD:
        told.append(f"The table has {len(won) - MOST_TOLD} more.")
    if len(rest):
        subject = f"In {counted(len(rest), 'other comparison')}, the" if told else "The"
        told += [
            *([] if told else ["The study could not tell."]),
            f"{subject} estimated difference is {span(rest['mean_bps'], signed=True)} bps a day, "
            "which may be chance.",
        ]
    if reasons:
        told.append(f"{len(rows) - len(tested)} more could not be tested ({reasons}).")
    sure = [f"The evidence is {span(tested['rows'], 0)} trading days"]
    sure[0] += f", and each finding allows for {len(rows)} comparisons." if len(rows) > 1 else "."
    if len(won):
        best = won.iloc[0]
        sure.append(
            f"A 95% interval puts the lead of {best['arm']} between "
            f"{number(best['ci_low_bps'], 1)} and {number(best['ci_high_bps'], 1)} bps a day."
        )
    found = family.pilots() if len(rest) else {}
    if untold := [found[pair] for row in rest.index if (pair := family.pairs[row]) in found]:
        sure.append(size_needed(untold, family.study.settings.threshold_bps))
    return [
        f"Which did better? {' '.join(told)} A basis point (bp) is 0.01%.",
        f"How sure is that? {' '.join(sure)}",
    ]


def effect_section(family: Family, rows: pd.DataFrame, title: str) -> Section:
    settings = family.study.settings
    which = "that the manifest declared" if family.declared else "that differ in one thing"
    blocks: list[Block] = [
        f"Each {_PERIODS[settings.formation]}, every arm scores the same stocks, and a portfolio "
        f"{settings.described}. An effect is the daily difference between two such portfolios, "
        f"after costs. These are the pairs {which}. {finding(rows)}"
    ]
    if len(rows) <= MOST_DRAWN:
        blocks.append(
            Figure(
                "contrast_forest",
                "Each arm's net return less its baseline's",
                "Bars are 95% intervals, and a filled marker is a clear gain or loss.",
                partial(figures.forest, rows=rows, threshold_bps=settings.threshold_bps),
                height_inches=0.8 + 0.22 * len(rows),
            )
        )
    table = Table(
        "contrasts",
        "Each pair's net returns and their difference, in bps a day",
        f"A gain must be clearly above {settings.threshold_bps:g}, and a gain or loss must survive "
        "the correction for the number of rows in this table.",
        rows,
        PAIR
        | {"net_bps": "Arm earns", "baseline_net_bps": "Baseline earns", "mean_bps": "Effect"}
        | INTERVAL
        | {"finding": "Finding", "reason": ""},
        page=rows.assign(finding=findings_column(rows)),
    )
    return Section(title, [*blocks, table])


def certainty_section(rows: pd.DataFrame) -> Section:
    if rows["reason"].notna().all():
        return Section("How sure we are", [])
    columns = [name for name in rows.columns if name.startswith(("all_scores_", "sharp_"))]
    return Section(
        "How sure we are",
        [
            "Could it be luck? If no arm were better, at most one study in twenty would show a "
            "clear gain or loss in any comparison. The evidence is the number of trading days, "
            "however many stocks were scored.",
            Table(
                "sharp_contrasts",
                "The effect estimated from every score, in bps a day",
                "The book's gain estimates the same effect from the rank of every stock, and so "
                "more precisely. The stock-specific gain leaves out what came from stocks that "
                "move together.",
                rows[[*PAIR, *columns]],
                PAIR
                | {"all_scores_mean_bps": "Book's gain"}
                | {"all_scores_ci_low_bps..all_scores_ci_high_bps": "95% interval"}
                | {"sharp_mean_bps": "Stock-specific"}
                | {"sharp_ci_low_bps..sharp_ci_high_bps": "95% interval"},
            ),
        ],
    )


def masking(family: Family, rows: pd.DataFrame) -> list[str]:
    """The direct test of hindsight, if the family has it: the same texts without their names."""
    signs = pd.Series([masking_sign(pair) for pair in family.pairs], rows.index, dtype=float)
    tested = rows[(signs != 0) & rows["reason"].isna()]
    if tested.empty:
        return []
    change = tested["mean_bps"] * signs[tested.index]
    lower = int((tested["supported"] & (change < 0)).sum())
    return [
        f"Hiding the names changed the return by {span(change, signed=True)} bps a day. It clearly "
        f"lowered it, as memory would, in {lower or 'none'} of {counted(len(tested), 'pair')}."
    ]


def levels_table(family: Family, levels: pd.DataFrame, name: str = "arms") -> Table:
    settings = family.study.settings
    against = " beyond the benchmark" if settings.long_only else ""
    priced = {"cost_usd": "Answers ($)"} if (levels["cost_usd"] > 0).any() else {}
    return Table(
        name,
        f"What each arm earned{against}, in bps a day",
        "Net is after trading and borrowing costs. Turnover is half of what is bought and sold in "
        "a day, as a share of capital.",
        levels,
        {"arm": "Arm", "gross_bps": "Gross", "net_bps": "Net"}
        | INTERVAL
        | {"sharpe": "Sharpe", "turnover": "Turnover"}
        | priced
        | {"reason": ""},
        decimals={"cost_usd": 2, "sharpe": 1},
        percent=["turnover"],
    )


def paths_figure(family: Family) -> Figure:
    return Figure(
        "arm_returns",
        "Cumulative net return of each arm",
        "Lines drift apart by chance too, so judge a gap by its interval and not by eye.",
        partial(figures.paths, net_bps={family.name(a): family.net(a) for a in family.arms}),
        height_inches=3.0,
    )


def next_steps(rows: pd.DataFrame) -> list[str]:
    won, steps = _winners(rows), []
    if len(paying := won[(won["net_bps"] > 0) & ~won["arm"].isin(won["baseline"])]):
        steps.append(f"Prefer {listed(list(paying['arm'] + ' to ' + paying['baseline']), 4)}.")
    if len(losing := won[won["net_bps"] <= 0]):
        steps.append(
            f"Do not trade {listed(list(dict.fromkeys(losing['arm'])), 4)}: it lost money."
        )
    if untold := int((~rows["supported"] & (rows["decision"] != "no_material_benefit")).sum()):
        steps.append(
            f"Draw no conclusion from {counted(untold, 'comparison')}. More dates would sharpen "
            "them, and so would declaring fewer contrasts in the next study."
        )
    return steps


_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month"}


def _kinds(rows: pd.DataFrame) -> list[str]:
    return [kind for kinds in rows["kind"] for kind in kinds.split("+")]


def _winners(rows: pd.DataFrame) -> pd.DataFrame:
    """The clear differences, largest first, each turned so that `arm` did better."""
    clear = rows[rows["supported"]]
    swaps = {"arm": "baseline", "net_bps": "baseline_net_bps", "cost_usd": "baseline_cost_usd"}
    swaps["ci_low_bps"] = "ci_high_bps"
    turned = clear[clear["mean_bps"] < 0].rename(columns=swaps | {b: a for a, b in swaps.items()})
    turned[["mean_bps", "ci_low_bps", "ci_high_bps"]] *= -1
    both = pd.concat([clear[clear["mean_bps"] > 0], turned])
    return both.sort_values("mean_bps", ascending=False, kind="stable")


def _told(row: pd.Series) -> str:
    price = relative_price(row["cost_usd"], row["baseline_cost_usd"])
    words = (
        f"{row['arm']} earned {number(row['mean_bps'], 1)} bps a day more than {row['baseline']}"
        + (f", {price}." if price else ".")
    )
    if row["net_bps"] > 0:
        return words
    losses = (number(-row[name], 1) for name in ("net_bps", "baseline_net_bps"))
    return f"{words} But both lost money: {' and '.join(losses)} bps a day."
