"""The intervals of contrasts, alphas and rank IC, under each formation and form of portfolio."""

import math
from dataclasses import asdict, replace
from itertools import cycle, islice

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.controls import regressions
from effortlab_analysis.cohorts.checks.factors import fit
from effortlab_analysis.cohorts.data.hedge import Hedge
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rules import FEWEST_PERIODS
from effortlab_analysis.cohorts.data.study import OwnValues, Scores, Study
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.tables import pair_table
from effortlab_analysis.cohorts.evaluation.signals import signal_tables
from effortlab_analysis.cohorts.report.variation import on_dates, period_starts
from tools.calibration.markets import Market
from tools.calibration.setup import Setup
from tools.calibration.trials import ALPHA_BPS, SKILL, Scenario, lasting_views

WEEKLY, MONTHLY = {"formation": "weekly"}, {"formation": "monthly", "holding_days": 21}
FORMS = {
    "daily": ({}, None),
    "daily, fifths": ({"quantiles": 5}, None),
    "daily, held 1": ({"holding_days": 1}, None),
    "daily, held 21": ({"holding_days": 21}, None),
    "weekly": (WEEKLY, None),
    "monthly": (MONTHLY, None),
    f"weekly, {FEWEST_PERIODS} weeks": (WEEKLY, FEWEST_PERIODS),
    f"monthly, {FEWEST_PERIODS} months": (MONTHLY, FEWEST_PERIODS),
    "weekly, sector-neutral fifths": (WEEKLY | {"sector_neutral": True, "quantiles": 5}, None),
    "weekly, score weights": (WEEKLY | {"weights": "score"}, None),
    "weekly, value weights": (WEEKLY | {"weights": "value"}, None),
    "weekly, long only": (WEEKLY | {"long_only": True}, None),
}
TILTED = Scenario("lasting tilts", tilt=0.15)


