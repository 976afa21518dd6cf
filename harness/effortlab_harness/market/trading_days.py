"""The trading day of each bar, however it is stamped."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np

from effortlab_harness.errors import InputError
from effortlab_harness.market.dates import Days, plain_days, read_days, read_moments
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import Sheet

_LAST_CLOSE, _DAY_END = time(17, 35), time(23, 59)
_SET_ZONE = (
    "Set time_zone to the exchange's (--time-zone for read), or give each bar its session's date."
)


def trading_days(
    sheet: Sheet, column: int, data: MarketData, ticker_column: int | None = None
) -> Days:
    """Read the session that each bar belongs to.

    A bar stamped in UTC can fall on the day before its session, or on the day after.

    Read so, it would show the future, or let that day's news come before it.
    """
    zone, plain = data.stated_zone, plain_days(sheet.columns[column])
    days = read_days(sheet, column, data.date_order, zone) if plain is None else plain
    distinct = np.unique(days[~np.isnat(days)])
    refuse_sparse(distinct, sheet.origin.label)
    if len(sheet.columns[column].unique()) > len(distinct):
        _refuse_intraday(sheet, column, ticker_column, days)
    on_weekdays = np.is_busday(distinct)
    if plain is not None and on_weekdays.all():
        return days
    moments, rows = read_moments(sheet, column, data.date_order)
    if zone and not on_weekdays.all():
        local = np.array([_local_day(moment, zone) for moment in moments], "datetime64[D]")[rows]
        if np.is_busday(local[~np.isnat(local)]).mean() > on_weekdays.mean() + 0.05:
            return local
    for weekend, lacking, how in ("Sunday", "Fri", "early"), ("Saturday", "Mon", "late"):
        odd = np.is_busday(distinct, weekmask=weekend[:3])
        if odd.sum() <= 2 * np.is_busday(distinct, weekmask=lacking).sum():
            continue
        row = int((days == distinct[odd][0]).argmax())
        hour = getattr(moment := moments[rows[row]], "hour", 0)
        is_zoned = bool(getattr(moment, "tzinfo", None))
        if zone and hour and is_zoned:
            continue
        # Some markets trade from Sunday to Thursday, and some held a session on one Saturday.
        late = 0 < hour < 9 or odd.sum() > 2 or (is_zoned and not (hour or zone))
        if (hour > 12 and not zone) if how == "early" else late:
            problem = f"is a {weekend} in that zone, so the dates look a day {how}."
            raise sheet.refuse(row, column, f"{problem} {_SET_ZONE}")
    fits_week = _fits_the_week(distinct)
    for at, moment in enumerate(moments):
        if isinstance(moment, datetime) and _is_in_doubt(moment, data, fits_week):
            advice = "Add its offset, or give each bar its session's date." if zone else _SET_ZONE
            problem = f"falls on different days in different time zones. {advice}"
            raise sheet.refuse(int((rows == at).argmax()), column, problem)
    return days


def _fits_the_week(distinct: Days) -> bool:
    """Whether Mondays follow Fridays, with hardly a weekend. Dates that are a day off would not."""
    fridays = distinct[np.is_busday(distinct, weekmask="Fri")]
    return bool(np.isin(fridays + 3, distinct).sum() > 10 * (~np.is_busday(distinct)).sum())


def _is_in_doubt(moment: datetime, data: MarketData, fits_week: bool) -> bool:
    """Whether a stamp's session could be another day than the one that it was read as."""
    clock = moment.time()
    if clock == time() or (data.stated_zone and moment.tzinfo):
        return False
    local = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(ZoneInfo(data.time_zone))
    same_day, in_hours = local.date() == moment.date(), clock <= _LAST_CLOSE or clock >= _DAY_END
    if data.stated_zone:
        # It has no offset, so it may be the exchange's clock or UTC.
        return not (same_day or (in_hours and (fits_week or local.time() != time())))
    if moment.tzinfo and same_day and local.time() in (time(), time(9, 30)):
        # New York's midnight or open, which is no other exchange's midnight.
        return False
    return not (fits_week and (in_hours or local.time() in (time(13), time(16))))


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
