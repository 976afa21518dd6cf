"""Fama-MacBeth regressions of signals from anywhere, and the controls that they can have."""

from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.controls import feature_name, regressions, tabled
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.cohorts.evaluation.family import Scored, Signals
from effortlab_analysis.stats.means import Floats

_FROM_PRICES = {"momentum": (1, (252, 126, 63)), "reversal": (-1, (5,))}
"""Each one's sign, and its spans of past returns in sessions. The first that fits is used."""
_LEAST_PRICED = 0.8


def fama_macbeth(given: Scored, family: Signals) -> pd.DataFrame:
    """Regress returns on each signal, alone and beside the controls other than itself."""
    rows: list[dict[str, Any]] = []
    for name, study in family.studies.items():
        others = [control for control in study.settings.controls if control != name]
        controls = {control: _control(given, study, control) for control in others}
        rows += regressions(Portfolios(study), name, study.benchmarks[name], controls)
    return tabled(rows)


def _control(given: Scored, study: Study, name: str) -> Floats:
    """Find a control among the signals, then the user's features, then those made from prices."""
    dates = study.formation_dates
    if name in given.signals:
        # A slower signal stands until it is next formed, but not through a long gap.
        held = pd.Timedelta(days=2 * given.rules[name]["holding_days"])
        return given.signals[name].reindex(dates, method="ffill", tolerance=held).to_numpy()
    if (feature := feature_name(name)) in study.own.features:
        return study.own.features[feature]
    (sign, spans), starts = _FROM_PRICES[name], study.formation_sessions
    span = next((each for each in spans if np.median(starts) > each), spans[-1])
    # Past a total loss nothing is scored again, so the floor only keeps the logarithm finite.
    growth = pd.DataFrame(np.log(np.maximum(1 + study.close_to_close, 1e-12)))
    past = growth.rolling(span, min_periods=round(_LEAST_PRICED * span)).sum().shift()
    return np.asarray(sign * np.expm1(past.to_numpy()[starts]))
