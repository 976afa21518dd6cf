"""Which cohorts a model's training data could hold."""

from datetime import date

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.study import Study

BEFORE, AFTER, ALL = "before", "after", "all"


def cutoffs(study: Study) -> dict[str, date | None]:
    """Each model's knowledge cutoff, as frozen by the latest run. None is unknown."""
    return {
        model["name"]: date.fromisoformat(day) if (day := model.get("knowledge_cutoff")) else None
        for model in study.record.settings.get("models", ())
    }


def periods(study: Study, model: str) -> dict[str, Flags]:
    """The cohorts that closed by the cutoff, and those that opened after it; {} if it is unknown.

    A cohort that is held across the cutoff is in neither, so the two share no return.
    """
    cutoff = cutoffs(study).get(model)
    if cutoff is None:
        return {}
    day = pd.Timestamp(cutoff)
    ends = np.minimum(study.formation_sessions + study.holds, len(study.sessions))
    after = np.asarray(study.formation_dates > day)
    return {BEFORE: ~after & (ends <= study.sessions.searchsorted(day, side="right")), AFTER: after}


def exposure(study: Study) -> pd.DataFrame:
    """How many cohorts lie on each side of each model's cutoff."""
    rows, total = [], len(study.formation_dates)
    for model, cutoff in cutoffs(study).items():
        before, after = (
            int(periods(study, model).get(p, np.zeros(0)).sum()) for p in (BEFORE, AFTER)
        )
        counts = (before, total - before - after, after, 0) if cutoff else (0, 0, 0, total)
        rows.append((model, cutoff, *counts, after == total))
    columns = ["model", "cutoff", BEFORE, "straddling", AFTER, "unknown", "wholly_after"]
    return pd.DataFrame(rows, columns=columns)
