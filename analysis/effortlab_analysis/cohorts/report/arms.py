"""Each arm's own portfolio: its path, holdings and what shaped them (appendix F)."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks import figures
from effortlab_analysis.cohorts.data.ledger import Ledger
from effortlab_analysis.cohorts.data.legs import Legs
from effortlab_analysis.cohorts.data.study import Arm, Study
from effortlab_analysis.cohorts.effects.pairs import ARM_HEADINGS
from effortlab_analysis.cohorts.report.audit import agreement
from effortlab_analysis.report.cells import counted, headed
from effortlab_analysis.report.document import Block, Figure, Section, Table
from effortlab_analysis.stats.performance import SESSIONS_A_YEAR, performance


@dataclass(frozen=True, slots=True)
class Book:
    """The portfolio that one arm's primary generation held, and what it earned."""

    arm: Arm
    legs: Legs
    ledger: Ledger


def open_books(study: Study) -> list[Book]:
    legs = {arm: study.legs(study.scores[arm, 1]) for arm in study.arms}
    return [Book(arm, held, study.ledger(held.weights, held.formed)) for arm, held in legs.items()]


def daily(study: Study, books: Iterable[Book]) -> pd.DataFrame:
    return _stacked(
        book.arm._asdict()
        | {
            "return_date": study.sessions[book.ledger.sessions],
            "gross_bps": book.ledger.gross_bps,
            "traded": book.ledger.traded,
            "net_bps": book.ledger.net_bps(study.settings.charge_bps()),
            "active_cohorts": book.ledger.active_cohorts,
        }
        for book in books
    )


def contributions(study: Study, books: Iterable[Book]) -> pd.DataFrame:
    return _stacked(
        book.arm._asdict()
        | {
            "formation_date": study.formation_dates[book.legs.formed],
            "gross_bps": book.ledger.cohort_gross_bps[book.legs.formed],
            "traded": book.ledger.cohort_traded[book.legs.formed],
            "net_bps": book.ledger.cohort_net_bps(study.settings.charge_bps())[book.legs.formed],
        }
        for book in books
    )


def holdings_table(study: Study) -> Table:
    """List every position of every arm and generation."""
    assets, tickers = pd.Series(study.assets).array, pd.Series(study.tickers).array
    parts = []
    for (arm, generation), scores in study.scores.items():
        legs = study.legs(scores)
        held = day, name = np.nonzero(legs.weights)
        parts.append(
            arm._asdict()
            | {
                "generation": generation,
                "formation_date": study.formation_dates[day],
                "asset": assets[name],
                "ticker": tickers[name],
                "weight": legs.weights[held],
                "signal": scores.signal[held].round(12),
                "tied": legs.tied[held],
                "imputed": scores.imputed[held],
            }
        )
    return Table("holdings", "Holdings", "Every position of every generation.", _stacked(parts))


def held_on(study: Study, books: Iterable[Book]) -> pd.DataFrame:
    """Mark, by session and ticker, whether any arm held the stock."""
    ever = np.any([book.legs.weights != 0 for book in books], axis=0)
    held = np.zeros(study.close_to_close.shape, dtype=np.bool_)
    for age in range(study.holds.max(initial=0)):
        days = study.formation_sessions + age
        held[days[days < len(held)]] |= ever[days < len(held)]
    return pd.DataFrame(held, study.sessions, list(study.tickers))


def positions(study: Study, books: Iterable[Book]) -> pd.DataFrame:
    """How often a rule, and not a score or a price, decided what an arm held or earned."""
    # Shares are held overnight, until the trade of the next session.
    last_days = study.formation_sessions + study.holds - study.settings.follows_paper
    delisted_by_exit = study.delisted[np.minimum(last_days, len(study.sessions) - 1)]
    rows = []
    for book in books:
        held = book.legs.weights != 0
        rows.append(
            book.arm._asdict()
            | {
                "positions": int(held.sum()),
                "tied": int(book.legs.tied.sum()),
                "tied_share": book.legs.tied.sum() / held.sum() if held.any() else np.nan,
                "imputed": int((held & study.scores[book.arm, 1].imputed).sum()),
                "fallback_dates": int(book.legs.fallback.sum()),
                "delisted": int((held & delisted_by_exit).sum()),
                "unpriced_days": book.ledger.unpriced,
            }
        )
    return pd.DataFrame(rows)


def diagnostics(study: Study) -> pd.DataFrame:
    """Summarise each arm's scores, and how like its baseline's they are."""
    rows = []
    for arm in study.arms:
        scores = study.scores[arm, 1]
        baseline = arm._replace(effort=study.record.efforts[arm.model][0])
        likeness = {} if arm == baseline else agreement(study, scores, study.scores[baseline, 1])
        n_scores, imputed = int((~np.isnan(scores.signal)).sum()), int(scores.imputed.sum())
        answered = n_scores - imputed
        rows.append(
            arm._asdict()
            | {"scores": n_scores, "imputed": imputed}
            | dict(scores.means)
            | {
                "abstain_rate": scores.abstain.sum() / answered if answered else np.nan,
                "spearman_with_baseline": likeness.get("spearman", np.nan),
                "jaccard_with_baseline": likeness.get("same_side_jaccard", np.nan),
            }
        )
    return pd.DataFrame(rows)


