"""Look up when an exchange opens and closes, to tell which trade a timed score can reach."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    import exchange_calendars

CALENDARS = {"America/New_York": "XNYS", "Asia/Kolkata": "XBOM"}
"""The exchange that is assumed in each time zone."""


def calendar_class(name: str) -> "type[exchange_calendars.ExchangeCalendar]":
    """Find an exchange's calendar class, by making a short calendar of it."""
    import exchange_calendars  # Slow to import.

    return type(exchange_calendars.get_calendar(name, "2024-01-01", "2024-02-01"))


def trade_times(sessions: pd.DatetimeIndex, zone: str, *, at_close: bool) -> pd.DatetimeIndex:
    """Each session's open or close in UTC, early closes included.

    Where the hours are unknown it is the day's first moment, which no trade can precede.
    """
    in_summer = np.ones(len(sessions), bool)
    earliest = sessions.tz_localize(zone, in_summer, "shift_forward").tz_convert("UTC")
    times = pd.Series(earliest, sessions)
    if zone in CALENDARS:
        kind = calendar_class(CALENDARS[zone])
        margin = pd.Timedelta(days=10)
        first = max(filter(None, (sessions[0] - margin, kind.bound_min())))
        last = min(filter(None, (sessions[-1] + margin, kind.bound_max())))
        if first + margin < last:
            calendar = kind(first, last)
            times = (
                (calendar.closes if at_close else calendar.opens).reindex(sessions).fillna(times)
            )
    return pd.DatetimeIndex(times).as_unit("us")
