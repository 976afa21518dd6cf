"""Filings and transcripts: text files named by ticker and date, or a table of them."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.known import KNOWN_HEADERS, latest_instant, read_known_at
from effortlab_harness.market.renames import link
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    find_files,
    meanings,
    read_sheets,
    without_footer,
)
from effortlab_harness.source import NOT_DATA, read_text

MOST_CHARACTERS = 20_000_000
_TEXTS = (".txt", ".md")
_VOCABULARY = {
    "ticker": TICKER_HEADERS,
    "known_at": KNOWN_HEADERS,
    "title": "title form formtype type kind",
    "text": "text content body transcript document",
}
_NAME = re.compile(r"(?:(?P<ticker>.+?)[ _-]+)??(?P<day>\d{4}-\d\d-\d\d)(?:[ _-]+(?P<title>.*))?")


def document_files(location: Path) -> list[Path]:
    """List every file of a folder, so that an unreadable one is refused and not passed over."""
    if not location.is_dir():
        return find_files(location)
    return [
        file
        for file in sorted(location.rglob("*"))
        if file.is_file()
        and file.stem.lower() not in NOT_DATA
        and not any(part.startswith((".", "~$")) for part in file.relative_to(location).parts)
    ]


def load_documents(location: Path, data: MarketData, tickers: Collection[str]) -> pd.DataFrame:
    """Read documents into the news's columns: ticker, available_at, publisher, title, text."""
    files = document_files(location)
    texts = [_from_file(file, data) for file in files if file.suffix.lower() in _TEXTS]
    tables = [file for file in files if file.suffix.lower() not in _TEXTS]
    if not files:
        raise InputError(f"{location}: the folder is empty. Put the documents in it.")
    parts = [*([pd.DataFrame(texts)] if texts else []), *_from_tables(tables, data)]
    rows = pd.concat(parts, ignore_index=True).astype({"available_at": "datetime64[us, UTC]"})
    example = rows["ticker"].iloc[0]
    rows = rows.assign(ticker=link(rows["ticker"], tickers, data), publisher="").dropna(
        subset="ticker"
    )
    if rows.empty:
        raise InputError(
            f"{location}: has no document on any of the study's stocks, such as {min(tickers)}. "
            f"Its own first ticker is {example}. Spell them as the prices do."
        )
    for column in ("title", "text"):
        rows[column] = [
            unicodedata.normalize("NFC", cell).replace("\r\n", "\n").strip()
            for cell in rows[column]
        ]
    return rows.drop_duplicates()


def _from_file(file: Path, data: MarketData) -> dict[str, object]:
    try:
        found = _NAME.fullmatch(file.stem)
        day = date.fromisoformat(found["day"] if found else "")
    except ValueError:
        raise InputError(
            f"{file}: its name does not say when it was published, so it could be from the future. "
            "Name it as in ACME_2024-01-31_10-K.txt or ACME/2024-01-31.txt."
        ) from None
    assert found
    return {
        "ticker": found["ticker"] or file.parent.name,
        "available_at": latest_instant(day, data),
        "title": (found["title"] or "").replace("_", " "),
        "text": read_text(file, MOST_CHARACTERS, "a document", encoding=data.encoding),
    }


def _from_tables(files: list[Path], data: MarketData) -> Iterator[pd.DataFrame]:
    for file in files:
        if file.suffix.lower() in (".pdf", ".htm", ".html", ".doc", ".docx"):
            raise InputError(f"{file}: a document must be plain text. Save it as a .txt file.")
        sheets = read_sheets(
            [file], lambda names: len(meanings(names, _VOCABULARY)) > 1, data.encoding
        )
        for sheet in map(without_footer, sheets):
            found = sheet.match(_VOCABULARY)
            for column in ("ticker", "known_at", "text"):
                if column not in found:
                    raise sheet.lacks(
                        column,
                        "A table of documents has ticker, text, and in known_at the time of "
                        "publication.",
                    )
            yield pd.DataFrame(
                {
                    "ticker": sheet.strings(found["ticker"]),
                    "available_at": read_known_at(sheet, found["known_at"], data),
                    "title": sheet.strings(found["title"]) if "title" in found else "",
                    "text": sheet.strings(found["text"]),
                }
            )
