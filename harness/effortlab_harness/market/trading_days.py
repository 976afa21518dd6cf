"""The trading day of each bar, however it is stamped."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np

from effortlab_harness.errors import InputError
from effortlab_harness.market.dates import Days, read_days, read_moments
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import Sheet


def trading_days(
    sheet: Sheet, column: int, data: MarketData, ticker_column: int | None = None
) -> Days:
    """Read the session that each bar belongs to.

    A bar stamped in UTC can fall on the day before its session, or on the day after.

    Read so, it would show the future, or let that day's news come before it.
    """
    zone = data.time_zone if "time_zone" in data.model_fields_set else None
    days = read_days(sheet, column, data.date_order, zone)
    distinct = np.unique(days[~np.isnat(days)])
    refuse_sparse(distinct, sheet.origin.label)
    if len(sheet.columns[column].unique()) > len(distinct):
        _refuse_intraday(sheet, column, ticker_column, days)
    if np.is_busday(distinct).all():
        return days
    moments, rows = read_moments(sheet, column, data.date_order)
    if zone:
        local = np.array([_local_day(moment, zone) for moment in moments], "datetime64[D]")[rows]
        if np.is_busday(local[~np.isnat(local)]).mean() > np.is_busday(distinct).mean() + 0.05:
            return local
    for weekend, lacking, how in ("Sunday", "Fri", "early"), ("Saturday", "Mon", "late"):
        odd = np.is_busday(distinct, weekmask=weekend[:3])
        if odd.sum() <= 2 * np.is_busday(distinct, weekmask=lacking).sum():
            continue
        row = int((days == distinct[odd][0]).argmax())
        hour = getattr(moments[rows[row]], "hour", 0)
        # Some markets trade from Sunday to Thursday, and some held a session on one Saturday.
        shifted = (hour > 12 and not zone) if how == "early" else 0 < hour < 9 or odd.sum() > 2
        if shifted:
            raise sheet.refuse(
                row,
                column,
                f"is a {weekend} in that zone, so the dates look a day {how}. Set time_zone to "
                "the exchange's (--time-zone for read), or give each bar its session's date.",
            )
    return days


def _local_day(moment: date | None, zone: str) -> date | None:
    if not isinstance(moment, datetime):
        return moment
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(ZoneInfo(zone)).date()


def refuse_sparse(distinct: Days, where: object) -> None:
    gaps = np.diff(distinct).astype(int)
    if len(gaps) > 1 and np.quantile(gaps, 0.25) >= 5:
        gap = np.median(gaps)
        kind = "weekly" if gap < 10 else "monthly" if 27 < gap < 33 else f"{gap:.0f} days apart"
        raise InputError(f"{where}: the bars are {kind}, not daily. Use daily bars.")


def _refuse_intraday(sheet: Sheet, column: int, ticker_column: int | None, days: Days) -> None:
    """Refuse several bars a day for one stock."""
    tickers = [""] * len(sheet) if ticker_column is None else sheet.strings(ticker_column)
    times = len(set(zip(tickers, sheet.strings(column), strict=True)))
    each_day = times / len(set(zip(tickers, days.astype(int), strict=True)))
    if each_day > 1.5:
        raise InputError(
            f"{sheet.origin.label}: the bars are intraday, not daily: about {each_day:,.0f} a day. "
            "Use daily bars."
        )
