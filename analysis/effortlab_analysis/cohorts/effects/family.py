"""Which pairs of arms are compared, and each one's place in the family of tests."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import Portfolios, estimate, in_bps
from effortlab_analysis.cohorts.data.rivals import free_scores
from effortlab_analysis.cohorts.data.study import Arm, Contrast, Pair, Scores, Study
from effortlab_analysis.cohorts.effects.pairs import DECIDED
from effortlab_analysis.cohorts.effects.power import Pilot, pilots
from effortlab_analysis.cohorts.effects.sharp import net_differences, sharp_estimate
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.contrasts import arm_name
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.performance import performance

KINDS = {"model": "model", "effort": "effort", "variant": "prompt", "inputs": "condition"}


def signal_arm(name: str) -> Arm:
    """Scores that no model made."""
    return Arm(name, "", "")


class Labelled(Contrast):
    """Any pair, for tables of contrasts: its kind as `model`, and its arms' names as efforts."""

    pair: Pair

    @property
    def arms(self) -> tuple[Arm, Arm]:
        return self.pair


class Family:
    """The `declared` pairs, as the run's facts hold them; with none, the natural ones."""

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
        self.leads = bool(self.pairs) and bool(
            declared or not study.contrasts or study.arms[0].variant
        )
        """Whether these lead the report. Otherwise the paper's question does: what effort buys."""

    @cached_property
    def daily(self) -> dict[Pair, dict[str, Floats]]:
        """Each pair's daily differences in bps, by estimator."""
        return {pair: net_differences(self.portfolios, pair) for pair in self.pairs}

    @cached_property
    def labelled(self) -> list[Contrast]:
        found = [Labelled(kind_of(pair), "", *map(self.name, pair)) for pair in self.pairs]
        for each, pair in zip(found, self.pairs, strict=True):
            each.pair = pair
        return list(found)

    @cached_property
    def pilots(self) -> dict[Pair, Pilot]:
        found = pilots(self.portfolios, ["book"], self.labelled)
        return dict(zip(self.pairs, found, strict=True))

    def name(self, arm: Arm) -> str:
        """As `contrasts` spells it."""
        name = arm_name(arm.model, arm.effort, arm.variant)
        return f"{name}@{arm.inputs}" if self._several and arm.inputs else name

    def labels(self, pair: Pair) -> dict[str, str]:
        return {"arm": self.name(pair.arm), "baseline": self.name(pair.baseline)}

    def net(self, *arms: Arm) -> pd.Series:
        """The first arm's daily net bps by return date, from the cohorts that all of them have."""
        ledger = self.study.ledger(
            self.portfolios.weights(arms[0], "book"), self.portfolios.complete(*arms)
        )
        net = ledger.net_bps(self.study.settings.charge_bps())
        return pd.Series(net, self.study.sessions[ledger.sessions])

    def contrasts(self) -> pd.DataFrame:
        """Intervals, `p` and `decision` are the calibrated test's. `p_holm` counts every row."""
        rows = pd.DataFrame([self._row(pair) for pair in self.pairs])
        for p in ("p", "all_scores_p", "sharp_p") if len(rows) else ():
            rows.insert(list(rows.columns).index(p) + 1, f"{p}_holm", holm(rows[p]))
        if len(rows):
            rows["supported"] = rows["decision"].isin(DECIDED) & (rows["p_holm"] < 0.05)
        return rows

    def levels(self) -> pd.DataFrame:
        """Each arm on its own, tested against earning nothing."""
        rows = []
        for arm in self.arms:
            ledger = self.study.ledger(self.portfolios.weights(arm, "book"))
            net = ledger.net_bps(self.study.settings.charge_bps())
            effect, path = self.study.effect(net), performance(net)
            rows.append(
                {
                    "arm": self.name(arm),
                    "return_dates": len(net),
                    "gross_bps": pd.Series(ledger.gross_bps).mean(),
                    "net_bps": effect.mean_bps,
                    "ci_low_bps": effect.calibrated_low_bps,
                    "ci_high_bps": effect.calibrated_high_bps,
                    "p": effect.calibrated_p,
                    "sharpe": path.sharpe,
                    "max_drawdown": path.max_drawdown,
                    "turnover": pd.Series(ledger.traded).mean() / 2,
                    "cost_usd": self._spent(arm),
                    "reason": effect.reason,
                }
            )
        table = pd.DataFrame(rows)
        table.insert(list(table.columns).index("p") + 1, "p_holm", holm(table["p"]))
        return table

    def _row(self, pair: Pair) -> dict[str, Any]:
        study, daily = self.study, self.daily[pair]
        effect = study.effect(daily["book"])
        se = max(effect.se_bps, estimate(daily["book"]).se) if effect.reason is None else math.nan
        days = effect.return_dates
        row: dict[str, Any] = self.labels(pair) | {
            "kind": kind_of(pair),
            "rows": days,
            "mean": effect.mean_bps / 1e4,
            "se": se / 1e4,
            "ci_low": effect.calibrated_low_bps / 1e4,
            "ci_high": effect.calibrated_high_bps / 1e4,
            "mean_bps": effect.mean_bps,
            "se_bps": se,
            "ci_low_bps": effect.calibrated_low_bps,
            "ci_high_bps": effect.calibrated_high_bps,
            "p": effect.calibrated_p,
            "decision": effect.decision,
            "mde_bps": self.pilots[pair].detectable,
            "net_bps": self.net(*pair).mean(),
            "baseline_net_bps": self.net(*reversed(pair)).mean(),
        }
        for estimator in ("all_scores", "sharp"):
            found = sharp_estimate(self.portfolios, pair, daily[estimator], estimator)
            row |= {f"{estimator}_{name}": value for name, value in in_bps(found).items()}
        cost, other = (self._spent(arm) for arm in pair)
        capital = study.settings.capital_usd
        return row | {
            "cost_usd": cost,
            "baseline_cost_usd": other,
            "inference_bps_a_day": 1e4 * (cost - other) / study.trading_days / capital,
            "reason": effect.reason,
        }

    def _spent(self, arm: Arm) -> float:
        return float(self._costs.get(arm, math.nan)) if arm.effort else 0.0

    @cached_property
    def _costs(self) -> dict[Any, float]:
        primary = self.study.tasks[self.study.tasks["generation"] == 1]
        return primary.groupby(list(Arm._fields))["cost_usd"].sum(min_count=1).to_dict()


def natural_pairs(study: Study) -> Iterator[Pair]:
    """Arms that differ in one thing, each against the first of its kind; then the user's files.

    A masked condition is set against the same inputs with their names, which tests hindsight.
    """
    yield from (Pair(*contrast.arms) for contrast in study.contrasts)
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
    """What differs: model, effort, prompt, condition or signal, or several joined by `+`."""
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