def forms(setup: Setup) -> pd.DataFrame:
    """Coverage of a contrast's intervals by portfolio, and with no skill of Fama-MacBeth's too."""
    kind, rows = list(setup.markets)[-1], []
    for name, (rules, most) in FORMS.items():
        shaped = [_shaped(market, rules, most) for market in setup.markets[kind]]
        for effect, drift_bps in (("planted", ALPHA_BPS), ("none", 0.0)):
            rng = setup.rng("forms", name, effect)
            cases = islice(cycle(shaped), max(setup.trials // 2, 2))
            covered = pd.DataFrame([_trial(*case, drift_bps, rng) for case in cases])
            shares = {column: f"{share:.1%}" for column, share in covered.mean().items()}
            rows.append({"portfolio": name, "effect": effect, "trials": len(covered), **shares})
    return pd.DataFrame(rows)


def rank_ic(setup: Setup) -> pd.DataFrame:
    """How often `evaluate` covers zero for a slow signal with no skill: IC, and the top fifth."""
    kind, rows = list(setup.markets)[-1], []
    for name in ("daily", "weekly"):
        shaped = [_shaped(market, *FORMS[name]) for market in setup.markets[kind]]
        rng, found = setup.rng("rank ic", name), []
        for market, portfolios, kept in islice(cycle(shaped), max(setup.trials // 2, 2)):
            [view] = lasting_views(market, Scenario("slow", tilt=0.5, favourites=0.3), rng, 1)
            signal = np.where(
                market.portfolios.active, view + 0.45 * rng.normal(size=view.shape), np.nan
            )
            # Each day has its own sign, as a longer horizon would otherwise see a block's trend.
            signs = rng.choice([-1.0, 1.0], (len(portfolios.study.sessions), 1))
            study = replace(
                portfolios.study,
                benchmarks={"signal": signal[kept]},
                open_to_close=signs * portfolios.study.open_to_close,
                close_to_close=signs * portfolios.study.close_to_close,
            )
            tables = signal_tables({"signal": study}, (1, 5, 10), 5)
            top = tables["quantile_returns"].query("quantile == 5").reset_index()
            found.append(tables["ic"][["horizon", "p"]].assign(top=top["p"]))
        for horizon, tests in pd.concat(found).groupby("horizon"):
            shares = {"IC": tests["p"], "top fifth": tests["top"]}
            shares = {key: f"{(p >= 0.05).sum() / p.count():.1%}" for key, p in shares.items()}
            rows.append({"scores": name, "horizon": horizon, "trials": len(tests), **shares})
    return pd.DataFrame(rows)


def _shaped(market: Market, rules: dict, most: int | None) -> tuple[Market, Portfolios, np.ndarray]:
    """Sectors are the signs of a stock's first hedging factors, so that they move together."""
    study, hedge = market.portfolios.study, market.portfolios.hedge
    settings = replace(study.settings, **rules)
    kept = period_starts(study, settings.formation)
    kept &= kept.cumsum() <= (most or len(kept))
    corners = (hedge.loadings[0][:, -4:-1] > 0) @ [1, 2, 4]
    sizes = np.random.default_rng(0).lognormal(size=len(study.assets))
    study = replace(
        on_dates(study, kept),
        settings=settings,
        tasks=study.tasks.assign(cost_usd=math.nan),
        sectors=[str(corner) for corner in corners],
        own=OwnValues({"market_value": np.tile(sizes, (kept.sum(), 1))}),
    )
    fitted = Hedge(**{name: values[kept] for name, values in asdict(hedge).items()})
    return market, Portfolios(study, fitted), kept


def _trial(
    market: Market, blank: Portfolios, kept: np.ndarray, drift_bps: float, rng: np.random.Generator
) -> dict[str, bool]:
    study, active = blank.study, blank.active
    known, shared = rng.normal(size=(2, *active.shape))
    (contrast,), scores, never = study.contrasts, {}, np.zeros(active.shape, dtype=bool)
    for arm, skill, view in zip(
        contrast.arms, SKILL, lasting_views(market, TILTED, rng), strict=True
    ):
        own = math.sqrt(TILTED.sampling) * rng.normal(size=active.shape)
        rest = math.sqrt(1 - skill**2 - TILTED.tilt - TILTED.sampling)
        signal = (skill * known + view[kept] + rest * shared + own) / 3
        scores[arm, 1] = Scores(np.where(active, signal, np.nan), never, never)
    drift = np.zeros(study.close_to_close.shape)
    for sessions, held in zip(blank.sessions.T, blank.known.T, strict=True):
        drift[sessions[held]] += drift_bps / 1e4 * known[held]
    intraday, daily = market.flipped(rng)
    seen = replace(
        study,
        scores=scores,
        open_to_close=intraday + drift,
        close_to_close=daily + drift,
        own=replace(study.own, factors=_factors(study, daily)),
    )
    family = Family(Portfolios(seen, blank.hedge))
    [row], [pair] = pair_table(family.portfolios, family.pairs).to_dict("records"), family.pairs
    noiseless, charge = (
        replace(seen, open_to_close=drift, close_to_close=drift),
        seen.settings.charge_bps(),
    )
    formed = family.portfolios.complete(*pair)
    earned = [
        noiseless.ledger(family.portfolios.weights(arm, "book"), formed).net_bps(charge)
        for arm in pair
    ]
    truth = (earned[0] - earned[1]).mean()
    alpha = fit(seen, family.net(*pair) - family.net(*reversed(pair)))["alpha"]
    ends = {"book": "calibrated", "all scores": "all_scores_ci", "stock-specific": "sharp_ci"}
    covered = {k: row[f"{at}_low_bps"] <= truth <= row[f"{at}_high_bps"] for k, at in ends.items()}
    covered["alpha"] = alpha.ci_low <= truth <= alpha.ci_high
    if not drift_bps:
        control = {"momentum": seen.features["momentum_252"]}
        _, beside = regressions(family.portfolios, "", scores[pair.arm, 1].signal, control)
        covered["slope"] = beside["p"] >= 0.05
    return covered


def _factors(study: Study, returns: np.ndarray) -> pd.DataFrame:
    """The market, and two lasting long-short portfolios of the same stocks."""
    leans = [np.nan_to_num(study.features[name][0]) for name in ("volatility_63", "momentum_252")]
    weights = np.column_stack([np.ones(len(study.assets)), *leans]) / len(study.assets)
    return pd.DataFrame(np.nan_to_num(returns) @ weights, study.sessions)
