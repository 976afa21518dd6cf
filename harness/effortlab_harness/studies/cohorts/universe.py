"""Who is scored on each formation date, chosen from the bars before it (section 3.2)."""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.cohorts.settings import CohortStudy

_FIRSTS = {"daily": "session", "weekly": "week's first session", "monthly": "month's first session"}


@dataclass(frozen=True, slots=True)
class Formation:
    """One date on which stocks are scored, and which stocks those are."""

    day: date
    previous: date
    """The last session before `day`. Nothing later is known."""
    chunks: tuple[tuple[str, ...], ...]
    """The active tickers, split into tasks, in the order that the model sees them."""

    @property
    def tickers(self) -> list[str]:
        return [ticker for chunk in self.chunks for ticker in chunk]


def identifier(ticker: str, seed: int) -> str:
    """The opaque code that stands for a ticker on every date and in every condition."""
    return f"A{_draw(seed, ticker) % 10**10:010d}"


def sessions_before(panel: Panel, day: date) -> int:
    return int(panel.dates.searchsorted(pd.Timestamp(day)))


def period_starts(sessions: Sequence[date], formation: str) -> list[date]:
    """The first session of each day, week or month."""
    periods = pd.DatetimeIndex(list(sessions)).to_period(formation[0].upper())
    return list(compress(sessions, ~periods.duplicated()))


def formation_dates(panel: Panel, study: CohortStudy) -> list[date]:
    """List the dates on which stocks are scored. The prices must reach `end`."""
    assert study.end
    sessions: list[date] = list(panel.dates.date)
    span = f"{study.prices} runs from {sessions[0]} to {sessions[-1]}"
    # A weekend just past the last bar hides no session.
    if np.busday_count(np.datetime64(sessions[-1]) + 1, np.datetime64(study.end) + 1) > 0:
        raise InputError(
            f"{span}, but end is {study.end}. Add the later prices, or set an earlier end: "
            f"the last cohort that is held in full forms on {sessions[-study.holding_days :][0]}."
        )
    days = [
        day for day in period_starts(sessions, study.formation) if study.start <= day <= study.end
    ]
    if not days:
        raise InputError(
            f"{span}, with no {_FIRSTS[study.formation]} from start ({study.start}) to end "
            f"({study.end}). Set them within that span."
        )
    return days


class Names(NamedTuple):
    """The stocks that features are ranked among, and those of them that may be scored."""

    ranked: list[str]
    eligible: list[str]


