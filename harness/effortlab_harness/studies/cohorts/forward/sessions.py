"""The exchange's sessions up to today, and when each opens."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import exchange_calendars

from effortlab_harness.errors import InputError
from effortlab_harness.market.hours import CALENDARS, calendar_class
from effortlab_harness.studies.cohorts.settings import CohortStudy

_YEAR = timedelta(days=366)


@dataclass(frozen=True, slots=True)
class Sessions:
    """An exchange's trading days up to today."""

    exchange: str
    today: date
    """By the exchange's clock."""
    past: list[date]
    """A year or more of the sessions before today."""
    opens: dict[date, datetime]
    """Each session from `start` to today, with its open in UTC."""
    listed_until: date
    """The last day whose holidays the calendar knows. Later, each working day is a session."""

    def without(self, shut: Collection[date]) -> "Sessions":
        past = [day for day in self.past if day not in shut]
        opens = {day: at for day, at in self.opens.items() if day not in shut}
        return replace(self, past=past, opens=opens)

    def as_traded(self, traded: Collection[date]) -> "Sessions":
        """Drop the days past the calendar's end on which the prices show a holiday."""
        last = max(traded)
        return self.without({d for d in self.past if self.listed_until < d < last} - set(traded))


def sessions_until(now: datetime, study: CohortStudy) -> Sessions:
    """Look up the sessions of the study's exchange, from a year before its start to `now`."""
    name = study.calendar or CALENDARS.get(study.time_zone)
    if name not in exchange_calendars.get_calendar_names():
        known = ", ".join(exchange_calendars.get_calendar_names(include_aliases=False))
        fault = f'"{name}" is no exchange' if name else f"none is assumed in {study.time_zone}"
        raise InputError(
            f"study.calendar: {fault}, and a study with no `end` is a forward run, which must "
            f"know when the market opens. Set it to one of: {known}."
        )
    first = min(study.start, now.date()) - _YEAR
    try:
        kind = calendar_class(str(name))
        # Some exchanges publish holidays a year at a time. Their hours and weekdays still hold.
        unbounded = type(kind.__name__, (kind,), {"bound_max": classmethod(lambda _: None)})
        calendar = unbounded(first, now.date() + timedelta(days=1))
    except ValueError as error:
        raise InputError(f"study.calendar: {error} Check `start`.") from None
    today, end = now.astimezone(calendar.tz).date(), kind.bound_max()
    opens = {day.date(): at.to_pydatetime() for day, at in calendar.opens.items()}
    past = [day for day in opens if day < today]
    due = {day: at for day, at in opens.items() if study.start <= day <= today}
    sessions = Sessions(str(name), today, past, due, end.date() if end else date.max)
    return sessions.without(study.holidays)
