"""Each forecaster's book: P&L, Sharpe ranks, exposures and the deflated Sharpe ratio."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from effortlab_analysis.stats.bootstrap import moving_block_means, summarise
from effortlab_analysis.stats.means import Floats, Interval, bartlett_sum, is_constant
from effortlab_analysis.stats.performance import SESSIONS_A_YEAR, performance
from effortlab_analysis.walk_forward.backtest import BPS, earnings, hold, ledger, legs, net_bps
from effortlab_analysis.walk_forward.baselines import RIDGE
from effortlab_analysis.walk_forward.data import CLOSE, NEXT_OPEN, Study
from effortlab_analysis.walk_forward.forecasts import Cell, cells_of, stacked
from effortlab_analysis.walk_forward.inference import (
    FEWEST_BLOCKS,
    deflated_sharpe,
    dependence_days,
    luckiest_sharpe,
    mean_test,
)

COST_SCALES = {"half_cost": 0.5, "high_cost": 1.5}


@dataclass(frozen=True, slots=True)
class Book:
    """One forecaster's portfolio, in one universe and at one horizon."""

    forecaster: str
    cell: Cell
    weights: pd.DataFrame
    """Decided at each date's close, and held through the next session."""
    daily: Mapping[str, pd.DataFrame]
    """By when the trade is made: `ledger`, with `return_date` and `net_bps`."""
    leading: pd.DataFrame
    """That of `daily` for the study's own timing."""
    tied_positions: int
    unpriced_positions: int
    targets: pd.DataFrame
    """The legs that each date's own scores chose."""
    earnings: Callable[[], Floats]
    """Works out what each of `weights` earned, at the study's own timing."""

    @property
    def key(self) -> dict[str, str | int]:
        return {"forecaster": self.forecaster, **self.cell.key}


def trade(study: Study, cells: Sequence[Cell]) -> list[Book]:
    """Backtest every forecaster in every universe and horizon."""
    return [book for cell in cells for book in _books(study, cell)]


def weights(books: Sequence[Book]) -> pd.DataFrame:
    return stacked(b.key | cells_of(b.weights.to_numpy() != 0, weight=b.weights) for b in books)


def daily(books: Sequence[Book]) -> pd.DataFrame:
    return stacked(
        {**book.key, "date": rows.index, **dict(rows), "trade_at": trade_at}
        for book in books
        for trade_at, rows in book.daily.items()
    )


def profit_and_loss(study: Study, books: Sequence[Book]) -> pd.DataFrame:
    """Summarise what each book earned, before and after costs."""
    settings = study.settings
    rows = []
    for base in (book for book in books if book.forecaster == RIDGE):
        peers = [book for book in books if book.cell is base.cell]
        for trade_at, base_days in base.daily.items():
            nets = np.array([book.daily[trade_at]["net_bps"] for book in peers])
            gaps = nets - base_days["net_bps"].to_numpy()
            intervals = _intervals(study, np.vstack([nets, gaps]), base.cell.horizon)
            own, against = intervals[: len(peers)], intervals[len(peers) :]
            for book, level, gap, gap_days in zip(peers, own, against, gaps, strict=True):
                days = book.daily[trade_at]
                summary = performance(days["net_bps"])
                row: dict[str, object] = {**book.key, "trade_at": trade_at}
                row |= {"return_dates": len(days)}
                row |= {"gross_bps": days["gross_bps"].mean(), "traded": days["traded"].mean()}
                row |= {"net_bps": summary.net_bps, "ci_low_bps": level.ci_low}
                row |= {"ci_high_bps": level.ci_high, "p": level.p, "sharpe": summary.sharpe}
                row |= {"over_ridge_bps": gap_days.mean(), "over_ridge_low_bps": gap.ci_low}
                row |= {"over_ridge_high_bps": gap.ci_high, "over_ridge_p": gap.p}
                for prefix, series in ("", days["net_bps"]), ("over_ridge_", gap_days):
                    test = mean_test(series, book.cell.horizon)
                    row |= {f"{prefix}calibrated_{e}_bps": test[f"ci_{e}"] for e in ("low", "high")}
                for label, scale in COST_SCALES.items():
                    scaled = performance(net_bps(days, settings.costs, scale))
                    row |= {f"net_bps_{label}": scaled.net_bps, f"sharpe_{label}": scaled.sharpe}
                row |= {"max_drawdown": summary.max_drawdown}
                row |= {"tied_positions": book.tied_positions}
                rows.append(row | {"unpriced_positions": book.unpriced_positions})
    return pd.DataFrame(rows)


def sharpe_ranks(study: Study, pnl: pd.DataFrame) -> pd.DataFrame:
    """The paper's table 4: calibrated models and baselines, averaged over universes."""
    ranked = pnl[~pnl["forecaster"].isin([arm.name for arm in study.arms])]
    columns = ["sharpe", *(f"sharpe_{label}" for label in COST_SCALES)]

    def mean_sharpe(trade_at: str) -> pd.DataFrame:
        rows = ranked[ranked["trade_at"] == trade_at]
        return rows.groupby(["forecaster", "horizon"], sort=False)[columns].mean()

    table = mean_sharpe(study.trade_at).assign(
        **{f"sharpe_{at}": mean_sharpe(at)["sharpe"] for at in (NEXT_OPEN, CLOSE)}
    )
    ranks = table.groupby("horizon").rank(ascending=False, method="min").astype("Int64")
    table = table.join(ranks.rename(columns=lambda name: name.replace("sharpe", "rank")))
    return table.reset_index().sort_values(["horizon", "rank"], kind="stable", ignore_index=True)