class Universe:
    """The rank panel and the eligible names: fixed before `start`, or chosen anew in each period.

    An eligible name has prices from `history` sessions before it is chosen. `days` are the
    formation dates. A forward run passes the names that it `fixed` on its first morning.
    """

    def __init__(
        self,
        panel: Panel,
        study: CohortStudy,
        history: int,
        fixed: Names | None = None,
        days: Sequence[date] = (),
    ) -> None:
        self._study, self._panel, self._listed = study, panel, listed(panel).to_numpy(bool)
        # A day without a bar traded nothing, so a few busy days do not make a name liquid.
        self._traded = (panel.close * panel.volume).fillna(0).to_numpy().T
        self._places = {ticker: place for place, ticker in enumerate(panel.tickers)}
        self._refreshes = _refreshes(days, study)
        self.periods = [fixed or self._choose(study.start, history)]
        """The names of each period in turn."""
        self.periods += [self._choose(day, history) for day in self._refreshes]
        self.ranked = sorted({ticker for names in self.periods for ticker in names.ranked})
        """The names that features are ever ranked among."""
        self.eligible = sorted({ticker for names in self.periods for ticker in names.eligible})
        self.assets = {ticker: identifier(ticker, study.seed) for ticker in self.eligible}
        if len(set(self.assets.values())) < len(self.assets):
            raise InputError(f"Two tickers share an identifier under seed {study.seed}. Change it.")

    def period_of(self, day: date) -> int:
        """The place in `periods` of the names that hold on `day`."""
        return bisect_right(self._refreshes, day)

    def _choose(self, day: date, history: int) -> Names:
        """Choose the names for the period that begins on `day`, from the bars before it."""
        study, panel, is_first = self._study, self._panel, day == self._study.start

        def by_liquidity(key: str, as_of: date | None) -> pd.Index:
            known = sessions_before(panel, day)
            if as_of and is_first:
                known = int(panel.dates.searchsorted(pd.Timestamp(as_of), side="right"))
            if not known:
                raise InputError(
                    f"{study.prices} begins on {panel.dates[0]:%Y-%m-%d}, which leaves no past to "
                    f"choose the universe from. Set a later {key if as_of else 'start'}."
                )
            return pd.Index(self._most_liquid(panel.tickers, known), dtype=str)

        candidates = by_liquidity("eligible_as_of", study.eligible_as_of)
        ranked = by_liquidity("panel_as_of", study.panel_as_of) if study.panel_as_of else candidates
        ranked = ranked[: study.panel_size]
        early = panel.close.iloc[: sessions_before(panel, day) - history + 1]
        candidates = candidates[candidates.isin(ranked) & early.notna().any()[candidates]]
        # A later period that is short of names scores fewer, as a fixed universe would.
        self._require_enough(
            len(candidates) if is_first else max(len(candidates), study.active), history
        )
        return Names(sorted(ranked), sorted(candidates[: study.eligible]))

    def _most_liquid(self, tickers: list[str], known: int) -> list[str]:
        """Those listed on the last of `known` sessions, by falling dollar volume."""
        places = np.array([self._places[ticker] for ticker in tickers], dtype=int)
        traded = self._traded[places, max(known - self._study.liquidity_days, 0) : known]
        order = np.argsort(-traded.sum(axis=1), kind="stable")
        return [tickers[index] for index in order[self._listed[known - 1, places[order]]]]

    def formation(self, day: date) -> Formation:
        """Choose the stocks to score on `day`, which itself need not have a bar."""
        study, known = self._study, sessions_before(self._panel, day)
        previous = self._panel.dates[known - 1].date()
        active = self._most_liquid(self.periods[self.period_of(day)].eligible, known)
        if len(active) < study.fewest_names:
            ending = "" if study.forward else f"set end = {previous}, raise eligible, "
            key, cohort = "legs", f"{study.legs} long and {study.legs} short"
            if study.quantiles:
                key, cohort = "quantiles", f"{study.quantiles} quantiles"
            raise InputError(
                f"{study.prices}: only {len(active)} eligible names have a close on {previous}, "
                f"too few for {cohort}. Add that day's prices, {ending}or lower {key}."
            )
        # Shuffled afresh each date, so no name keeps a place in the prompt or the same rivals.
        order = sorted(active[: study.active], key=lambda ticker: _draw(study.seed, ticker, day))
        count = math.ceil(len(order) / study.chunk_size)
        return Formation(day, previous, tuple(tuple(order[i::count]) for i in range(count)))

    def _require_enough(self, count: int, history: int) -> None:
        study = self._study
        if count < study.active:
            remedy = (
                f"Set eligible = {count}, active = {count} and "
                f"legs = {min(study.legs, max(count // 10, 1))}, or add more tickers."
                if count >= 2
                else "A long and a short need two: add more tickers, or set a later start."
            )
            raise InputError(
                f"{study.prices}: active is {study.active}, but only {count} of its "
                f"{len(self._panel.tickers)} names are listed before {study.start} with "
                f"{history} sessions of history. {remedy}"
            )
        if count > study.active and not self._panel.has("volume"):
            raise InputError(
                f"{study.prices} has no volume, so its most liquid names cannot be chosen. "
                f"Add the column, or score them all: set eligible = {count} and active = {count}."
            )


def listed(panel: Panel) -> pd.DataFrame:
    """Whether a name closed that day as a member that could still be traded afterwards."""
    return panel.close.notna() & panel.membership & ~delisted(panel)


def delisted(panel: Panel) -> pd.DataFrame:
    """Mark each stock from its delisting day on."""
    days = panel.delistings.groupby("ticker")["date"].min().reindex(panel.tickers)
    flags = panel.dates.to_numpy()[:, None] >= pd.to_datetime(days).to_numpy()
    return pd.DataFrame(flags, index=panel.dates, columns=panel.tickers)


def _refreshes(days: Sequence[date], study: CohortStudy) -> list[date]:
    """The first day of each later month, quarter or year that has a formation date."""
    if not study.universe_refresh:
        return []
    periods = pd.DatetimeIndex(list(days)).to_period(study.universe_refresh[0].upper()).unique()
    return [day for day in periods.start_time.date if day > study.start]


def _draw(seed: int, *subject: object) -> int:
    """A random number that depends on nothing else, not even a library's version."""
    text = "\n".join(map(str, (seed, *subject)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")
