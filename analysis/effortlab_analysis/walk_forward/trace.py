"""Tracing each forecaster's returns to its holdings, and those to the dates that chose them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.report.contrasts import arm_name
from effortlab_analysis.report.trace import Trace
from effortlab_analysis.walk_forward.backtest import BPS
from effortlab_analysis.walk_forward.data import Study
from effortlab_analysis.walk_forward.trading import Book


def trace(study: Study, books: Sequence[Book]) -> Trace:
    return Trace.of(_portfolio(study, book) for book in books)


def _portfolio(study: Study, book: Book) -> tuple[Mapping[str, Any], ...]:
    cell, days = book.cell, book.leading
    panel = f"universe {cell.universe}, horizon {cell.horizon}"
    names = {"panel": panel, "portfolio": book.forecaster}
    dates, tickers = days["return_date"].to_numpy(), book.weights.columns.to_numpy()
    weights, earned, targets = (
        book.weights.to_numpy(),
        BPS * book.earnings(),
        book.targets.to_numpy(),
    )
    held = day, stock = np.nonzero((weights != 0) | (earned != 0))
    chosen = when, name = np.nonzero(targets)
    chosen_on = pd.DatetimeIndex(book.targets.index[when])
    # The ridge and the forest have no arm. A calibrated or blended forecaster has its source's.
    arms = {
        f"{arm.name}{suffix}": arm_name(arm.model, arm.effort)
        for suffix in ("_cal_blend", "_cal", "")
        for arm in study.arms
    }
    arm = arms.get(book.forecaster)
    ids = chosen_on.strftime(f"%Y-%m-%d/u{cell.universe}/k{cell.horizon}")
    return (
        names
        | {"date": dates}
        | {column: days[column].to_numpy() for column in ("gross_bps", "net_bps")},
        names
        | {"date": dates[day], "ticker": tickers[stock]}
        | {"weight": weights[held], "gross_bps": earned[held]},
        names
        | {
            "ticker": tickers[name],
            "chosen_on": chosen_on,
            "is_long": targets[chosen] > 0,
            "held_from": dates[when],
            "held_to": dates[np.minimum(when + cell.horizon - 1, len(dates) - 1)],
            "id": ids if arm else None,
            "arm": arm,
            "asset": tickers[name],
        },
    )