def deflated(books: Sequence[Book]) -> pd.DataFrame:
    """Deflate each book's Sharpe ratio for the number of distinct books that were tried."""
    series = [book.leading["net_bps"] for book in books]
    sharpes = [performance(net).sharpe / math.sqrt(SESSIONS_A_YEAR) for net in series]
    # Calibration often leaves a book as it was, which is no second try.
    trials = pd.Series(sharpes).dropna().round(12).drop_duplicates()
    hurdle = luckiest_sharpe(len(trials), float(np.var(trials, ddof=1)) if len(trials) > 1 else 0)
    rows = []
    for book, net, sharpe in zip(books, series, sharpes, strict=True):
        skew = kurtosis = chance = math.nan
        if len(net) >= FEWEST_BLOCKS * dependence_days(1) and not math.isnan(sharpe):
            z = (net - net.mean()) / net.std(ddof=0)
            skew, kurtosis = (z**3).mean(), (z**4).mean()
            chance = deflated_sharpe(sharpe, hurdle, len(net), skew, kurtosis)
        rows.append(
            {**book.key, "sharpe": sharpe * math.sqrt(SESSIONS_A_YEAR), "trials": len(trials)}
            | {"luckiest_sharpe": hurdle * math.sqrt(SESSIONS_A_YEAR), "skew": skew}
            | {"kurtosis": kurtosis, "deflated_sharpe": chance}
        )
    return pd.DataFrame(rows)


def exposures(study: Study, books: Sequence[Book]) -> pd.DataFrame:
    """Each book's tilt in the ranks that it holds, and its betas to factors built from them."""
    factors = _factor_returns(study, max((book.cell for book in books), key=lambda c: c.universe))
    rows = []
    for book in books:
        gross = book.leading["gross_bps"]
        betas = _betas(gross, factors.reindex(gross.index, fill_value=0.0), book.cell.horizon)
        for factor, ranks in {"market": None, **book.cell.factors}.items():
            # Measured from the middle rank, which a name outside that day's universe also gets.
            tilt = (
                math.nan
                if ranks is None
                else (book.weights * (ranks - 0.5)).sum(axis=1).loc[gross.index].mean()
            )
            beta, se = betas.get(factor, (math.nan, math.nan))
            rows.append({**book.key, "factor": factor, "tilt": tilt, "beta": beta, "se": se})
    return pd.DataFrame(rows)


def _books(study: Study, cell: Cell) -> Iterator[Book]:
    settings, sessions, asked = study.settings, study.close_to_close.index, cell.realized
    # The last session has no next one to earn.
    dates = sessions[:-1][(sessions[:-1] >= asked.index[0]) & (sessions[:-1] <= asked.index[-1])]
    returns, intraday = (
        frame.shift(-1).reindex(index=dates, columns=asked.columns).to_numpy()
        for frame in (study.close_to_close, study.open_to_close)
    )
    timings: dict[str, Floats | None] = {CLOSE: None}
    if study.open_to_close.notna().any(axis=None):
        # With no open, the whole day's move is taken to come before the trade.
        timings[NEXT_OPEN] = np.nan_to_num(intraday)
    # The one that leads the report comes first in every table.
    timings = {study.trade_at: timings[study.trade_at]} | timings
    return_dates = sessions[sessions.get_indexer(dates) + 1]
    known = np.nan_to_num(returns)
    for name, scores in cell.scores.items():
        targets, tied = legs(scores, settings.long_fraction, settings.short_fraction)
        targets = targets.reindex(dates, fill_value=0.0)
        held = hold(targets, cell.horizon, settings.turnover_cap)
        days = {at: ledger(held, known, by_day) for at, by_day in timings.items()}
        for rows in days.values():
            rows.insert(0, "return_date", return_dates)
            rows["net_bps"] = net_bps(rows, settings.costs)
        unpriced = int(((held.to_numpy() != 0) & np.isnan(returns)).sum())
        earned = partial(earnings, held, known, timings[study.trade_at])
        yield Book(name, cell, held, days, days[study.trade_at], tied, unpriced, targets, earned)


def _intervals(study: Study, series: np.ndarray, horizon: int) -> list[Interval]:
    block, settings = dependence_days(horizon), study.settings
    if series.shape[1] < FEWEST_BLOCKS * block:
        return [Interval()] * len(series)
    draws = moving_block_means(series, block, seed=settings.seed, resamples=settings.resamples)
    return [summarise(drawn, row.mean()) for drawn, row in zip(draws, series, strict=True)]


def _factor_returns(study: Study, cell: Cell) -> pd.DataFrame:
    """In bps: the universe's mean return, and the study's own legs sorted on each factor."""
    settings = study.settings
    members = cell.scores[RIDGE]
    returns = BPS * study.close_to_close.shift(-1).reindex_like(members).fillna(0)
    factors = {"market": returns.where(members.notna()).mean(axis=1)}
    for factor, ranks in cell.factors.items():
        held, _ = legs(ranks, settings.long_fraction, settings.short_fraction)
        factors[factor] = (held * returns).sum(axis=1)
    return pd.DataFrame(factors)


def _betas(gross: pd.Series, factors: pd.DataFrame, horizon: int) -> dict[str, tuple[float, float]]:
    """Least squares, with Newey-West errors."""
    lags = dependence_days(horizon)
    design = factors.assign(alpha=1.0)
    if (
        len(gross) < FEWEST_BLOCKS * lags
        or is_constant(gross.to_numpy())
        or np.linalg.matrix_rank(design.to_numpy()) < design.shape[1]
    ):
        return {}
    weights = np.linalg.pinv(design.to_numpy()).T
    betas = gross.to_numpy() @ weights
    residuals = gross.to_numpy() - design.to_numpy() @ betas
    errors = np.sqrt(np.diag(bartlett_sum(weights * residuals[:, None], lags)))
    return {factor: (betas[i], errors[i]) for i, factor in enumerate(factors.columns)}
