"""Small studies held in memory, on a market with three strong factors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.study import Arm, Contrast, Scores, Settings
from tools.calibration.markets import blank_study

NONE, LOW = Arm("model", "numerical", "none"), Arm("model", "numerical", "low")
CONTRAST = Contrast(*LOW, "none")
HISTORY = 120


def market(dates=60, names=40, *, seed=0, history=HISTORY, efforts=("none", "low"), **settings):
    rng = np.random.default_rng(seed)
    sessions = pd.bdate_range("2023-01-02", periods=history + dates + 4)
    loadings = rng.normal([[1], [0], [0]], 0.8, (3, names))
    returns = 0.01 * (
        rng.normal(size=(len(sessions), 3)) @ loadings
        + rng.uniform(0.7, 1.5, names) * rng.normal(size=(len(sessions), names))
    )
    study = blank_study(
        sessions,
        sessions[history : history + dates],
        np.ones((dates, names), dtype=bool),
        0.8 * returns,
        returns,
        efforts,
    )
    features = ("momentum_252", "momentum_5", "volatility_21")
    return replace(
        study,
        settings=Settings(**{"legs": max(names // 10, 1), **settings}),
        features={name: rng.uniform(-1, 1, (dates, names)) for name in features},
    )


def noise(study, seed):
    return np.random.default_rng([seed, 1]).normal(size=study.chunks.shape)


def scored(study, *generations):
    """Each generation is one signal for each effort, the baseline's first."""
    never = np.zeros(study.chunks.shape, dtype=bool)
    scores = {
        (arm, generation): Scores(np.array(signal, dtype=float), never, never)
        for generation, signals in enumerate(generations, start=1)
        for arm, signal in zip(study.arms, signals, strict=True)
    }
    return replace(study, scores=scores)


def noisy(study, generations=1):
    """Arms that know nothing and share nothing."""
    arms = range(len(study.arms))
    return scored(
        study, *[[noise(study, 100 + 10 * g + a) for a in arms] for g in range(generations)]
    )


def with_drift(study, drift_bps, days=range(5)):
    """Add each cohort's drift to the returns of its holding days."""
    extra = np.zeros(study.close_to_close.shape)
    for day in days:
        extra[study.formation_sessions + day] += drift_bps / 1e4
    return replace(
        study,
        open_to_close=study.open_to_close + extra,
        close_to_close=study.close_to_close + extra,
    )


def priced(study, usd=0.01, unpriced=0):
    """Two tasks for each arm and date."""
    rows = [
        (*arm, 1, date, 1, unpriced, usd)
        for arm in study.arms
        for date in study.formation_dates
        for _ in range(2)
    ]
    columns = [*Arm._fields, "generation", "formation_date", "replies", "unpriced", "cost_usd"]
    return replace(study, tasks=pd.DataFrame(rows, columns=columns))