def performance_section(study: Study, books: list[Book]) -> Section:
    """Report what each arm's own portfolio earned."""
    charge, paths = study.settings.charge_bps(), daily(study, books)
    rows = pd.DataFrame(
        book.arm._asdict()
        | {"return_dates": len(book.ledger.sessions)}
        | asdict(performance(book.ledger.net_bps(charge)))
        | {
            "gross_bps": pd.Series(book.ledger.gross_bps).mean(),
            "turnover": pd.Series(book.ledger.traded).mean() / 2,
        }
        for book in books
    )
    blocks: list[Block] = [
        "A paired effect says nothing of whether either portfolio was worth holding. After trading "
        f"costs, {int((rows['net_bps'] > 0).sum())} of {len(rows)} had a positive mean return."
    ]
    if len(paths):
        blocks.append(
            Figure(
                "cumulative_returns",
                "Cumulative net return of each portfolio",
                "Daily net returns, compounded. Grey is the baseline effort. Lines drift apart by "
                "chance too, so judge a gap by the paired intervals and not by eye.",
                partial(figures.cumulative_returns, daily=paths),
                height_inches=0.8 + 1.55 * paths["model"].nunique(),
            )
        )
    table = Table(
        "performance",
        "Each portfolio on its own",
        f"Gross and net are mean bps a day. Annual return compounds daily net returns to "
        f"{SESSIONS_A_YEAR} sessions. Sharpe is mean over standard deviation, annualised, with no "
        "risk-free rate. Turnover is half of what is bought and sold in a day, as a share of "
        "capital. These are backtests, and no evidence of future profit.",
        rows,
        ARM_HEADINGS
        | {
            "return_dates": "Dates",
            "gross_bps": "Gross a day",
            "net_bps": "Net a day",
            "annual_return": "Annual return",
            "sharpe": "Yearly Sharpe",
            "max_drawdown": "Deepest drawdown",
            "turnover": "Daily turnover",
        },
        decimals={"sharpe": 1} | dict.fromkeys(["annual_return", "max_drawdown", "turnover"], 0),
        percent=["annual_return", "max_drawdown", "turnover"],
    )
    files = [
        Table("daily", "Daily returns", "Each arm's primary generation, by return date.", paths),
        Table(
            "cohorts",
            "Cohort contributions",
            "An arm's contributions add up exactly to the sum of its daily net returns.",
            contributions(study, books),
        ),
    ]
    return Section("The portfolios", [*blocks, table, *files])


def behaviour_section(study: Study, counts: pd.DataFrame) -> Section:
    """Report what the models said, and how often a rule decided a position."""
    replies = Table(
        "diagnostics",
        "What the models said",
        "Means over the primary generation's scores, imputed ones apart. Spread is the standard "
        "deviation of the score. The last two columns compare an effort with its baseline: the "
        "rank correlation of their signals, and the Jaccard overlap of their positions.",
        diagnostics(study),
        ARM_HEADINGS
        | {"score_sd": "Spread"}
        | headed("confidence", "materiality", "uncertainty")
        | {
            "abstain_rate": "Abstained",
            "spearman_with_baseline": "Same order",
            "jaccard_with_baseline": "Same positions",
        },
        percent=["abstain_rate"],
    )
    paper = study.settings.follows_paper
    ties = "and the opaque identifier decided" if paper else "and share their weight"
    rules = Table(
        "positions",
        "Positions that a rule decided",
        f"Tied positions had the same signal as more names than their leg had places for, {ties}. "
        "On fallback dates too many names were abstained on, so all were ranked. A delisted name "
        "earns its delisting return. On a day with no price a held name earns nothing, and its "
        "move counts if it is still held when it next has one.",
        counts,
        ARM_HEADINGS
        | {
            "positions": "Positions",
            "tied": "Tied",
            "tied_share": "Share tied",
            "imputed": "Imputed",
            "fallback_dates": "Fallback dates",
            "delisted": "Delisted",
            "unpriced_days": "Days with no price",
        },
        percent=["tied_share"],
    )
    introduction = (
        "Reasoning can change scores without changing positions, and positions without changing "
        f"returns. The tie rule decided {counts['tied'].sum():,} of the primary generation's "
        f"{counted(int(counts['positions'].sum()), 'position')}."
    )
    return Section("Scores and positions", [introduction, replies, rules])


def _stacked(parts: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)
