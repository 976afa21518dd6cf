"""The checks. Each takes the markets and a size, and returns the rows of one table."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.signal import lfilter

from effortlab_analysis.cohorts.precision.portfolios import Portfolios, estimate
from effortlab_analysis.cohorts.precision.power import pilots
from effortlab_analysis.cohorts.precision.sharp import net_differences, sharp_estimate
from effortlab_analysis.cohorts.primary.data import Settings, Study
from effortlab_analysis.stats.means import Estimate, Floats
from effortlab_analysis.stats.sequence import confidence_sequence
from tools.calibration.markets import DATES, HOLD, Market
from tools.calibration.recall import concentration, recall
from tools.calibration.trials import Scenario, Trial, lasting_views, trial

PLAIN = Scenario("no tilts")
TILTS = Scenario("lasting tilts", tilt=0.15)
STRESSES = (
    Scenario("lasting favourite stocks", favourites=0.15),
    Scenario("the same, years as they happened", favourites=0.15, flip=False),
    Scenario("generations agree at 0.4", sampling=0.6),
    Scenario("skill comes in bursts", drift="bursts"),
    Scenario("skill grows with volatility", drift="volatile"),
    Scenario("skill is a momentum tilt", drift="style"),
)
PILOT_DATES = 20
STUDIES_PER_PILOT = 12
EFFECTS_BPS = (5, 10, 20)


@dataclass(frozen=True)
class Setup:
    markets: Mapping[str, Sequence[Market]]
    """By kind: generated, and real if prices were given."""
    trials: int
    """For each main scenario. The other checks take a fixed share of it."""
    seed: int = 0

    def rng(self, *subject: str) -> np.random.Generator:
        """Each row has its own stream, so adding a check changes no other figure."""
        return np.random.default_rng([self.seed, zlib.crc32("/".join(subject).encode())])


def intervals(setup: Setup) -> pd.DataFrame:
    """Coverage, bias and width of the sharp interval."""
    rows = [
        _interval_row(setup, kind, scenario, setup.trials)
        for kind in setup.markets
        for scenario in (PLAIN, TILTS)
    ]
    return pd.DataFrame(rows)


def stresses(setup: Setup) -> pd.DataFrame:
    """The same where the estimator's assumptions are strained or false."""
    kind = list(setup.markets)[-1]
    return pd.DataFrame([_interval_row(setup, kind, each, setup.trials // 5) for each in STRESSES])


def fixed_paths(setup: Setup) -> pd.DataFrame:
    """Each real year as it happened: only the arms are random, their tilts included."""
    rows, markets = [], setup.markets.get("real", ())
    for scenario in (PLAIN, TILTS) if markets else ():
        fixed, count = replace(scenario, flip=False), setup.trials // len(markets)
        years = {}
        for market in markets:
            trials = _trials([market], fixed, count, setup.rng(market.name, scenario.name))
            years[market.name] = pd.DataFrame([_measure(each) for each in trials])
        rows += [
            {
                "year": year,
                "arms": scenario.name,
                **_summary(table),
                "EWC alone covers %": _share(table["ewc_covers"]),
                "book covers %": _share(table["book_covers"]),
            }
            for year, table in {**years, "all": pd.concat(years.values())}.items()
        ]
    return pd.DataFrame(rows)


def power_predictions(setup: Setup) -> pd.DataFrame:
    """A pilot's predicted standard error, over what full studies with the same arms report."""
    rows = []
    for kind, markets in setup.markets.items():
        for each in PLAIN, TILTS, replace(TILTS, name="tilts, 3 generations", generations=3):
            # A pilot and the study that continues it share one path of prices.
            scenario, rng = replace(each, flip=False), setup.rng("power", kind, each.name)
            cases = islice(cycle(markets), max(setup.trials // 40, 2))
            table = pd.DataFrame([_power_case(market, scenario, rng) for market in cases])
            rows += [
                {
                    "market": kind,
                    "arms": scenario.name,
                    "predicts": name,
                    "pilots": len(ratios),
                    "ratio": _mean(ratios),
                    "range": f"{ratios.min():.2f} to {ratios.max():.2f}",
                    "within 25%": int(((ratios - 1).abs() <= 0.25).sum()),
                }
                for name, ratios in table.items()
                # The paper's book is one generation, so no study reports its error for three.
                if name != "book" or scenario.generations == 1
            ]
    return pd.DataFrame(rows)


def sequence_on_studies(setup: Setup) -> pd.DataFrame:
    """The confidence sequence on the paper's book, as in a forward run, over 250 daily looks."""
    rows = []
    for kind, markets in setup.markets.items():
        for each in PLAIN, TILTS:
            scenario, rng = replace(each, flip=kind != "real"), setup.rng("looks", kind, each.name)
            trials = _trials(markets, scenario, setup.trials // 2, rng)
            lowest, highest = np.transpose([_tightest_bounds(one) for one in trials])
            # The bounds move with the mean, so one sequence serves every size of true effect.
            stops = {bps: lowest + bps > Settings().threshold_bps for bps in EFFECTS_BPS}
            rows.append(
                {
                    "market": kind,
                    "arms": scenario.name,
                    "alarms %": _share((lowest > 0) | (highest < 0)),
                    **{f"stops at {bps} bps %": _share(flags) for bps, flags in stops.items()},
                }
            )
    return pd.DataFrame(rows)


def _tightest_bounds(each: Trial) -> tuple[float, float]:
    """The highest lower bound and the lowest upper one, less the true effect."""
    daily = net_differences(each.books, each.books.study.contrasts[0])["book"]
    bounds = confidence_sequence(daily - each.truth_bps)
    return bounds["low_bps"].max(), bounds["high_bps"].min()


def sequence_on_series(setup: Setup) -> pd.DataFrame:
    """False alarms of the confidence sequence on series that are built to be hard."""
    rows = []
    for name, draw in SERIES.items():
        rng = setup.rng("series", name)
        paths = [confidence_sequence(draw(rng, 10 * DATES)) for _ in range(2 * setup.trials)]
        alarms = np.array([(path["low_bps"] > 0) | (path["high_bps"] < 0) for path in paths])
        rows.append(
            {
                "series": name,
                "250 looks %": _share(alarms[:, :DATES].any(axis=1)),
                "2,500 looks %": _share(alarms.any(axis=1)),
            }
        )
    return pd.DataFrame(rows)


def _clustered(rng: np.random.Generator, n: int) -> Floats:
    """Student's t(4) under a log volatility that persists for about a month."""
    return np.asarray(
        rng.standard_t(4, n) * np.exp(lfilter([0.15], [1, -0.95], rng.normal(size=n)))
    )


def _overlapping(shocks: Floats) -> Floats:
    return np.convolve(shocks, np.ones(HOLD))[: len(shocks)]


SERIES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t(4), clustered volatility": _clustered,
    "the same, each shock lasting 5 days": lambda rng, n: _overlapping(_clustered(rng, n)),
    "the same, AR(1) at 0.5": lambda rng, n: lfilter([1], [1, -0.5], _clustered(rng, n)),
    "skewness 2, each shock lasting 5 days": lambda rng, n: _overlapping(rng.gamma(1, 1, n) - 1),
}


def _trials(
    markets: Sequence[Market], scenario: Scenario, count: int, rng: np.random.Generator
) -> Iterator[Trial]:
    for market in islice(cycle(markets), max(count, 2)):
        yield trial(market, scenario, lasting_views(market, scenario, rng), rng)


def _measure(each: Trial) -> dict[str, float]:
    study = each.books.study
    daily = net_differences(each.books, study.contrasts[0])
    sharp = sharp_estimate(each.books, study.contrasts[0], daily["sharp"])
    paper = study.effect(daily["book"])
    return {
        "truth": each.truth_bps,
        "error": sharp.mean - each.truth_bps,
        "se": sharp.se,
        "book_se": paper.se_bps,
        "ratio": sharp.se / paper.se_bps,
        "unhedged_ratio": estimate(daily["all_scores"]).se / paper.se_bps,
        "ewc_covers": _covers(estimate(daily["sharp"]), each.truth_bps),
        "covers": _covers(sharp, each.truth_bps),
        "book_covers": paper.ci_low_bps <= each.truth_bps <= paper.ci_high_bps,
    }


def _interval_row(setup: Setup, kind: str, scenario: Scenario, count: int) -> dict[str, object]:
    trials = _trials(setup.markets[kind], scenario, count, setup.rng(kind, scenario.name))
    table = pd.DataFrame([_measure(each) for each in trials])
    return {
        "market": kind,
        "arms": scenario.name,
        **_summary(table),
        "unhedged SE / paper's": _mean(table["unhedged_ratio"], 3),
    }


def _summary(table: pd.DataFrame) -> dict[str, str]:
    return {
        "covers %": _share(table["covers"]),
        "true effect": f"{table['truth'].mean():.2f}",
        "bias": _mean(table["error"]),
        "spread": f"{table['error'].std():.2f}",
        "SE": f"{_rms(table['se']):.2f}",
        "SE / paper's": _mean(table["ratio"], 3),
    }


def _power_case(market: Market, scenario: Scenario, rng: np.random.Generator) -> dict[str, float]:
    lasting = lasting_views(market, scenario, rng)
    studies = [_measure(trial(market, scenario, lasting, rng)) for _ in range(STUDIES_PER_PILOT)]
    sharp, book = (_rms(np.array([s[name] for s in studies])) for name in ("se", "book_se"))
    # The pilot is a study of its own, with two generations at most, cut off after its first dates.
    short = replace(scenario, generations=min(scenario.generations, 2))
    study = trial(market, short, lasting, rng).books.study
    for scores in study.scores.values():
        scores.signal[PILOT_DATES:] = np.nan
    # A forward pilot has no returns beyond its own dates.
    today = study.formation_sessions[PILOT_DATES]
    forward = replace(
        study,
        sessions=study.sessions[:today],
        open_to_close=study.open_to_close[:today],
        close_to_close=study.close_to_close[:today],
    )

    def predicted(seen: Study, estimator: str) -> float:
        (pilot,) = (
            p for p in pilots(Portfolios(seen, market.books.hedge)) if p.estimator == estimator
        )
        return pilot.design(DATES, scenario.generations).se_bps

    return {
        "sharp": predicted(study, "sharp") / sharp,
        "book": predicted(study, "book") / book,
        "sharp, forward": predicted(forward, "sharp") / sharp,
    }


def _covers(found: Estimate, truth: float) -> bool:
    return found.ci_low <= truth <= found.ci_high


def _rms(values: Floats | pd.Series) -> float:
    return math.sqrt(np.mean(np.square(values)))


def _mean(values: Floats | pd.Series, decimals: int = 2) -> str:
    """With its Monte Carlo standard error."""
    error = np.std(values, ddof=1) / math.sqrt(len(values))
    return f"{np.mean(values):z.{decimals}f} ({error:.{decimals}f})"


def _share(flags: ArrayLike) -> str:
    return _mean(100 * np.asarray(flags, dtype=float), 1)


CHECKS: dict[str, Callable[[Setup], pd.DataFrame]] = {
    "intervals": intervals,
    "stresses": stresses,
    "fixed-paths": fixed_paths,
    "power": power_predictions,
    "looks": sequence_on_studies,
    "sequence": sequence_on_series,
    "recall": recall,
    "concentration": concentration,
}
