"""Tracing each arm's daily returns to its holdings, and those to the tasks that chose them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.cohorts.report.arms import Book, open_books
from effortlab_analysis.report.contrasts import arm_name
from effortlab_analysis.report.trace import Trace


def trace(study: Study) -> Trace:
    return Trace.of(_portfolio(study, book) for book in open_books(study))


def _portfolio(study: Study, book: Book) -> tuple[Mapping[str, Any], ...]:
    arm, ledger = book.arm, book.ledger
    names = {"panel": arm.condition, "portfolio": arm_name(arm.model, arm.effort)}
    dates, tickers = study.sessions[ledger.sessions], np.array(study.tickers)
    net_bps = ledger.net_bps(study.settings.charge_bps())
    held = day, stock = np.nonzero((ledger.positions != 0) | (ledger.contributions_bps != 0))

    # A forward run's latest cohort may have no session yet.
    starts, last = study.formation_sessions, len(study.sessions) - 1
    chosen = cohort, asset = np.nonzero(book.legs.weights * (starts <= last)[:, None])
    tasks = study.tasks[study.tasks["condition"] == arm.condition]
    ids = dict(
        zip(zip(tasks["formation_date"], tasks["chunk"], strict=True), tasks["id"], strict=True)
    )
    variant = None if arm.variant in ("", "default") else arm.variant
    formed = study.formation_dates[cohort]
    return (
        names | {"date": dates, "gross_bps": ledger.gross_bps, "net_bps": net_bps},
        names
        | {
            "date": dates[day],
            "ticker": tickers[stock],
            "weight": ledger.positions[held],
            "gross_bps": ledger.contributions_bps[held],
        },
        names
        | {
            "ticker": tickers[asset],
            "chosen_on": formed,
            "is_long": book.legs.weights[chosen] > 0,
            "held_from": study.sessions[starts[cohort]],
            "held_to": study.sessions[np.minimum(starts + study.holds - 1, last)[cohort]],
            "id": [ids.get(task) for task in zip(formed, study.chunks[chosen], strict=True)],
            "arm": arm_name(arm.model, arm.effort, variant),
            "asset": np.array(study.assets)[asset],
        },
    )
