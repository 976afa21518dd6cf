"""`effortlab.estimate`: shares of a model-labelled table that can be published."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from effortlab.api.frames import to_arrow
from effortlab_analysis.compare import corrected_shares
from effortlab_harness.errors import InputError

_ARM_COLUMNS = ("model", "effort", "variant", "generation")


def estimate(
    table: Any, *, answer: str, label: str, by: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Estimate each class's share of a table, correcting a model's labels by people's.

    `table` is a pandas or polars frame, an Arrow table, a DuckDB relation or a list of dicts,
    with one row for each item. Its column `answer` holds the model's class, and `label` holds
    people's on a random part of the rows and is empty elsewhere. `by` names columns to group by.

    Returns a row for each group and class: `value`, the model's own `raw_share`, the corrected
    `share`, and its 95% interval from `ci_low` to `ci_high`. A group with fewer than two labels
    has no `share`. The method is PPI++ (Angelopoulos, Duchi and Zrnic 2023).
    """
    if isinstance(table, pd.DataFrame | list):
        rows = pd.DataFrame(table)
    elif hasattr(table, "__arrow_c_stream__"):
        rows = to_arrow(table).to_pandas()
    else:
        raise InputError(f"table is a {type(table).__name__}. Give a frame, or a list of dicts.")
    groups = [by] if isinstance(by, str) else list(by or ())
    for name in (answer, label, *groups):
        if name not in rows:
            columns = ", ".join(map(str, rows.columns))
            raise InputError(f'The table has no column "{name}", only {columns}.')
    if len({answer, label, *groups}) < 2 + len(groups):
        raise InputError("answer, label and by must name different columns.")
    arms = [name for name in _ARM_COLUMNS if name in rows and rows[name].nunique() > 1]
    if arms and "id" in rows and rows.duplicated(["id", *groups]).any():
        raise InputError(
            f"The table has an answer of each {' and '.join(arms)} to each row, which would count "
            "a label more than once. Keep one, or add those columns to `by`."
        )
    return corrected_shares(rows, answer, label, groups)
