"""What a longer study could detect and what it would cost, from a pilot's complete dates."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import ESTIMATORS, Estimator, Portfolios
from effortlab_analysis.cohorts.data.study import Contrast, Pair
from effortlab_analysis.cohorts.effects.noise import FEWEST_DAYS, Noise, Replay
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.means import Estimate, ewc_df
from effortlab_analysis.stats.paired import FEWEST_DATES

DATES = (60, 125, 250, 500, 1250, 2500)
GENERATIONS = (1, 3, 10)
DATES_LIMIT = 25_000
GENERATIONS_LIMIT = 100


class Design(NamedTuple):
    """A possible study: both arms, asked `generations` times on each of `dates` formation dates."""

    dates: int
    generations: int
    se_bps: float
    mde_bps: float
    requests: float
    cost_usd: float
    """The pilot's own answers included. NaN if any of them has no price."""


@dataclass(frozen=True, slots=True)
class Pilot:
    """What one contrast's complete dates say about one estimator.

    With weekly or monthly formation, dates here and in each `Design` are trading days.
    """

    contrast: Contrast
    """How the pair is named in tables."""
    estimator: Estimator
    dates: int
    noise: Noise | None
    requests_per_date: float
    usd_per_date: float
    reason: str | None
    family: int = 1
    """The number of comparisons that the report corrects for."""

    @property
    def detectable(self) -> float:
        """The effect that the dates which are complete now could detect."""
        return self.design(self.dates).mde_bps if self.noise else math.nan

    def dates_for(self, target_bps: float, generations: int = 1, most: int = 10**9) -> int:
        """The fewest dates that detect the target; failing that, `most`."""
        return FEWEST_DATES + bisect_left(
            range(FEWEST_DATES, most),
            True,
            key=lambda dates: self.design(dates, generations).mde_bps <= target_bps,
        )

    @property
    def repeated(self) -> bool:
        return self.noise is not None and not math.isnan(self.noise.sampling_share)

    def design(self, dates: int, generations: int = 1) -> Design:
        se = self.noise.se_bps(dates, generations) if self.noise else math.nan
        # By the report's own test: Student's t on EWC's degrees of freedom, then Holm's method.
        mde = Estimate(0.0, se, dates, ewc_df(dates)).detectable(self.family)
        units = dates * generations
        requests = round(units * self.requests_per_date, 0)
        return Design(dates, generations, se, mde, requests, units * self.usd_per_date)


@dataclass(frozen=True, slots=True)
class Power:
    """What longer studies could detect, and what each would cost."""

    simulated: bool
    target_bps: float
    planned_dates: int
    designs: pd.DataFrame
    """The detectable effect and its cost, over a grid of dates and generations."""
    cheapest: pd.DataFrame
    """For each contrast and estimator, the cheapest design that has `reached` the target. Where
    none does, the row holds the most precise one within the limits, and a `reason`.
    `dates_needed` is what one generation would take, whatever the limits."""


def power(
    portfolios: Portfolios,
    target_bps: float | None = None,
    *,
    max_dates: int = DATES[-1],
    max_generations: int = GENERATIONS[-1],
    budget_usd: float | None = None,
    pairs: Mapping[Pair, Contrast] | None = None,
) -> Power:
    """Find the effect that the report would claim 80% of the time, design by design.

    The target is the study's economic threshold unless given. `budget_usd` is for each contrast.
    """
    target = portfolios.study.settings.threshold_bps if target_bps is None else target_bps
    for name, amount in ("target", target_bps), ("budget", budget_usd):
        if amount is not None and not 0 < amount < math.inf:
            raise AnalysisError(f"The {name} is {amount:g}. Give a number above zero.")
    for name, limit, least, most in (
        ("dates", max_dates, FEWEST_DATES, DATES_LIMIT),
        ("generations", max_generations, 1, GENERATIONS_LIMIT),
    ):
        if not least <= limit <= most:
            raise AnalysisError(f"The limit on {name} is {limit:,}. Give {least} to {most:,}.")
    found = pilots(portfolios, pairs=pairs)
    planned = portfolios.study.trading_days
    return Power(
        portfolios.study.record.simulated,
        target,
        planned,
        design_grid(found, planned, max_dates, max_generations),
        cheapest_designs(found, target, max_dates, max_generations, budget_usd),
    )


