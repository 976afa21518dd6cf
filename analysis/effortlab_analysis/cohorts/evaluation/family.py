"""Trade each signal on its own dates and stocks, and set the signals against each other."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.drivers import drivers
from effortlab_analysis.cohorts.checks.holding import by_holding_day, first_day_flags
from effortlab_analysis.cohorts.data.hedge import Hedge, estimate_hedge
from effortlab_analysis.cohorts.data.portfolios import Portfolios, estimate
from effortlab_analysis.cohorts.data.rules import Settings
from effortlab_analysis.cohorts.data.study import Arm, OwnValues, Pair, Study
from effortlab_analysis.cohorts.effects import tables
from effortlab_analysis.cohorts.effects.family import Family, signal_arm
from effortlab_analysis.cohorts.effects.pairs import ledgers
from effortlab_analysis.cohorts.effects.power import Pilot
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import PairedEffect

REFIT_SESSIONS = 21
"""A study fits its hedge on every date. With thousands of stocks that would take minutes."""


@dataclass(frozen=True, slots=True)
class Scored:
    """Signals and the returns that they meet. Each frame has the scored tickers as its columns."""

    signals: Mapping[str, pd.DataFrame]
    """Each one's scores, by the first session on which they are held."""
    rules: Mapping[str, Mapping[str, Any]]
    """Each one's portfolio, in the keys of `[study]`. They differ in how often it is formed."""
    first_day: pd.DataFrame
    """What a position earns on that session, by how it is entered; NaN if it cannot be."""
    close_to_close: pd.DataFrame
    delisted: pd.DataFrame
    sectors: Mapping[str, str]
    own_values: pd.DataFrame
    entry: str
    """In words, such as "at the open after its date"."""
    cautions: Sequence[str] = ()


