"""The exchange's sessions up to today, and when each opens."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import exchange_calendars

from effortlab_harness.errors import InputError
from effortlab_harness.studies.cohorts.settings import CohortStudy

_CALENDARS = {"America/New_York": "XNYS", "Asia/Kolkata": "XBOM"}
_YEAR = timedelta(days=366)


@dataclass(frozen=True, slots=True)
class Sessions:
    exchange: str
    today: date
    """By the exchange's clock."""
    past: list[date]
    """A year or more of the sessions before today."""
    opens: dict[date, datetime]
    """Each session from `start` to today, with its open in UTC."""


def sessions_until(now: datetime, study: CohortStudy) -> Sessions:
    name = study.calendar or _CALENDARS.get(study.time_zone)
    if name not in exchange_calendars.get_calendar_names():
        known = ", ".join(exchange_calendars.get_calendar_names(include_aliases=False))
        fault = f'"{name}" is no exchange' if name else f"none is assumed in {study.time_zone}"
        raise InputError(
            f"study.calendar: {fault}, and a study with no `end` is a forward run, which must "
            f"know when the market opens. Set it to one of: {known}."
        )
    first = min(study.start, now.date()) - _YEAR
    try:
        calendar = exchange_calendars.get_calendar(name, first, now.date())
        today = now.astimezone(calendar.tz).date()
        if today > now.date():
            calendar = exchange_calendars.get_calendar(name, first, today)
    except ValueError as error:
        raise InputError(
            f"study.calendar: {error} Upgrade exchange-calendars, or check `start`."
        ) from None
    opens = {day.date(): at.to_pydatetime() for day, at in calendar.opens.items()}
    past = [day for day in opens if day < today]
    due = {day: at for day, at in opens.items() if study.start <= day <= today}
    return Sessions(str(name), today, past, due)
