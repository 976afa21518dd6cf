"""Which articles, or documents, each stock has on each formation date (appendix A.3)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from effortlab_harness.studies.cohorts.rules import PortfolioRules
from effortlab_harness.studies.cohorts.universe import Formation


@dataclass(frozen=True, slots=True)
class Article:
    """One story or document, as a model is shown it."""

    publisher: str
    title: str
    text: str
    hours: float
    """From when it became available to the decision."""


class NewsWindows:
    """Each stock's latest `most` texts, from the date's entry in `opens` up to its decision."""

    def __init__(
        self,
        news: pd.DataFrame,
        formations: Sequence[Formation],
        opens: pd.DatetimeIndex,
        decisions: pd.DatetimeIndex,
        most: int,
    ) -> None:
        dates = defaultdict(list)
        for index, formation in enumerate(formations):
            for ticker in formation.tickers:
                dates[ticker].append(index)
        timely = news["available_at"].between(opens[0], decisions[-1])
        news = news[news["ticker"].isin(dates) & timely]
        # The words settle a tie in time, so that the order of the file's rows cannot.
        order = ["available_at", "title", "text", "publisher"]
        news = news.sort_values(order, ascending=[True, False, False, False], ignore_index=True)
        available = pd.DatetimeIndex(news["available_at"])
        spans: dict[tuple[date, str], list[int]] = {}
        self.passed_over = 0
        """Texts in a window that had `most` later ones on the same stock."""
        for name, rows in news.groupby("ticker").indices.items():
            active, times = dates[str(name)], available[rows]
            ends = times.searchsorted(decisions[active])
            firsts = times.searchsorted(opens[active])
            starts = np.maximum(firsts, ends - most)
            self.passed_over += int((starts - firsts).sum())
            for index, start, end in zip(active, starts, ends, strict=True):
                if start < end:
                    spans[formations[index].day, str(name)] = list(rows[start:end][::-1])

        used = sorted({row for rows in spans.values() for row in rows})
        place = {row: at for at, row in enumerate(used)}
        self._rows = {key: [place[row] for row in rows] for key, rows in spans.items()}
        kept = news.loc[used, ["publisher", "title", "text"]]
        # Arrow holds the text in a fraction of the memory that Python strings would take.
        self._words = pa.Table.from_pandas(kept, preserve_index=False).combine_chunks().columns
        self._available = available[used].to_pydatetime()
        self._decisions = dict(
            zip((f.day for f in formations), decisions.to_pydatetime(), strict=True)
        )
        self._stock_dates = sum(map(len, dates.values()))
        self._distinct = len(kept.drop_duplicates(["title", "text"]))
        self.lengths = (kept["title"].str.len() + kept["text"].str.len()).to_numpy()
        """Of each text that is shown, in characters."""
        self.tickers = sorted({ticker for _, ticker in self._rows})
        """The stocks that have an article on some date."""

    def articles(self, day: date, ticker: str) -> list[Article]:
        """The texts that a stock has on a date, newest first."""
        publishers, titles, texts = self._words
        return [
            Article(
                publisher=publishers[row].as_py(),
                title=titles[row].as_py(),
                text=texts[row].as_py(),
                hours=(self._decisions[day] - self._available[row]) / timedelta(hours=1),
            )
            for row in self._rows.get((day, ticker), ())
        ]

    def lengths_by_stock(self) -> list[list[int]]:
        """The lengths of the texts that are shown together, for each stock and date."""
        return [self.lengths[rows].tolist() for rows in self._rows.values()]

    def coverage(self) -> dict[str, Any]:
        days = sorted({day.isoformat() for day, _ in self._rows})
        return {
            "stock_dates": self._stock_dates,
            "with_news": len(self._rows),
            "references": sum(map(len, self._rows.values())),
            "articles": self._distinct,
            "dates_with_news": len(days),
            "first_date": min(days, default=None),
            "last_date": max(days, default=None),
        }


def decision_times(days: Sequence[date], study: PortfolioRules) -> pd.DatetimeIndex:
    """The moment of each date's decision. Nothing known at or after it is shown or used."""
    return instants(days, study.decided_at, study)


def instants(days: Sequence[date], clock: time, study: PortfolioRules) -> pd.DatetimeIndex:
    zone = ZoneInfo(study.time_zone)
    moments = [datetime.combine(day, clock, zone).astimezone(UTC) for day in days]
    return pd.DatetimeIndex(moments, dtype="datetime64[us, UTC]")