class Signals(Family):
    """A family of signals, each booked as it would be alone.

    Signals that score the same stocks on the same dates share a study, and so its work.
    """

    def __init__(self, given: Scored) -> None:
        self._given, names = given, list(given.signals)
        self._hedges: dict[tuple[int, bytes], Hedge] = {}
        self._net: dict[tuple[Arm, ...], pd.Series] = {}
        self._earnings: dict[tuple[str], Floats] = {}
        self._drivers: list[pd.DataFrame] = []
        self._rows: dict[Pair, pd.DataFrame] = {}
        self._pilots: dict[Pair, Pilot] = {}
        self._levels: dict[str, pd.DataFrame] = {}
        self.studies: dict[str, Study] = {}
        """Each signal's study."""
        self.stranded: set[str] = set()
        """The stocks that were held when their prices stopped, with no delisting."""

        declared = given.rules[names[0]]["contrasts"]
        pairs = declared or [(name, names[0]) for name in names[1:]]
        self.declared, self.leads, self._several = bool(declared), bool(pairs), False
        self.arms = [signal_arm(name) for name in names]
        self.pairs = [Pair(*map(signal_arm, pair)) for pair in pairs]
        alike: dict[tuple[bytes, ...], list[str]] = {}
        for name, scores in given.signals.items():
            key = (scores.index, scores.notna(), [given.rules[name]["formation"]])
            alike.setdefault(tuple(np.asarray(part).tobytes() for part in key), []).append(name)
        for group in alike.values():
            self._book(group)
        self.study = self.studies[names[0]]
        for pair in self.pairs:
            if pair not in self._rows:
                self._compare_apart(pair)

    def net(self, *arms: Arm) -> pd.Series:
        """The first signal's daily net bps: alone, or as it is compared with the second."""
        return self._net[arms]

    def pilots(self) -> dict[Pair, Pilot]:
        return self._pilots

    def study_of(self, *arms: Arm) -> Study:
        """The study of the signal that is formed least often."""
        return max((self.studies[arm.model] for arm in arms), key=lambda s: s.settings.period)

    def levels(self) -> pd.DataFrame:
        """Each signal on its own, tested against earning nothing."""
        return _stacked(self._levels[arm.model] for arm in self.arms)

    def contrasts(self) -> pd.DataFrame:
        """Each pair of signals, in the columns of a study's `contrasts.csv`."""
        if not self.pairs:
            return pd.DataFrame()
        rows = _stacked(self._rows[pair] for pair in self.pairs)
        claims = tables.judged(
            [self.effect(*pair) for pair in self.pairs], self.study.settings.threshold_bps
        )
        return rows.assign(**claims)

    def effect(self, *arms: Arm) -> PairedEffect:
        """Test a signal against nothing, or against a second one by the slower of their rules."""
        net = self.net(*arms) - (self.net(*reversed(arms)) if arms[1:] else 0)
        return self.study_of(*arms).effect(net.to_numpy())

    def drivers(self) -> pd.DataFrame:
        """The days and names behind each difference between signals that trade together."""
        return pd.concat(self._drivers or [pd.DataFrame()], ignore_index=True)

    def leaking(self) -> list[str]:
        """The signals that earn mostly on the first day held."""
        flags = first_day_flags(self._earnings, ["signal"])
        return sorted(flags.loc[flags["flagged"], "signal"])

    def _book(self, names: list[str]) -> None:
        family = self._family(names)
        portfolios, levels = family.portfolios, tables.levels(family)
        for name in names:
            arm = signal_arm(name)
            self.studies[name], self._net[arm,] = family.study, family.net(arm)
            self._levels[name] = levels[levels["arm"] == family.name(arm)]
            sharp, formed = portfolios.weights(arm, "sharp"), portfolios.complete(arm)
            self._earnings[name,] = by_holding_day(portfolios, sharp, formed)
            (ledger,) = ledgers(portfolios, arm)
            self.stranded.update(np.array(family.study.tickers)[ledger.stranded].tolist())
        self._compare(family)

    def _compare(self, family: Family) -> None:
        rows = tables.contrasts(family)
        self._drivers.append(drivers(family))
        for at, (pair, pilot) in enumerate(family.pilots().items()):
            self._pilots[pair] = pilot = replace(pilot, family=len(self.pairs))
            self._rows[pair] = rows.iloc[[at]].assign(mde_bps=pilot.detectable)
            for arms in (tuple(pair), tuple(reversed(pair))):
                self._net[arms] = family.net(*arms)

    def _compare_apart(self, pair: Pair) -> None:
        """Compare signals of two studies: by their common cohorts, or else by their common days."""
        one, other = (self.studies[arm.model] for arm in pair)
        dates = one.formation_dates, other.formation_dates
        first, last = max(days[0] for days in dates), min(days[-1] for days in dates)
        within = [days[(days >= first) & (days <= last)] for days in dates]
        if one.settings == other.settings and first <= last and within[0].equals(within[1]):
            self._compare(self._family([arm.model for arm in pair], [pair]))
            return
        net, baseline = self.net(pair.arm).align(self.net(pair.baseline), join="inner")
        self._net[tuple(pair)], self._net[tuple(reversed(pair))] = net, baseline
        gap, effect = (net - baseline).to_numpy(), self.effect(*pair)
        bps = {
            "mean": effect.mean_bps,
            "se": np.nan if effect.reason else max(effect.se_bps, estimate(gap).se),
            "ci_low": effect.calibrated_low_bps,
            "ci_high": effect.calibrated_high_bps,
        }
        row = {
            **self.labels(pair),
            **{"kind": "signal", "rows": effect.return_dates},
            **{name: value / 1e4 for name, value in bps.items()},
            **{f"{name}_bps": value for name, value in bps.items()},
            **{"p": effect.calibrated_p, "decision": effect.decision, "reason": effect.reason},
            **{"net_bps": net.mean(), "baseline_net_bps": baseline.mean()},
            **{"cost_usd": 0.0, "baseline_cost_usd": 0.0, "inference_bps_a_day": 0.0},
        }
        self._rows[pair] = pd.DataFrame([row], columns=tables.CONTRAST_COLUMNS)

    def _family(self, names: list[str], pairs: Sequence[Pair] = ()) -> Family:
        study = _study(self._given, names)
        family = Family(Portfolios(study, self._hedge(study)))
        family.pairs = [p for p in pairs or self.pairs if all(arm.model in names for arm in p)]
        return family

    def _hedge(self, study: Study) -> Hedge:
        sessions, active = study.formation_sessions, study.chunks >= 0
        blocks = sessions // REFIT_SESSIONS
        _, firsts, each = np.unique(blocks, return_index=True, return_inverse=True)
        fits = []
        for at in firsts:
            if (key := (sessions[at], active[at].tobytes())) not in self._hedges:
                fit = estimate_hedge(study.close_to_close, sessions[[at]], active[[at]])
                self._hedges[key] = fit
            fits.append(self._hedges[key])
        parts = zip(*((fit.mimicking, fit.loadings, fit.own) for fit in fits), strict=True)
        return Hedge(*(np.concatenate(part)[each] for part in parts))


def _study(given: Scored, names: list[str]) -> Study:
    """Lay out signals that are formed alike as a study with no run."""
    tickers = given.close_to_close.columns
    dates = pd.DatetimeIndex(np.unique(np.concatenate([given.signals[n].index for n in names])))
    signals = {name: given.signals[name].reindex(dates).to_numpy() for name in names}
    active = ~np.isnan(list(signals.values())).all(axis=0)
    own = OwnValues.of(given.own_values, dates, tickers)
    for values in own.stocks.values():
        values[~active] = np.nan
    return Study(
        stored=None,
        settings=Settings.of({**given.rules[names[0]], "may_follow_paper": False}),
        assets=list(tickers),
        tickers=list(tickers),
        sectors=[given.sectors.get(ticker) for ticker in tickers],
        formation_dates=dates,
        audit=np.zeros(len(dates), dtype=np.bool_),
        chunks=np.where(active, 0, -1),
        sessions=pd.DatetimeIndex(given.close_to_close.index),
        open_to_close=given.first_day.to_numpy(),
        close_to_close=given.close_to_close.to_numpy(),
        delisted=given.delisted.to_numpy(),
        scores={},
        features={},
        benchmarks=signals,
        tasks=pd.DataFrame(columns=[*Arm._fields, "generation", "formation_date"]),
        own=own,
    )


def _stacked(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join rows that were worked out apart, and correct their p-values as one family."""
    rows = pd.DataFrame([row for part in parts for row in part.to_dict("records")])
    corrected = [name for name in rows.columns if name.endswith("p_holm")]
    return rows.assign(**{name: holm(rows[name.removesuffix("_holm")]) for name in corrected})
