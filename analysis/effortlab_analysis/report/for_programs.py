"""A report as one JSON object, for a program to read."""

import json
from datetime import date
from typing import Any

import orjson
import pandas as pd

from effortlab_analysis.report.document import Report, Table

MOST_ROWS = 1000
"""A longer table is left to its CSV file."""


def as_json(report: Report, /, **more: object) -> str:
    """Give the first screen, the decision, and the rows of the main sections' tables.

    Figures are at full precision, as in the CSV files. One that is unknown is null.
    """
    main = [block for section in report.sections for block in section.on_page]
    tables = {
        table.name: _records(table.rows)
        for table in main
        if isinstance(table, Table) and len(table.rows) <= MOST_ROWS
    }
    document = {
        "run": report.run,
        "simulated": report.simulated,
        "headline": report.headline,
        "answer": list(report.answer),
        "cautions": list(report.cautions),
        "decision": report.decision,
        **more,
        "tables": tables,
        "arms": _records(report.tables.get("arms", pd.DataFrame())),
    }
    # orjson writes NaN as null, and json escapes what a terminal would act on.
    plain = orjson.dumps(document, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    return json.dumps(orjson.loads(plain), indent=2)


def _records(rows: pd.DataFrame) -> list[dict[Any, Any]]:
    return rows.to_dict("records")


def _plain(value: Any) -> str | None:
    if pd.isna(value):
        return None
    return value.isoformat() if isinstance(value, date) else str(value)
