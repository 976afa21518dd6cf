"""Which pairs of arms are compared, and each one's place in the family of tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rivals import free_scores
from effortlab_analysis.cohorts.data.study import Arm, Contrast, Pair, Scores, Study
from effortlab_analysis.cohorts.effects.pairs import ledgers
from effortlab_analysis.cohorts.effects.power import Pilot, pilots
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.contrasts import arm_name

KINDS = {"model": "model", "effort": "effort", "variant": "prompt", "inputs": "condition"}


def signal_arm(name: str) -> Arm:
    """The arm that stands for scores that no model made."""
    return Arm(name, "", "")


class Family:
    """The pairs of arms that are compared: those `declared`, or else the natural ones."""

    def __init__(self, portfolios: Portfolios, declared: Sequence[Sequence[Any]] = ()) -> None:
        study = portfolios.study
        self.declared = bool(declared)
        self.pairs = [Pair(*(_arm(study, side) for side in pair)) for pair in declared]
        self.pairs = self.pairs or list(natural_pairs(study))
        compared = [arm for pair in self.pairs for arm in pair]
        self.arms = list(
            dict.fromkeys([*study.arms, *map(signal_arm, study.benchmarks), *compared])
        )
        if signals := [arm for arm in self.arms if (arm, 1) not in study.scores]:
            files = {n: np.where(portfolios.active, s, np.nan) for n, s in study.benchmarks.items()}
            free = (
                files if all(a.model in files for a in signals) else free_scores(portfolios) | files
            )
            if lacking := [arm.model for arm in signals if arm.model not in free]:
                raise AnalysisError(
                    f'study.contrasts: "{lacking[0]}" needs price features that this study left '
                    "out. Take that contrast out; nothing is bought again."
                )
            added = {(arm, 1): Scores.of(free[arm.model]) for arm in signals}
            portfolios = Portfolios(
                replace(study, scores={**study.scores, **added}), portfolios.hedge
            )
        self.portfolios, self.study = portfolios, portfolios.study
        self._several = len({arm.inputs for arm in study.arms}) > 1
        self.leads = bool(self.pairs and not study.chain) and bool(
            declared or not study.contrasts or study.arms[0].variant
        )
        """Whether these lead the report. Otherwise the paper's question does: what effort buys."""

    @classmethod
    def of(cls, study: Study) -> "Family":
        """The pairs of a stored run. A forward run tests efforts alone, and so declares none."""
        declared = () if study.chain else study.record.facts.get("contrasts", ())
        return cls(Portfolios(study), declared)

    @property
    def named(self) -> dict[Pair, Contrast]:
        """Each pair as the tables of power name it: its kind, no condition, and its two arms."""
        return {pair: Contrast(kind_of(pair), "", *map(self.name, pair)) for pair in self.pairs}

    @property
    def leading(self) -> dict[Pair, Contrast]:
        """The pairs that the report answers for, with their names."""
        return self.named if self.leads else {each.arms: each for each in self.study.contrasts}

    def pilots(self) -> dict[Pair, Pilot]:
        """What each pair's dates say about the number that a decision would need."""
        return dict(zip(self.pairs, pilots(self.portfolios, ["book"], self.named), strict=True))

    def study_of(self, *arms: Arm) -> Study:
        """The study whose rules these arms are tested by."""
        return self.study

    def name(self, arm: Arm) -> str:
        """Spell an arm as the manifest's `contrasts` does."""
        name = arm_name(arm.model, arm.effort, arm.variant)
        return f"{name}@{arm.inputs}" if self._several and arm.inputs else name

    def labels(self, pair: Pair) -> dict[str, str]:
        return {"arm": self.name(pair.arm), "baseline": self.name(pair.baseline)}

    def net(self, *arms: Arm) -> pd.Series:
        """The first arm's daily net bps by return date, from the cohorts that all of them have."""
        ledger = ledgers(self.portfolios, *arms)[0]
        net = ledger.net_bps(self.study.settings.charge_bps())
        return pd.Series(net, self.study.sessions[ledger.sessions])


def natural_pairs(study: Study) -> Iterator[Pair]:
    """Pair the arms that differ in one thing, then set each against the user's files.

    A masked condition is set against the same inputs with their names, which tests hindsight.
    """
    yield from (contrast.arms for contrast in study.contrasts)
    arms, efforts = study.arms, study.efforts
    for arm in arms:
        first = arms[0]
        shared = [effort for effort in efforts[arm.model] if effort in efforts[first.model]]
        if arm.model != first.model and arm.effort in (shared or efforts[arm.model][:1]):
            yield Pair(arm, Arm(first.model, arm.condition, arm.effort if shared else first.effort))
        alike = [each for each in arms if (each.model, each.effort) == (arm.model, arm.effort)]
        if arm.variant != first.variant:
            yield Pair(arm, next(each for each in alike if each.inputs == arm.inputs))
        others = [each for each in alike if each.variant == arm.variant]
        twins = [each for each in others if _parts(each) == _parts(arm)]
        if twins[1:] and "masked" in arm.inputs:
            yield Pair(arm, next(each for each in twins if each != arm))
        elif _parts(arm) != _parts(first):
            yield Pair(arm, others[0])
    signals = [signal_arm(name) for name in study.benchmarks]
    yield from (Pair(arm, signal) for signal in signals for arm in arms)
    if not arms:
        yield from (Pair(signal, signals[0]) for signal in signals[1:])


def kind_of(pair: Pair) -> str:
    """Say what differs: model, effort, prompt, condition or signal, or several joined by `+`."""
    if not all(arm.effort for arm in pair):
        return "signal"
    kinds = [kind for at, kind in KINDS.items() if len({getattr(arm, at) for arm in pair}) > 1]
    # Two models' efforts are unlike whatever they are called.
    return "+".join(kind for kind in kinds if kind != "effort" or "model" not in kinds)


def masking_sign(pair: Pair) -> int:
    """1 where the arm is its baseline masked, -1 for the reverse, and otherwise 0."""
    if kind_of(pair) != "condition" or _parts(pair.arm) != _parts(pair.baseline):
        return 0
    return 1 if "masked" in pair.arm.inputs else -1


def _parts(arm: Arm) -> set[str]:
    """What a condition shows, whether or not it is masked."""
    words = {word.strip() for word in arm.inputs.replace("identifiable", "news").split("+")}
    return (words - {"masked"}) | (
        {"news"} if "masked" in words and "documents" not in words else set()
    )


def _arm(study: Study, side: str | dict[str, str]) -> Arm:
    if isinstance(side, str):
        return signal_arm(side)
    worded = f"{side['condition']}/{side['variant']}"
    condition = worded if worded in study.settings.conditions else side["condition"]
    return Arm(side["model"], condition, side["effort"])