def pilots(
    portfolios: Portfolios,
    estimators: Sequence[Estimator] = ESTIMATORS,
    pairs: Mapping[Pair, Contrast] | None = None,
) -> list[Pilot]:
    """Measure the noise and the price of each pair, by default each effort against its baseline.

    `pairs` gives each one's name in the tables.
    """
    pairs = pairs or {contrast.arms: contrast for contrast in portfolios.study.contrasts}
    replays = [Replay(portfolios, estimator) for estimator in estimators]
    found, family, period = [], len(pairs), portfolios.study.settings.period
    for pair, contrast in pairs.items():
        complete = portfolios.complete(*pair)
        dates = int(complete.sum())
        price = _price_per_date(portfolios, pair, portfolios.study.formation_dates[complete])
        for replay in replays:
            noise, reason = replay.of_pair(pair), None
            if dates < portfolios.overlap:
                reason = (
                    f"{dates} formation dates are complete in both arms; "
                    f"{portfolios.overlap} needed"
                )
            elif noise is None:
                reason = f"fewer than {FEWEST_DAYS} return dates follow the first complete dates"
            elif noise.daily == 0:
                noise, reason = None, "the two arms held the same on every complete date"
            size, daily = dates * period, (price[0] / period, price[1] / period)
            found.append(Pilot(contrast, replay.estimator, size, noise, *daily, reason, family))
    return found


def design_grid(
    found: list[Pilot],
    planned_dates: int,
    max_dates: int = DATES[-1],
    max_generations: int = GENERATIONS[-1],
) -> pd.DataFrame:
    """Tabulate the detectable effect and its cost, over numbers of dates and generations.

    More than one generation appears only where the pilot has repeated some dates.
    """
    lengths = {n for n in (*DATES, planned_dates, max_dates) if FEWEST_DATES <= n <= max_dates}
    repeats = {n for n in (*GENERATIONS, max_generations) if n <= max_generations}
    rows = [
        (*pilot.contrast, pilot.estimator, *pilot.design(dates, generations))
        for pilot in found
        if pilot.noise
        for generations in (sorted(repeats) if pilot.repeated else [1])
        for dates in sorted(lengths)
    ]
    return pd.DataFrame(rows, columns=[*Contrast._fields, "estimator", *Design._fields])


def cheapest_designs(
    found: list[Pilot],
    target_bps: float,
    max_dates: int = DATES[-1],
    max_generations: int = GENERATIONS[-1],
    budget_usd: float | None = None,
) -> pd.DataFrame:
    """For each pilot, find the cheapest design that detects the target, or say why none does."""
    rows = []
    for pilot in found:
        design, reason = _cheapest(pilot, target_bps, max_dates, max_generations, budget_usd)
        head = *pilot.contrast, pilot.estimator, pilot.dates, target_bps, reason is None
        needed = pilot.dates_for(target_bps) if pilot.noise else math.nan
        rows.append((*head, *(design or [math.nan] * len(Design._fields)), needed, reason))
    columns = [*Contrast._fields, "estimator", "pilot_dates", "target_bps", "reached"]
    table = pd.DataFrame(rows, columns=[*columns, *Design._fields, "dates_needed", "reason"])
    return table.astype(
        dict.fromkeys(("dates", "generations", "requests", "dates_needed"), "Int64")
    )


def _cheapest(
    pilot: Pilot, target_bps: float, max_dates: int, max_generations: int, budget_usd: float | None
) -> tuple[Design | None, str | None]:
    if pilot.reason:
        return None, pilot.reason
    if budget_usd is not None and math.isnan(pilot.usd_per_date):
        return None, "a budget needs a price: give the model a `price` in the manifest"
    affordable = math.inf
    if budget_usd is not None and pilot.usd_per_date > 0:
        affordable = budget_usd / pilot.usd_per_date

    options = [
        pilot.design(pilot.dates_for(target_bps, generations, longest), generations)
        for generations in range(1, max_generations + 1 if pilot.repeated else 2)
        if (longest := int(min(max_dates, affordable / generations))) >= FEWEST_DATES
    ]
    if not options:
        return None, f"the budget buys fewer than the {FEWEST_DATES} dates that a test needs"
    if reaching := [design for design in options if design.mde_bps <= target_bps]:
        return min(reaching, key=lambda design: design.dates * design.generations), None
    reason = "no design within the limits reaches the target; this is the most precise one"
    if max_generations > 1 and not pilot.repeated:
        reason += " with one generation, as the pilot repeats too few dates to judge more"
    return min(options, key=lambda design: design.mde_bps), reason


def _price_per_date(portfolios: Portfolios, pair: Pair, dates: pd.Index) -> tuple[float, float]:
    """Requests and dollars for one generation of both arms on one date, re-asks included."""
    tasks = portfolios.study.tasks
    ours = [
        np.all([tasks[name] == value for name, value in arm._asdict().items()], axis=0)
        for arm in pair
    ]
    wanted = (tasks["generation"] == 1) & tasks["formation_date"].isin(dates)
    paid = tasks[wanted & (ours[0] | ours[1])]
    if paid.empty:
        return math.nan, math.nan
    usd = math.nan if paid["unpriced"].any() else float(paid["cost_usd"].sum())
    return float(paid["replies"].sum()) / len(dates), usd / len(dates)
