"""Markets as studies with no scores yet, built by the product's own reader and features."""

import tempfile
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Settings, Study
from effortlab_analysis.report.record import RunRecord
from effortlab_analysis.stats.means import Floats
from effortlab_harness.market.panel import Panel, load_panel
from effortlab_harness.simulator.market import generate_market
from effortlab_harness.studies.cohorts.features import (
    FEATURES,
    RankFeatures,
    choose_features,
    history_of,
)
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Universe, formation_dates

DATES = 250
HOLD = Settings().holding_days
HISTORY = history_of(list(FEATURES))
FLIP_BLOCK = 2 * HOLD
ELIGIBLE = 120


@dataclass(frozen=True)
class Market:
    name: str
    portfolios: Portfolios
    """Holds the hedge, which every trial on this market shares."""

    def holding(self, study: Study) -> Portfolios:
        """Another study of these stocks and dates, which need not fit or centre anything again."""
        portfolios = Portfolios(study, self.portfolios.hedge)
        portfolios.features, portfolios.feature_products = (
            self.portfolios.features,
            self.portfolios.feature_products,
        )
        return portfolios

    def flipped(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Open-to-close and close-to-close returns, each block of days given a random sign.

        That keeps volatility, tails, the correlation of stocks and the order of days within a
        block, and makes every expected return zero. The hedge depends on no day's sign.
        """
        study = self.portfolios.study
        blocks = (np.arange(len(study.sessions)) + rng.integers(FLIP_BLOCK)) // FLIP_BLOCK
        signs = rng.choice([-1.0, 1.0], blocks[-1] + 1)[blocks, None]
        return signs * study.open_to_close, signs * study.close_to_close


def real_markets(prices: Path, eligible: int = ELIGIBLE) -> list[Market]:
    """One for each calendar year that the file holds with enough history."""
    panel = load_panel(_manifest(prices, date.min, date.max))
    firsts = np.flatnonzero(np.diff(panel.dates.year)) + 1
    return [
        _market(str(panel.dates[first].year), panel, prices, first, eligible)
        for first in firsts[(firsts >= HISTORY) & (firsts + DATES + HOLD <= len(panel.dates))]
    ]


def generated_market(seed: int) -> Market:
    with tempfile.TemporaryDirectory() as folder:
        prices = Path(folder) / "prices.parquet"
        generate_market(seed=seed, signal=0).prices.to_parquet(prices)
        panel = load_panel(_manifest(prices, date.min, date.max))
        return _market(f"seed {seed}", panel, prices, HISTORY)


def blank_study(
    sessions: pd.DatetimeIndex,
    formed: pd.DatetimeIndex,
    active: np.ndarray,
    open_to_close: Floats,
    close_to_close: Floats,
    efforts: tuple[str, ...] = ("none", "low"),
) -> Study:
    """A simulated study of one model in the numerical condition, with no scores or features."""
    names = [f"S{column:04d}" for column in range(active.shape[1])]
    arms = [{"model": "model", "effort": effort} for effort in efforts]
    none = pd.DataFrame()
    tasks = ["model", "condition", "effort", "generation", "formation_date"]
    return Study(
        stored=RunRecord(
            run="simulated",
            design="cohorts",
            simulated=True,
            protocol_version=1,
            started_at=datetime.min,
            code_version="",
            settings={},
            facts={},
            hashes={},
            arms=arms,
            amendments=none,
            repairs=none,
            treatment_flags=none,
            served_models={},
        ),
        settings=Settings(),
        assets=names,
        tickers=names,
        sectors=[None] * len(names),
        formation_dates=formed,
        audit=np.zeros(len(formed), dtype=bool),
        chunks=np.where(active, 0, -1),
        sessions=sessions,
        open_to_close=open_to_close,
        close_to_close=close_to_close,
        delisted=np.zeros(close_to_close.shape, dtype=bool),
        scores={},
        features={},
        benchmarks={},
        tasks=pd.DataFrame(columns=tasks),
    )


def _manifest(prices: Path, start: date, end: date, eligible: int = ELIGIBLE) -> CohortStudy:
    """The paper's proportions: 120 eligible, 100 active, 10 a side."""
    return CohortStudy(
        prices=prices.resolve(),
        start=start,
        end=end,
        panel_size=eligible,
        eligible=eligible,
        active=eligible * 5 // 6,
        legs=eligible // 12,
    )


def _market(name: str, panel: Panel, prices: Path, first: int, eligible: int = ELIGIBLE) -> Market:
    formed = panel.dates[first : first + DATES]
    manifest = _manifest(prices, formed[0].date(), formed[-1].date(), eligible)
    names = choose_features(panel, manifest)
    universe = Universe(panel, manifest, history_of(names))
    formations = [universe.formation(day) for day in formation_dates(panel, manifest)]
    features = RankFeatures(panel, universe, formations, names)
    ranks = np.array([features.hundredths(each, universe.eligible)[:, :, 0] for each in formations])
    active = np.array([np.isin(universe.eligible, each.tickers) for each in formations])
    sessions = panel.dates[first - HISTORY : first + DATES + HOLD - 1]
    intraday, daily = (
        frame.loc[sessions, universe.eligible].to_numpy()
        for frame in (panel.open_to_close, panel.close_to_close)
    )
    study = blank_study(sessions, formed, active, intraday, daily)
    by_name = dict(zip(names, np.moveaxis(ranks.astype(float), 2, 0) / 100, strict=True))
    settings = Settings(legs=manifest.legs)
    return Market(name, Portfolios(replace(study, settings=settings, features=by_name)))
