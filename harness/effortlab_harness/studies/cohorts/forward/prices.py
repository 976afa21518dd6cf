"""This morning's prices: fresh, free of the future, and laid over the names fixed at the start."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.facts import some
from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.cohorts.features import choose_features, history_of
from effortlab_harness.studies.cohorts.forward.sessions import Sessions
from effortlab_harness.studies.cohorts.inputs import Scope, load_prices
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Names, Universe, delisted, sessions_before

LAGGING_SHARE = 0.1
"""If more of the eligible names than this, and more than two, stop a day short, the download was
made before the vendor had finished. Fewer are taken to be halted or delisted."""


def morning_scope(
    study: CohortStudy, sessions: Sessions, fixed: Names | None, shown: Sequence[str], late: bool
) -> Scope:
    """Read this morning's prices, and refuse them if they are stale or from the future.

    `shown` are the features of the last morning. A `late` run starts after today's open.
    """
    panel = load_prices(study)
    last = panel.dates[-1].date()
    if last > sessions.today or (last == sessions.today and not late):
        raise InputError(
            f"{study.prices} has bars for {last}, which by this clock has not opened on "
            f"{sessions.exchange}, so no score could be forward. Check the clock and "
            "study.calendar, or set `end` to study the past."
        )
    if pd.Timestamp(sessions.past[-1]) not in panel.dates:
        if sessions.past[-1] > sessions.listed_until:
            absent = ", ".join(str(day) for day in sessions.past if day > last)
            raise InputError(
                f"{study.prices} is stale, or {sessions.exchange} was shut: it ends on {last}, and "
                f"the calendar lists holidays only to {sessions.listed_until}. Add [{absent}] to "
                "study.holidays if so, or else download it again. Then rerun before the open."
            )
        raise InputError(
            f"{study.prices} is stale: it ends on {last}, and lacks the previous session of "
            f"{sessions.exchange}, {sessions.past[-1]}. Download it again and rerun before the "
            "open. A study with no `end` is a forward run; to study the past, set `end`."
        )
    panel = _cut(panel, sessions_before(panel, sessions.today), fixed.ranked if fixed else [])
    if fixed:
        _require_history(panel, study, shown)
    else:
        _require_same_exchange(panel, study, sessions.as_traded(panel.dates.date))
    as_of = study.model_copy(update={"start": sessions.today}) if fixed else study
    names = choose_features(panel, as_of)
    universe = Universe(panel, study, history_of(names), fixed)
    _require_whole_day(panel, study, universe.eligible)
    return Scope(panel, [sessions.today], names, universe)


def _cut(panel: Panel, known: int, wanted: Sequence[str]) -> Panel:
    """Keep the first `known` sessions. A wanted name that the vendor dropped has no bars."""
    tickers = pd.Index(sorted({*panel.tickers, *wanted}), name="ticker")
    frames: dict[str, Any] = {
        field.name: frame.iloc[:known].reindex(columns=tickers)
        for field in fields(panel)
        if isinstance(frame := getattr(panel, field.name), pd.DataFrame)
        and frame.index.equals(panel.dates)
    }
    frames["membership"] = panel.membership.iloc[:known].reindex(columns=tickers, fill_value=False)
    return replace(panel, **frames)


def _require_same_exchange(panel: Panel, study: CohortStudy, sessions: Sessions) -> None:
    """Refuse another market's calendar, under which late answers could count as forward."""
    traded = set(panel.dates.date)
    first = min(traded)
    absent = [str(day) for day in sessions.past[-250:] if day > first and day not in traded]
    if len(absent) > 2:
        raise InputError(
            f"{study.prices} has no bars on {len(absent)} recent sessions of {sessions.exchange} "
            f"({some(absent)}). Set study.calendar to the exchange that these prices come from, "
            "or fill the gaps."
        )


def _require_history(panel: Panel, study: CohortStudy, shown: Sequence[str]) -> None:
    needed = history_of([name for name in shown if name not in study.omit_features])
    if study.shows("prices") and len(panel.dates) < needed:
        raise InputError(
            f"{study.prices} holds the last {len(panel.dates)} sessions, and the features need "
            f"{needed}. Download a longer window and rerun before the open."
        )


def _require_whole_day(panel: Panel, study: CohortStudy, eligible: list[str]) -> None:
    priced = panel.close[eligible].notna()
    stopped = priced.shift(fill_value=False) & ~priced & ~delisted(panel)[eligible]
    lagging = list(stopped.columns[stopped.iloc[-1]])
    if len(lagging) > max(2, LAGGING_SHARE * len(eligible)):
        raise InputError(
            f"{study.prices} is partly stale: {len(lagging)} of {len(eligible)} eligible names "
            f"({some(lagging)}) stop one session short of {panel.dates[-1]:%Y-%m-%d}. Download it "
            "again and rerun before the open."
        )
