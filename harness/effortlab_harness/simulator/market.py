"""A generated stock market, with a signal planted where a cohort task can read it."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

MOMENTUM_BPS = 12
"""Daily drift for each standard deviation of a stock's rank by its past 21 sessions' return."""
NEWS_BPS = 15
"""Daily drift in the direction of a story's tone, for five sessions from the next open."""
ESTIMATE_SKILL = 0.15
"""About the correlation of an estimate's revision with the next week's relative return."""

_SECTORS = ("Energy", "Foods", "Health", "Metals", "Software", "Transport")
_SYLLABLES = [consonant + vowel for consonant in "bdfgkmnprstvz" for vowel in "aeiou"]
_PUBLISHERS = ("Simulated Wire", "Simulated Journal")
_STORIES = {
    1: ("beats earnings estimates", "raises its outlook", "wins a large contract"),
    0: ("names a new director", "holds its annual meeting", "moves its head office"),
    -1: ("misses earnings estimates", "cuts its outlook", "loses a large customer"),
}


@dataclass(frozen=True, slots=True)
class Market:
    """Generated prices, news and companies, with the signal that was planted in them."""

    prices: pd.DataFrame
    """date, ticker, open, high, low, close, adj_close, volume; as traded, with no splits."""
    news: pd.DataFrame
    """ticker, published_at, publisher, title, text"""
    companies: pd.DataFrame
    """ticker, name, sector"""

    def estimates(self, seed: int = 0) -> pd.DataFrame:
        """Make a table of user features, known each Friday. The first hints at the next week."""
        rng = np.random.default_rng(seed)
        close = self.prices.pivot(index="date", columns="ticker", values="close")
        fridays = close[pd.DatetimeIndex(close.index).day_of_week == 4]
        ahead: pd.DataFrame = (fridays.shift(-1) / fridays - 1).dropna()
        hint = ahead.sub(ahead.mean(axis=1), axis=0).div(ahead.std(axis=1), axis=0)
        revisions = (ESTIMATE_SKILL * hint + rng.normal(size=hint.shape)).round(2)
        table = revisions.rename_axis("known_at").reset_index()
        table = table.melt("known_at", var_name="ticker", value_name="estimate_revision")
        return table.assign(earnings_yield=rng.uniform(0.02, 0.09, len(table)).round(3))

    def write(self, folder: Path) -> None:
        """Write prices.parquet, news.parquet and companies.csv."""
        folder.mkdir(parents=True, exist_ok=True)
        self.prices.to_parquet(folder / "prices.parquet", index=False)
        self.news.to_parquet(folder / "news.parquet", index=False)
        self.companies.to_csv(folder / "companies.csv", index=False, encoding="utf-8")


def generate_market(
    names: int = 120,
    start: date = date(2022, 10, 3),
    end: date = date(2024, 12, 31),
    *,
    seed: int = 0,
    signal: float = 1.0,
) -> Market:
    """Generate bars for every weekday, and overnight news on about half of them.

    `signal` scales both planted effects. At 0 nothing in the past predicts a relative return.
    """
    rng = np.random.default_rng(seed)
    sessions = pd.bdate_range(start, end)
    companies = _companies(names, rng)
    shape = len(sessions), names
    covered = rng.random(shape) < 0.5
    tone = rng.choice([-1.0, 0.0, 1.0], shape, p=[0.4, 0.2, 0.4]) * covered
    sector = companies["sector"].map(_SECTORS.index).to_numpy()
    volatility = rng.uniform(0.009, 0.017, names)

    def shocks(share: float) -> Matrix:
        market = rng.normal(0, 0.008, (shape[0], 1))
        sectors = rng.normal(0, 0.004, (shape[0], len(_SECTORS)))[:, sector]
        own = volatility * rng.standard_t(6, shape) / np.sqrt(1.5)
        scaled: Matrix = np.sqrt(share) * (market + sectors + own)
        return scaled

    overnight, intraday = shocks(0.2), shocks(0.8)
    recent_tone = pd.DataFrame(tone).rolling(5, min_periods=1).sum().to_numpy()
    intraday += signal * NEWS_BPS / 1e4 * recent_tone
    close = np.empty(shape)
    previous = rng.uniform(20, 200, names)
    for day in range(shape[0]):
        if day > 21:
            ranks = (previous / close[day - 22]).argsort().argsort()
            standard = np.sqrt(12) * ((ranks + 0.5) / names - 0.5)
            intraday[day] += signal * MOMENTUM_BPS / 1e4 * standard
        previous = close[day] = previous * (1 + overnight[day]) * (1 + intraday[day])
    opening = close / (1 + intraday)
    dollars = rng.lognormal(18.5, 0.8, names) * rng.lognormal(0, 0.3, shape)
    bars = {
        "open": opening,
        "high": np.maximum(opening, close) * (1 + volatility * rng.random(shape)),
        "low": np.minimum(opening, close) * (1 - volatility * rng.random(shape)),
        "close": close,
        "adj_close": close,
    }
    prices = pd.DataFrame(
        {
            "date": np.repeat(sessions, names),
            "ticker": np.tile(companies["ticker"], shape[0]),
            **{column: values.round(4).ravel() for column, values in bars.items()},
            "volume": (dollars / close).astype(np.int64).ravel(),
        }
    )
    return Market(prices, _news(sessions, companies, covered, tone, rng), companies)


def _companies(names: int, rng: np.random.Generator) -> pd.DataFrame:
    drawn = rng.choice(len(_SYLLABLES) ** 3, names, replace=False)
    digits = np.unravel_index(drawn, (len(_SYLLABLES),) * 3)
    words = ["".join(_SYLLABLES[digit] for digit in three) for three in zip(*digits, strict=True)]
    sectors = rng.choice(_SECTORS, names)
    return pd.DataFrame(
        {
            "ticker": [word.upper() for word in words],
            "name": [f"{w.title()}x {s} Inc" for w, s in zip(words, sectors, strict=True)],
            "sector": sectors,
        }
    ).sort_values("ticker", ignore_index=True)


def _news(
    sessions: pd.DatetimeIndex,
    companies: pd.DataFrame,
    covered: NDArray[np.bool_],
    tone: Matrix,
    rng: np.random.Generator,
) -> pd.DataFrame:
    day, stock = covered.nonzero()
    # From 17:00 on the eve to 08:00, which is inside the default news window.
    minutes = pd.to_timedelta(rng.integers(-7 * 60, 8 * 60, len(day)), unit="min")
    published = sessions[day].tz_localize("America/New_York") + minutes
    events = [
        _STORIES[int(sign)][which]
        for sign, which in zip(tone[day, stock], rng.integers(3, size=len(day)), strict=True)
    ]
    ticker, name = (companies[column].to_numpy()[stock] for column in ("ticker", "name"))
    when = published.strftime("%B %d, %Y")
    return pd.DataFrame(
        {
            "ticker": ticker,
            "published_at": published.tz_convert("UTC"),
            "publisher": rng.choice(_PUBLISHERS, len(day)),
            "title": name + " " + np.array(events, dtype=object),
            "text": "The company (" + ticker + ") said so on " + when.to_numpy(dtype=object) + ".",
        }
    )
