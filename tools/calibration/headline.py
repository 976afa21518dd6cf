"""Whole studies in which no arm has any skill: how often does the report claim an effect?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Scores, Settings, Study
from effortlab_analysis.cohorts.effects.pairs import DECIDED, Comparisons
from effortlab_analysis.cohorts.effects.tables import paper_effects
from effortlab_analysis.stats.multiple import holm
from tools.calibration.markets import DATES, HOLD, Market
from tools.calibration.setup import Setup, share
from tools.calibration.trials import REPORTS, Scenario, lasting_views

PAPER = {"a": ("none", "low", "high", "max"), "b": ("none", "low"), "c": ("none", "low")}
"""With three conditions, these make the paper's 15 comparisons."""
FAMILIES = {
    15: (PAPER, ("numerical", "identifiable", "masked")),
    1: ({"a": ("none", "low")}, ("numerical",)),
}
TILTED = Scenario("lasting tilts", tilt=0.15)


def headline(
    setup: Setup,
    families: Sequence[int] = (15, 1),
    lengths: Sequence[int] = (20, 40, 50, 100, DATES),
) -> pd.DataFrame:
    """Studies with a claim of gain or harm in the headline, and rows with such a decision."""
    rows, kind = [], list(setup.markets)[-1]
    for family in families:
        for dates in lengths:
            rng = setup.rng("headline", kind, str(family), str(dates))
            markets = islice(cycle(setup.markets[kind]), max(setup.trials // 2, 2))
            studies = (_study(market, family, dates, rng) for market in markets)
            tables = [paper_effects(Comparisons(Portfolios(study))) for study in studies]
            rows.append(
                {
                    "comparisons": family,
                    "dates": dates,
                    "headline %": share([table["supported"].any() for table in tables]),
                    "Holm on the paper's p %": share(
                        [holm(table["p"]).min() < 0.05 for table in tables]
                    ),
                    **{
                        f"{column} %": share(
                            [table[column].isin(DECIDED).mean() for table in tables]
                        )
                        for column in ("decision", "paper_decision")
                    },
                }
            )
    return pd.DataFrame(rows)


def _study(market: Market, family: int, dates: int, rng: np.random.Generator) -> Study:
    """A run of the market's dates, flipped. Trading is free, so no arm gains by trading less."""
    (efforts, conditions), whole = FAMILIES[family], market.portfolios.study
    first = int(rng.integers(DATES - dates + 1))
    formed = slice(first, first + dates)
    start = whole.formation_sessions[first]
    held = slice(start, start + dates + HOLD - 1)
    intraday, daily = market.flipped(rng)
    arms = [{"model": model, "effort": effort} for model in efforts for effort in efforts[model]]
    study = replace(
        whole,
        stored=replace(whole.record, arms=arms),
        settings=Settings(conditions=conditions, legs=whole.settings.legs, cost_bps=0),
        formation_dates=whole.formation_dates[formed],
        chunks=whole.chunks[formed],
        sessions=whole.sessions[held],
        open_to_close=intraday[held],
        close_to_close=daily[held],
    )
    active, scores = market.portfolios.active[formed], {}
    shared = math.sqrt(1 - TILTED.tilt - TILTED.sampling) * rng.normal(size=active.shape)
    for arm, lean in zip(
        study.arms, lasting_views(market, TILTED, rng, len(study.arms)), strict=True
    ):
        view = shared + lean[formed] + math.sqrt(TILTED.sampling) * rng.normal(size=active.shape)
        said = REPORTS[TILTED.reports](view, rng)
        scores[arm, 1] = Scores(np.where(active, said.signal, np.nan), said.abstain, said.imputed)
    return replace(study, scores=scores)
