"""What a signal says before any portfolio: rank IC, returns by quantile, and their turnover."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.legs import significant
from effortlab_analysis.cohorts.data.portfolios import centred, estimate, in_bps
from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.report.document import Figure, Section, Table
from effortlab_analysis.report.style import INK, PALETTE
from effortlab_analysis.stats.association import spearman
from effortlab_analysis.stats.means import Estimate, Floats, ewc

if TYPE_CHECKING:
    import matplotlib.figure

SPANS_A_TEST = 20
"""Returns over many sessions overlap, so a test needs this many that do not."""


def forward_returns(study: Study, horizon: int) -> Floats:
    """Compound returns from each date's entry. NaN with no price there, or if prices end early."""
    starts, last = study.formation_sessions, len(study.sessions) - 1
    grown = 1 + study.open_to_close[np.minimum(starts, last)]
    for age in range(1, horizon):
        grown *= 1 + np.nan_to_num(study.close_to_close[np.minimum(starts + age, last)])
    # Rounded, so that stocks which end where they began tie.
    return np.where((starts + horizon - 1 <= last)[:, None], (grown - 1).round(14), np.nan)


def quantiles_of(signal: Floats, count: int) -> Floats:
    """Number each score's quantile from 1, the lowest. Equal scores stay together."""
    last = np.maximum((~np.isnan(signal)).sum(axis=1, keepdims=True) - 1, 0)
    edges = np.take_along_axis(np.sort(signal, axis=1), last * np.arange(1, count) // count, axis=1)
    above = sum(signal > edge[:, None] for edge in edges.T)
    return np.where(np.isnan(signal), np.nan, 1 + above)


def signal_tables(
    studies: Mapping[str, Study], horizons: Sequence[int], count: int
) -> dict[str, pd.DataFrame]:
    """Tabulate rank IC, quantile returns and turnover for each signal, within its own study."""
    ic, daily, returns, turnover = [], [], [], []
    for name, study in studies.items():
        signal = significant(study.benchmarks[name])
        groups = quantiles_of(signal, count)
        members = [groups == quantile for quantile in range(1, count + 1)]
        for horizon in horizons:
            earned = forward_returns(study, horizon)
            key, test = {"signal": name, "horizon": horizon}, partial(_test, study, horizon)
            ics = pd.Series(spearman(signal, earned), study.formation_dates).dropna()
            daily.append(pd.DataFrame(key | {"formation_date": ics.index, "ic": ics.to_numpy()}))
            found = test(np.asarray(ics, dtype=np.float64))
            ic.append(
                key
                | {"dates": found.n, "ic": found.mean, "sd": ics.std(), "se": found.se}
                | {"ci_low": found.ci_low, "ci_high": found.ci_high, "p": found.p}
                | {"reason": found.reason, "df": found.df or np.nan}
            )
            known = ~np.isnan(earned) & ~np.isnan(signal)
            excess = 1e4 * centred(np.where(known, earned, np.nan))
            lag = max(round(horizon / study.settings.period), 1)
            for quantile, inside in enumerate(members, start=1):
                found = test(_mean_over(excess, inside & known))
                labels = key | {"quantile": quantile}
                returns.append(labels | in_bps(found) | {"reason": found.reason})
                new = pd.Series(_mean_over(~inside[:-lag], inside[lag:]))
                turnover.append(labels | {"turnover": new.mean()})
    return {
        "ic": pd.DataFrame(ic),
        "daily_ic": pd.concat(daily, ignore_index=True),
        "quantile_returns": pd.DataFrame(returns),
        "quantile_turnover": pd.DataFrame(turnover),
    }


def signals_section(studies: Mapping[str, Study], horizons: Sequence[int], count: int) -> Section:
    """Report what each signal predicts, whatever portfolio is made of it."""
    tables = signal_tables(studies, horizons, count)
    returns, ic = tables["quantile_returns"], tables["ic"]
    level = 1 - 0.025 / len(ic)
    margin = [
        Estimate(0.0, se, n, df).margin(level)
        for se, n, df in zip(ic["se"], ic["dates"], ic["df"], strict=True)
    ]
    return Section(
        "What the scores predict",
        [
            Table(
                "ic",
                "Rank IC",
                "Spearman's correlation of a date's scores with the returns over the next so many "
                "sessions, averaged over dates. The intervals allow for those returns' overlap, "
                "and with 95% confidence they all hold together.",
                tables["ic"],
                {"signal": "Signal", "horizon": "Sessions", "dates": "Dates", "ic": "IC"}
                | {"low..high": "Joint 95% interval", "reason": ""},
                page=ic.assign(low=ic["ic"] - margin, high=ic["ic"] + margin),
            ),
            Figure(
                "quantiles",
                "Return by quantile of the score",
                "Each quantile's return over the horizon, less the mean of all scored stocks and "
                "before costs. Quantile 1 has the lowest scores. The file has intervals.",
                partial(_draw_quantiles, rows=returns),
                height_inches=2.6,
            ),
            Table("daily_ic", "Rank IC by date", "One row for each date.", tables["daily_ic"]),
            Table("quantile_returns", "Return by quantile", "In bps over the horizon.", returns),
            Table(
                "quantile_turnover",
                "Turnover by quantile",
                "The share of a quantile's stocks that were not in it one horizon earlier.",
                tables["quantile_turnover"],
            ),
        ],
    )


def _test(study: Study, horizon: int, series: Floats) -> Estimate:
    found, spans = estimate(series, "the series is zero"), len(series) * study.settings.period
    if found.reason:
        return found
    if spans >= SPANS_A_TEST * horizon:
        return ewc(series, overlap=max(round(horizon / study.settings.period), 1))
    needed = -(-SPANS_A_TEST * horizon // study.settings.period)
    reason = f"too few dates: {len(series)}, where a test over {horizon} sessions needs {needed}"
    return Estimate(found.mean, np.nan, found.n, reason=reason)


def _mean_over(values: np.ndarray, chosen: np.ndarray) -> Floats:
    """Average the `chosen` values of each date that has any."""
    counts = chosen.sum(axis=1)
    return np.asarray((values * chosen).sum(axis=1)[counts > 0] / counts[counts > 0])


def _draw_quantiles(figure: "matplotlib.figure.Figure", rows: pd.DataFrame) -> None:
    panels = figure.subplots(1, rows["horizon"].nunique(), sharey=True, squeeze=False)[0]
    width = 0.8 / rows["signal"].nunique()
    for axes, (horizon, own) in zip(panels, rows.groupby("horizon"), strict=True):
        for place, (name, bars) in enumerate(own.groupby("signal", sort=False)):
            axes.bar(
                bars["quantile"] - 0.4 + (place + 0.5) * width,
                bars["mean_bps"],
                width,
                color=PALETTE[place % len(PALETTE)],
                label=name,
            )
        axes.axhline(0, color=INK, lw=0.7)
        axes.set(xlabel=f"Quantile, horizon {horizon}", xticks=own["quantile"].unique())
    panels[0].set_ylabel("Excess return (bps over the horizon)")
    panels[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
