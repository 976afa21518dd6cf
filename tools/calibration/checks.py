"""Checks on studies of two arms with planted skill. Each returns the rows of one table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.study import Settings, Study
from effortlab_analysis.cohorts.effects.power import pilots
from effortlab_analysis.cohorts.effects.sharp import net_differences, sharp_estimate
from effortlab_analysis.stats.sequence import confidence_sequence
from tools.calibration.markets import DATES, Market
from tools.calibration.setup import Setup, mean, rms, share
from tools.calibration.trials import REPORTS, Scenario, Trial, lasting_views, on_raw_returns, trial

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
SHARP = ("all_scores", "sharp")
EFFECTS_BPS = (5, 10, 20)


def intervals(setup: Setup) -> pd.DataFrame:
    """Coverage, bias and width of the intervals: the book's, from all scores, and sharp."""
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


def reporting(setup: Setup) -> pd.DataFrame:
    """Equally skilled arms, one of which reports its views in another way."""
    kind = list(setup.markets)[-1]
    scenarios = [Scenario(name, skill=(0.5, 0.5), reports=name) for name in REPORTS]
    return pd.DataFrame([_interval_row(setup, kind, each, setup.trials // 2) for each in scenarios])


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
            {"year": year, "arms": scenario.name, **_summary(table)}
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
                    "ratio": mean(ratios),
                    "range": f"{ratios.min():.2f} to {ratios.max():.2f}",
                    "within 25%": int(((ratios - 1).abs() <= 0.25).sum()),
                }
                for name, ratios in table.items()
                # The paper's book is one generation, so no study reports its error for three.
                if not str(name).startswith("book") or scenario.generations == 1
            ]
    return pd.DataFrame(rows)


def detection(setup: Setup) -> pd.DataFrame:
    """How often the report finds an effect of the size that `power` calls detectable."""
    rows, kind = [], list(setup.markets)[-1]
    for scenario in PLAIN, TILTS:
        rng, found = setup.rng("detection", kind, scenario.name), []
        for each in _trials(setup.markets[kind], scenario, setup.trials // 4, rng):
            (pilot,) = pilots(each.portfolios, ["book"])
            noise = net_differences(each.portfolios, pilot.contrast.arms)["book"] - each.truth_bps
            sizes = {n: replace(pilot, family=n).design(DATES).mde_bps for n in (1, 15)}
            study = each.portfolios.study
            found.append(
                {n: n * study.effect(noise + bps).calibrated_p < 0.05 for n, bps in sizes.items()}
            )
        shares = {f"among {n} %": share(flags) for n, flags in pd.DataFrame(found).items()}
        rows.append({"market": kind, "arms": scenario.name, **shares})
    return pd.DataFrame(rows)


def raw_skill(setup: Setup) -> pd.DataFrame:
    """One arm's scores correlate 0.02 with raw returns, so its gain is not all stock-specific."""
    kind = list(setup.markets)[-1]
    rng, rows = setup.rng("raw skill", kind), []
    for market in islice(cycle(setup.markets[kind]), max(setup.trials // 2, 2)):
        rows.append(_measure(on_raw_returns(market, 0.02, rng)))
    return pd.DataFrame([{"market": kind, **_summary(pd.DataFrame(rows))}])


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
                    "alarms %": share((lowest > 0) | (highest < 0)),
                    **{f"stops at {bps} bps %": share(flags) for bps, flags in stops.items()},
                }
            )
    return pd.DataFrame(rows)


def _tightest_bounds(each: Trial) -> tuple[float, float]:
    """The highest lower bound and the lowest upper one, less the true effect."""
    daily = net_differences(each.portfolios, each.portfolios.study.contrasts[0].arms)["book"]
    bounds = confidence_sequence(daily - each.truth_bps)
    return bounds["low_bps"].max(), bounds["high_bps"].min()


def _trials(
    markets: Sequence[Market], scenario: Scenario, count: int, rng: np.random.Generator
) -> Iterator[Trial]:
    for market in islice(cycle(markets), max(count, 2)):
        yield trial(market, scenario, lasting_views(market, scenario, rng), rng)


def _measure(each: Trial) -> dict[str, float]:
    portfolios, truth = each.portfolios, each.truth_bps
    (contrast,) = portfolios.study.contrasts
    daily = net_differences(portfolios, contrast.arms)
    book = portfolios.study.effect(daily["book"])
    row = {
        "truth": truth,
        "book se": book.se_bps,
        "book covers": book.calibrated_low_bps <= truth <= book.calibrated_high_bps,
        "paper covers": book.ci_low_bps <= truth <= book.ci_high_bps,
    }
    for name in SHARP:
        found = sharp_estimate(portfolios, contrast.arms, daily[name], name)
        row |= {f"{name} error": found.mean - truth, f"{name} se": found.se}
        row[f"{name} covers"] = found.ci_low <= truth <= found.ci_high
    return row


def _interval_row(setup: Setup, kind: str, scenario: Scenario, count: int) -> dict[str, object]:
    trials = _trials(setup.markets[kind], scenario, count, setup.rng(kind, scenario.name))
    table = pd.DataFrame([_measure(each) for each in trials])
    return {"market": kind, "arms": scenario.name, **_summary(table)}


def _summary(table: pd.DataFrame) -> dict[str, str]:
    row = {"true effect": f"{table['truth'].mean():z.2f}"}
    row |= {f"{name} covers %": share(table[f"{name} covers"]) for name in ("paper", "book")}
    for name in SHARP:
        row |= {
            f"{name} covers %": share(table[f"{name} covers"]),
            f"{name} bias": mean(table[f"{name} error"]),
            f"{name} spread / SE": f"{table[f'{name} error'].std() / rms(table[f'{name} se']):.2f}",
            f"{name} SE / paper's": mean(table[f"{name} se"] / table["book se"]),
        }
    return row


def _power_case(market: Market, scenario: Scenario, rng: np.random.Generator) -> dict[str, float]:
    lasting = lasting_views(market, scenario, rng)
    studies = [_measure(trial(market, scenario, lasting, rng)) for _ in range(STUDIES_PER_PILOT)]
    reported = {
        name: rms(np.array([s[f"{name} se"] for s in studies])) for name in ("book", *SHARP)
    }
    # The pilot is a study of its own, with two generations at most, cut off after its first dates.
    short = replace(scenario, generations=min(scenario.generations, 2))
    study = trial(market, short, lasting, rng).portfolios.study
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

    def predicted(seen: Study, label: str) -> dict[str, float]:
        return {
            pilot.estimator + label: pilot.design(DATES, scenario.generations).se_bps
            / reported[pilot.estimator]
            for pilot in pilots(market.holding(seen))
        }

    return predicted(study, "") | predicted(forward, ", forward")
