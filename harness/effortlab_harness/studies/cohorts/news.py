"""Which articles each stock has on each formation date (appendix A.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa

from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Formation


@dataclass(frozen=True, slots=True)
class Article:
    publisher: str
    title: str
    text: str
    hours: float
    """From when it became available to the end of the window."""


class NewsWindows:
    """The latest articles from the previous session's close up to the morning of the decision."""

    def __init__(
        self, news: pd.DataFrame, formations: Sequence[Formation], study: CohortStudy
    ) -> None:
        zone = ZoneInfo(study.time_zone)
        opens = _instants([formation.previous for formation in formations], study.news_from, zone)
        closes = _instants([formation.day for formation in formations], study.news_until, zone)
        available = pd.DatetimeIndex(news["available_at"])

        # Windows do not overlap, so an article can belong only to the first that ends after it.
        window = closes.searchsorted(available, side="right")
        window[window == len(formations)] = -1
        active = pd.MultiIndex.from_tuples(
            [(i, ticker) for i, formation in enumerate(formations) for ticker in formation.tickers]
        )
        wanted = pd.MultiIndex.from_arrays([window, news["ticker"]]).isin(active)
        hours = (closes[window] - available) / pd.Timedelta(hours=1)
        inside = news.assign(window=window, hours=hours)[wanted & (available >= opens[window])]

        # The words settle a tie in time, so that the order of the file's rows cannot.
        inside = inside.sort_values(["hours", "title", "text", "publisher"])
        kept = inside.groupby(["window", "ticker"]).head(study.articles)
        self._rows: dict[tuple[date, str], list[int]] = {}
        for row, (index, ticker) in enumerate(kept[["window", "ticker"]].to_numpy()):
            self._rows.setdefault((formations[index].day, ticker), []).append(row)
        # Arrow holds the text in a fraction of the memory that Python strings would take.
        columns = kept[["publisher", "title", "text", "hours"]]
        self._articles = pa.Table.from_pandas(columns, preserve_index=False).combine_chunks()
        self._stock_dates = len(active)
        self._distinct = len(kept.drop_duplicates(["title", "text"]))
        self.tickers = sorted({ticker for _, ticker in self._rows})
        """The stocks that have an article on some date."""

    def articles(self, day: date, ticker: str) -> list[Article]:
        """Newest first."""
        rows = self._rows.get((day, ticker))
        if rows is None:
            return []
        return [Article(**row) for row in self._articles.take(rows).to_pylist()]

    def coverage(self) -> dict[str, Any]:
        days = sorted({day.isoformat() for day, _ in self._rows})
        return {
            "stock_dates": self._stock_dates,
            "with_news": len(self._rows),
            "references": len(self._articles),
            "articles": self._distinct,
            "dates_with_news": len(days),
            "first_date": min(days, default=None),
            "last_date": max(days, default=None),
        }


def _instants(days: Sequence[date], clock: time, zone: ZoneInfo) -> pd.DatetimeIndex:
    return pd.DatetimeIndex([datetime.combine(day, clock, zone).astimezone(UTC) for day in days])
