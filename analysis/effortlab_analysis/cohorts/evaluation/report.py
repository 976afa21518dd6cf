"""The report on a table of scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.benchmarks import leaking
from effortlab_analysis.cohorts.checks.drivers import drivers, drivers_section
from effortlab_analysis.cohorts.checks.factors import factor_table
from effortlab_analysis.cohorts.data.hedge import Hedge, estimate_hedge
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rules import Settings
from effortlab_analysis.cohorts.data.study import Arm, OwnValues, Study, wide
from effortlab_analysis.cohorts.effects import tables
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.evaluation.signals import signals_section
from effortlab_analysis.cohorts.report import contrasts as sections
from effortlab_analysis.cohorts.report.design import portfolio_rules
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import counted, listed, number
from effortlab_analysis.report.document import Block, Report, Section, Table

REFIT_SESSIONS = 21
"""A study fits its hedge on every date. With thousands of stocks that would take minutes."""


@dataclass(frozen=True, slots=True)
class Scored:
    """Scores and what they meet. Each frame of returns has sessions by tickers."""

    scores: pd.DataFrame
    """Rows of signal, date, ticker and score. `date` is the first session on which it is held."""
    rules: Mapping[str, Any]
    """The portfolio's keys, as `[study]` names them."""
    first_day: pd.DataFrame
    """What a position earns on that session, by how it is entered."""
    close_to_close: pd.DataFrame
    assets: Mapping[str, str]
    """An opaque code for each ticker, so that ties are not broken by the alphabet."""
    sectors: Mapping[str, str]
    own_values: pd.DataFrame
    entry: str
    """In words, such as "at the open after its date"."""
    cautions: Sequence[str] = ()


def as_study(given: Scored, settings: Settings) -> Study:
    scores = given.scores
    tickers = pd.Index(sorted(scores["ticker"].unique(), key=given.assets.__getitem__))
    dates = pd.DatetimeIndex(scores["date"].unique()).sort_values()
    signals = {
        str(name): wide(rows, "date", dates, tickers, ["score"])["score"]
        for name, rows in scores.groupby("signal", sort=False)
    }
    active = ~np.isnan(list(signals.values())).all(axis=0)
    returns = given.close_to_close[tickers].to_numpy()
    return Study(
        stored=None,
        settings=settings,
        assets=[given.assets[ticker] for ticker in tickers],
        tickers=list(tickers),
        sectors=[given.sectors.get(ticker) for ticker in tickers],
        formation_dates=dates,
        audit=np.zeros(len(dates), dtype=np.bool_),
        chunks=np.where(active, 0, -1),
        sessions=pd.DatetimeIndex(given.close_to_close.index),
        open_to_close=given.first_day[tickers].to_numpy(),
        close_to_close=returns,
        delisted=np.zeros(returns.shape, dtype=np.bool_),
        scores={},
        features={},
        benchmarks=signals,
        tasks=pd.DataFrame(columns=[*Arm._fields, "generation", "formation_date"]),
        own=OwnValues.of(given.own_values, dates, tickers),
    )


def evaluation_report(given: Scored, horizons: Sequence[int]) -> Report:
    """Trade each signal, test what it earned, and set the signals against each other."""
    rules = given.rules
    study = as_study(given, Settings.of(rules))
    family = Family(Portfolios(study, _hedge(study)), rules["contrasts"])
    rows, levels = tables.contrasts(family), tables.levels(family)
    if not levels["return_dates"].any():
        most = int((study.chunks >= 0).sum(axis=1).max())
        raise AnalysisError(
            f"No portfolio can be held: {counted(len(study.formation_dates), 'date')} have scores, "
            f"for at most {counted(most, 'stock')}, and one {study.settings.described} for "
            f"{counted(study.settings.holding_days, 'session')}. Add scores, or lower those."
        )
    earned: list[Block] = [sections.levels_table(family, levels), sections.paths_figure(family)]
    if study.own.factors is not None:
        earned.append(factor_table(family))
    parts = [
        Section("What each signal earned", earned),
        signals_section(study, horizons, study.settings.quantiles or 5),
    ]
    daily = pd.DataFrame({family.name(arm): family.net(arm) for arm in family.arms})
    daily = daily.rename_axis("return_date").melt(None, None, "arm", "net_bps", ignore_index=False)
    appendix = [
        Section(
            "Rules and assumptions",
            [
                *portfolio_rules(study.settings, given.entry),
                Table("daily", "Daily returns", "After costs.", daily.dropna().reset_index()),
            ],
        )
    ]
    answer, cautions = [_earned(levels)], list(given.cautions)
    if family.pairs:
        effect = sections.effect_section(family, rows, "One against another")
        parts += [effect, sections.certainty_section(rows)]
        appendix.insert(0, drivers_section(drivers(family), rows))
        answer += sections.answer(family, rows)
    if leaks := sorted(leaking(family.portfolios, study.benchmarks)):
        cautions.insert(
            0,
            f"Possible leak: {listed(leaks, 3)} earned mostly on the first day held, as scores do "
            "that were made after the time at which they are traded here.",
        )
    clear = len(rows) and rows["supported"].any()
    headline = sections.headline(rows) if clear else _headline(levels)
    if leaks:
        headline += f", but {listed(leaks, 3)} may have seen the future"
    return Report("scores", False, headline, answer, cautions, parts, appendix)


def _hedge(study: Study) -> Hedge:
    _, firsts, each = np.unique(
        study.formation_sessions // REFIT_SESSIONS, return_index=True, return_inverse=True
    )
    active = study.chunks >= 0
    fit = estimate_hedge(study.close_to_close, study.formation_sessions[firsts], active[firsts])
    return Hedge(fit.mimicking[each], fit.loadings[each], fit.own[each])


def _headline(levels: pd.DataFrame) -> str:
    clear = levels[levels["p_holm"] < 0.05]
    found = {"made": clear[clear["net_bps"] > 0], "lost": clear[clear["net_bps"] < 0]}
    clauses = [f"{listed(list(r['arm']), 3)} {verb} money" for verb, r in found.items() if len(r)]
    if clauses:
        return f"After costs, {' and '.join(clauses)}"
    return f"These dates could not tell whether {listed(list(levels['arm']), 3)} made money"


def _earned(levels: pd.DataFrame) -> str:
    told = []
    for row in levels.sort_values("net_bps", ascending=False).head(3).to_dict("records"):
        words = f"{row['arm']} earned {number(row['net_bps'], 1)} bps a day after costs"
        sure = (
            f"a 95% interval runs from {number(row['ci_low_bps'], 1)} to "
            f"{number(row['ci_high_bps'], 1)}"
            if pd.isna(row["reason"])
            else f"there is no test ({row['reason']})"
        )
        told.append(f"{words} and {number(row['gross_bps'], 1)} before; {sure}.")
    return f"What did it earn? {' '.join(told)}"
