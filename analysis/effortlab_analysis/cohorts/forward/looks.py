"""A forward run's mornings, and each effect's confidence sequence up to the latest look."""

from dataclasses import asdict, dataclass, fields

import pandas as pd

from effortlab_analysis.cohorts.data.chain import STANDINGS, Chain
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Contrast, Study
from effortlab_analysis.cohorts.effects.pairs import paired
from effortlab_analysis.stats.sequence import Stopping, confidence_sequence, safe_to_stop

ALPHA = 0.05
"""Shared equally among the comparisons."""
_EDITED = "No decision: the record was edited after it was sealed."


@dataclass(frozen=True, slots=True)
class Forward:
    """What a forward run shows so far."""

    chain: Chain
    mornings: pd.DataFrame
    """For each session, model and condition: the worst `standing` among all efforts' tasks."""
    sequence: pd.DataFrame
    """For each comparison and return date: the running mean and its bounds."""
    effects: pd.DataFrame
    """Each comparison's latest look. An effect is more reasoning minus less."""

    @property
    def safe_to_stop(self) -> bool:
        """Whether every comparison is decided, on a record that nobody has edited."""
        return bool(len(self.effects)) and bool(self.effects["safe_to_stop"].all())


def look(study: Study) -> Forward:
    """Test each effect of effort on the returns so far, in a way that allows for daily looks."""
    chain, settings = study.chain, study.settings
    assert chain
    paths, latest, portfolios = [], [], Portfolios(study)
    for contrast in (contrast.upward for contrast in study.contrasts):
        daily = paired(portfolios, contrast.arms)
        path = confidence_sequence(
            daily.net_bps(settings.charge_bps()),
            holding_days=settings.holding_days,
            alpha=ALPHA / len(study.contrasts),
        )
        dated = {**contrast._asdict(), "return_date": study.sessions[daily.sessions]}
        paths.append(pd.concat([pd.DataFrame(dated), path], axis="columns"))
        stopping = asdict(safe_to_stop(path, settings.threshold_bps))
        # Whoever can take days out of the record can steer the rest.
        withheld = {"decision": "inconclusive", "safe_to_stop": False, "words": _EDITED}
        latest.append(contrast._asdict() | stopping | ({} if chain.intact else withheld))
    columns = [*Contrast._fields, *(field.name for field in fields(Stopping))]
    return Forward(
        chain,
        _mornings(chain),
        pd.concat(paths, ignore_index=True) if paths else pd.DataFrame(columns=columns[:8]),
        pd.DataFrame(latest, columns=columns),
    )


def _mornings(chain: Chain) -> pd.DataFrame:
    ranked = chain.tasks.assign(standing=chain.tasks["standing"].map(STANDINGS.index))
    rows = ranked.groupby(["formation_date", "model", "condition"], as_index=False).agg(
        standing=("standing", "min"),
        tasks=("id", "size"),
        opens_at=("opens_at", "min"),
        last_stored_at=("stored_at", "max"),
        sealed_at=("sealed_at", "max"),
    )
    rows["standing"] = [STANDINGS[rank] for rank in rows["standing"]]
    late = (rows["standing"] == "forward") & (rows["sealed_at"] >= rows["opens_at"])
    return rows.assign(sealed_late=late)
