"""Two arms' portfolios on the same formation dates, and the daily difference between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.ledger import Flags, Integers, Ledger
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Arm, Contrast, Pair, Scores, Study
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import PairedEffect

WHOLE, AUDIT = "whole study", "audit dates"
DECIDED = ("material_benefit", "harm")

ARM_HEADINGS = {"model": "Model", "condition": "Condition", "effort": "Effort"}
CONTRAST_HEADINGS = {"model": "Model", "condition": "Condition", "contrast": "Contrast"}
INTERVAL = "calibrated_low_bps..calibrated_high_bps"
JOINT = {"joint_low_bps..joint_high_bps": "Joint 95% interval"}
EFFECT_HEADINGS = {
    "mean_bps": "Effect",
    INTERVAL: "95% interval",
    "decision": "Decision",
    "reason": "",
}


@dataclass(frozen=True, slots=True)
class Difference:
    """The treated arm minus the baseline, on each return date and for each cohort.

    Only the cost of trading is kept apart, so `gross_bps` is after borrowing fees.
    """

    sessions: Integers
    gross_bps: Floats
    traded: Floats
    cohort_gross_bps: Floats
    cohort_traded: Floats

    @classmethod
    def of(cls, study: Study, a: Ledger, b: Ledger, formed: Flags) -> "Difference":
        """Subtract two ledgers that opened their cohorts on the `formed` dates."""
        opened = formed & (study.formation_sessions < len(study.sessions))
        return cls(
            a.sessions,
            a.net_bps(0) - b.net_bps(0),
            a.charged - b.charged,
            (a.cohort_net_bps(0) - b.cohort_net_bps(0))[opened],
            (a.cohort_charged - b.cohort_charged)[opened],
        )

    def net_bps(self, charge_bps: float) -> Floats:
        return self.gross_bps - charge_bps * self.traded

    def cohort_net_bps(self, charge_bps: float) -> Floats:
        return self.cohort_gross_bps - charge_bps * self.cohort_traded


def ledgers(portfolios: Portfolios, *arms: Arm) -> list[Ledger]:
    """Book each arm's primary generation, on the dates that are complete in all of them."""
    formed, memo = portfolios.complete(*arms), portfolios.memo
    keys = [("ledger", arm, formed.tobytes()) for arm in arms]
    for arm, key in zip(arms, keys, strict=True):
        if key not in memo:
            memo[key] = portfolios.study.ledger(portfolios.weights(arm, "book"), formed)
    return [memo[key] for key in keys]


def paired(portfolios: Portfolios, pair: Pair) -> Difference:
    """The daily difference behind every reported effect of one arm against another."""
    treated, baseline = ledgers(portfolios, *pair)
    return Difference.of(portfolios.study, treated, baseline, portfolios.complete(*pair))


def difference(
    study: Study, treated: Scores, baseline: Scores, names_per_side: int | None = None
) -> Difference:
    """The daily difference for scores or a width other than the study's own, as checks need."""
    legs = [study.legs(scores, names_per_side) for scores in (treated, baseline)]
    formed = legs[0].formed & legs[1].formed
    a, b = (study.ledger(side.weights, formed) for side in legs)
    return Difference.of(study, a, b, formed)


def without(scores: Scores, removed: Flags) -> Scores:
    """Blank the `removed` cells, or whole dates when that is a column."""
    return replace(scores, signal=np.where(removed, np.nan, scores.signal))


def primary_scores(study: Study, contrast: Contrast) -> tuple[Scores, Scores]:
    """The first generation's scores of the treated arm, then of its baseline."""
    treated, baseline = contrast.arms
    return study.scores[treated, 1], study.scores[baseline, 1]


def audit_scores(study: Study, *arms: Arm) -> list[list[Scores]]:
    """Each arm's generations, on the audit dates that all of them have."""
    layers = [[study.scores[arm, g] for g in study.generations] for arm in arms]
    scored = [~np.isnan(scores.signal).all(axis=1) for layer in layers for scores in layer]
    kept = study.audit & np.all(scored, axis=0)
    return [[without(scores, ~kept[:, None]) for scores in layer] for layer in layers]


def average(differences: Sequence[Difference]) -> Difference:
    """Average within each return date, since repeated generations add no market observations."""
    names = [field.name for field in fields(Difference) if field.name != "sessions"]
    means = {name: np.mean([getattr(d, name) for d in differences], axis=0) for name in names}
    return Difference(differences[0].sessions, **means)


def ensemble(generations: Sequence[Scores]) -> Scores:
    """Average the signals. A name is out of the ranking only if every generation abstained."""
    return Scores(
        signal=np.mean([scores.signal for scores in generations], axis=0),
        abstain=np.all([scores.abstain for scores in generations], axis=0),
        imputed=np.all([scores.imputed for scores in generations], axis=0),
    )


class Comparisons:
    """A study's effort contrasts on each sample: the whole study, and the audit dates."""

    def __init__(self, portfolios: Portfolios) -> None:
        self.portfolios, self.study = portfolios, portfolios.study
        self.charge_bps = self.study.settings.charge_bps()
        self.samples = [WHOLE, AUDIT] if len(self.study.generations) > 1 else [WHOLE]
        self._audited: dict[Contrast, list[Difference]] = {}

    def generations(self, contrast: Contrast) -> list[Difference]:
        """The difference in each generation, on the audit dates."""
        if contrast not in self._audited:
            pairs = zip(*audit_scores(self.study, *contrast.arms), strict=True)
            self._audited[contrast] = [difference(self.study, a, b) for a, b in pairs]
        return self._audited[contrast]

    def difference(self, contrast: Contrast, sample: str = WHOLE) -> Difference:
        if sample == AUDIT:
            return average(self.generations(contrast))
        return paired(self.portfolios, contrast.arms)

    def row(self, contrast: Contrast, of: Difference, **labels: Any) -> dict[str, Any]:
        return effect_row(contrast, self.study.effect(of.net_bps(self.charge_bps)), **labels)

    def is_primary(self, contrast: Contrast) -> bool:
        """Whether this is the paper's "low versus baseline": a model's first step up."""
        return self.study.record.efforts[contrast.model][:2] == [contrast.baseline, contrast.effort]


def effect_row(contrast: Contrast, effect: PairedEffect, **labels: Any) -> dict[str, Any]:
    """A contrast and its test, as a row of a table."""
    return contrast._asdict() | labels | asdict(effect)


def with_contrast(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the column that the page prints in place of `effort` and `baseline`."""
    pairs = zip(rows["effort"], rows["baseline"], strict=True)
    return rows.assign(contrast=[f"{effort} \N{MINUS SIGN} {base}" for effort, base in pairs])


def holm_within(rows: pd.DataFrame, family: Iterable[str], column: str = "p") -> pd.Series:
    """Correct `column` by Holm's method, within each group of rows that share `family`."""
    return rows.groupby(list(family), sort=False)[column].transform(holm)


def pivoted(rows: pd.DataFrame, across: str, values: Mapping[str, str]) -> pd.DataFrame:
    """Widen to one row for each contrast. `values` maps a column to a pattern for its names."""
    keys = [*Contrast._fields, *(["sample"] if "sample" in rows else [])]
    wide: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows.to_dict("records"):
        line = wide.setdefault(tuple(row[key] for key in keys), {key: row[key] for key in keys})
        line |= {pattern.format(row[across]): row[name] for name, pattern in values.items()}
        if pd.isna(line.get("reason")):
            line["reason"] = row["reason"]
    return with_contrast(pd.DataFrame(wide.values()))
