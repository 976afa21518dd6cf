"""What a report says of the data: on the first screen, only what bears on what was held."""

from typing import Any

import pandas as pd

from effortlab_analysis.report.cells import counted, headed, listed, number
from effortlab_analysis.report.document import Block, Part, Section, Table
from effortlab_analysis.report.record import RunRecord

# These describe the whole file. Each study counts for itself those that met a position.
ROUTINE = frozenset(
    {
        *("filler_bars", "missing_bars", "inconsistent_bars", "shut_dates", "repeated_rows"),
        *("other_series", "zero_prices", "empty_files", "empty_tickers", "ineligible_bars"),
        *("actions", "bad_prints", "jumps_elsewhere", "closing_notes", "no_adjusted_close"),
        *("splits_in_close", "delistings", "end_early", "prices_end_early", "no_price_level"),
        *("actions", "jumps_elsewhere", "closing_notes", "bad_prints", "articles_passed_over"),
        *("news_duplicates", "news_empty", "news_unlinked", "news_date_only"),
    }
)
# `doubtful_returns` lists these one by one.
_ITEMISED = ("jumps", "bad_opens", "large_moves")


def data_notes(record: RunRecord, held: pd.DataFrame) -> Part:
    """Sort what the run said of its data into cautions and an appendix.

    `held` is session x ticker: whether that day's return entered a result.
    """
    doubtful = doubtful_returns(record, held)
    cautions = [note for note, kind in record.notes.items() if kind not in {*ROUTINE, *_ITEMISED}]
    if len(met := doubtful[doubtful["held"]]):
        named = [
            f"{ticker} on {day}"
            + ("" if pd.isna(move) else f" ({number(100 * move, 0, signed=True)}%)")
            for ticker, day, move in met[["ticker", "date", "move"]].to_numpy()
        ]
        cautions.append(
            f"The results use {counted(len(met), 'doubtful return')}, which nobody has confirmed: "
            f"{listed(named, 4)}. Check doubtful_returns.csv against the companies' own notices."
        )
    routine = [note for note, kind in record.notes.items() if kind in ROUTINE]
    blocks: list[Block] = []
    if len(doubtful):
        how = (
            "Moves that may be a split, a demerger or a misprint. The page shows those that "
            "entered a result, and the file has the others too."
        )
        shown = headed("ticker", "date", "move", "treatment")
        blocks.append(
            Table(
                "doubtful_returns",
                "Doubtful returns",
                how,
                doubtful,
                shown,
                {"move": 0},
                ["move"],
                met,
            )
        )
    if routine:
        how = "Routine handling of the whole file, alike for every arm."
        rows = pd.DataFrame({"note": routine})
        blocks.append(Table("data_notes", "How the data was read", how, rows, headed("note")))
    return Part(cautions=cautions, appendix=[Section("The data", blocks)])


def doubtful_returns(record: RunRecord, held: pd.DataFrame) -> pd.DataFrame:
    """List the price moves that may not be real, and whether each entered a result.

    The largest first. A study that was stored with a guess in it keeps that guess.
    """
    panel = record.facts.get("panel", record.facts)
    guessed = "altered on a guess" if panel.get("jumps_removed", True) else "used as written"
    rows: list[tuple[Any, ...]] = [
        (move["ticker"], move["date"], move["move"], treatment)
        for key, treatment in (("jumps", guessed), ("largest_moves", "used as written"))
        for move in panel.get(key, ())
    ]
    rows.sort(key=lambda row: -abs(row[2]))
    rows += [
        (*each.rsplit(" on ", 1), None, f"open {guessed}") for each in panel.get("bad_opens", ())
    ]
    table = pd.DataFrame(rows, columns=["ticker", "date", "move", "treatment"])
    days = held.index.get_indexer(pd.DatetimeIndex(table["date"]))
    names = held.columns.get_indexer(pd.Index(table["ticker"]))
    met = [
        min(day, name) >= 0 and held.iat[int(day), int(name)]
        for day, name in zip(days, names, strict=True)
    ]
    return table.assign(held=pd.Series(met, dtype=bool))
