"""What `read` says about price and news files."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from effortlab_harness.market.facts import some
from effortlab_harness.market.news import News
from effortlab_harness.market.panel import Panel

_BASES = {
    "as-traded": "as traded, so price levels can be used",
    "split-adjusted": "adjusted for splits, so price levels are not used",
    "adjusted": "adjusted for splits and dividends, so price levels are not used",
    "unstated": "not stated, so price levels are not used. If the close is the price quoted that "
    'day, set basis = "as-traded"',
}


def price_lines(panel: Panel) -> Iterator[str]:
    """Describe a panel in lines of text: its coverage, its basis and what looks wrong."""
    facts = panel.facts()
    yield from _aligned(
        {
            "Files": f"{len(panel.files):,} ({'; '.join(facts['layouts'])})",
            "Tickers": f"{facts['tickers']:,} ({some(panel.tickers)})",
            "Dates": f"{facts['dates']:,}, from {facts['first_date']} to {facts['last_date']}",
            "Bars": f"{facts['bars']:,}; {facts['start_late']:,} tickers start late and "
            f"{facts['end_early']:,} end early",
            "Columns": ", ".join(facts["columns"]),
            "Close": _BASES[facts["basis"]],
            "Returns": "adjusted for splits and dividends"
            if facts["total_return"]
            else "from the close",
        }
    )
    cautions = list(facts["cautions"])
    if lacking := [name for name in ("open", "high", "low", "volume") if not panel.has(name)]:
        cautions.append(
            f"No {', '.join(lacking)}. If the file has them under other names, add "
            f"--column {lacking[0]}=NAME, and `columns` in the manifest."
        )
    yield from _notes(cautions)
    if facts["large_moves"]:
        yield ""
        yield "A study asks about these jumps if it can hold the stock:"
        for move in facts["largest_moves"][:20]:
            reason = move["reason"] or ""
            yield f"  {move['date']}  {move['ticker']:<14}{move['move']:+7.0%}  {reason}"


def news_lines(news: News) -> Iterator[str]:
    """Describe the stories that were read, in lines of text."""
    rows = news.rows
    times = rows["published_at"]
    yield from _aligned(
        {
            "Rows": f"{len(rows):,}, of {news.stories:,} stories",
            "Tickers": f"{rows['ticker'].nunique():,} ({some(sorted(rows['ticker'].unique()))})",
            "Times": f"{times.min():%Y-%m-%d %H:%M} to {times.max():%Y-%m-%d %H:%M} UTC, "
            f"on {times.dt.date.nunique():,} days",
            "Text": f"{(rows['text'] != '').sum():,} rows have it; the rest are headlines alone",
            "Publisher": f"{(rows['publisher'] != '').sum():,} rows name one",
        }
    )
    future = int((times > pd.Timestamp.now("UTC")).sum())
    yield from _notes([*news.notes(), *([f"Rows dated in the future: {future:,}."] * bool(future))])


def _aligned(items: Mapping[str, Any]) -> Iterator[str]:
    for name, value in items.items():
        yield f"{name:<11}{value}"


def _notes(notes: list[str]) -> Iterator[str]:
    if notes:
        yield ""
    for note in notes:
        yield f"- {note}"
