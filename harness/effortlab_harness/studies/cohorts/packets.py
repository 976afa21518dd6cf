"""What the model reads about each asset: lines of numbers, and a line of news and documents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import orjson
import pandas as pd

from effortlab_harness.market.masking.masker import Masker
from effortlab_harness.studies.cohorts.features import SUMMARIES, RankFeatures
from effortlab_harness.studies.cohorts.news import Article, NewsWindows
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Formation

PUBLISHER_CHARACTERS = 100

_LOWEST, _UNKNOWN = -200, 201
_SPELLING = np.array([*map(str, range(_LOWEST, _UNKNOWN)), "na"], dtype=object)

# JSON leaves these as they are. The first opens a chat template's control tokens, which some
# servers honour inside a message, and the rest end a line for some readers.
_ESCAPES = {mark: f"\\u{ord(mark):04x}" for mark in "<\x85\u2028\u2029"}


class Packets(Protocol):
    """Writes the lines that a model reads about a date's stocks."""

    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]: ...


class NumericalPackets:
    """Writes ranks as whole hundredths under one header, since each character costs tokens."""

    def __init__(self, features: RankFeatures, assets: Mapping[str, str]) -> None:
        self._features, self._assets = features, assets
        self._header = "|".join(["asset", *features.names])
        self._line = "{}" + ("|" + ",".join(["{}"] * len(SUMMARIES))) * len(features.names)

    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]:
        values = np.nan_to_num(self._features.hundredths(formation, tickers), nan=_UNKNOWN)
        words = _SPELLING[values.astype(int).reshape(len(tickers), -1) - _LOWEST].tolist()
        rows = zip(tickers, words, strict=True)
        return [self._header, *(self._line.format(self._assets[t], *row) for t, row in rows)]


class OwnPackets:
    """Writes the user's values as they are, to six digits, under one header."""

    def __init__(self, values: pd.DataFrame, assets: Mapping[str, str]) -> None:
        self._assets, names = assets, list(values["name"].unique())
        self._header = "|".join(["asset", *names])
        self._values = values.pivot(index=["date", "ticker"], columns="name", values="value")[names]

    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]:
        rows = self._values.loc[formation.day].loc[list(tickers)].to_numpy()
        cells = [["na" if np.isnan(value) else f"{value:.6g}" for value in row] for row in rows]
        lines = ("|".join([self._assets[t], *row]) for t, row in zip(tickers, cells, strict=True))
        return [self._header, *lines]


class Joined:
    """Writes several kinds of packet, with an empty line between them."""

    def __init__(self, parts: Sequence[Packets]) -> None:
        self._parts = parts

    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]:
        return [line for part in self._parts for line in ("", *part.lines(formation, tickers))][1:]


class TextPackets:
    """Writes one JSON record a line: whatever a text says, it stays inside its own string.

    `identities` gives each ticker's symbol and company. With a masker, neither is shown.
    """

    def __init__(
        self,
        news: NewsWindows | None,
        documents: NewsWindows | None,
        assets: Mapping[str, str],
        study: CohortStudy,
        identities: Mapping[str, Mapping[str, str]],
        masker: Masker | None,
    ) -> None:
        self._news, self._documents, self._assets, self._study = news, documents, assets, study
        self._identities, self._masker = identities, masker
        # A document is shown on many dates in a row, and is slow to mask.
        self._document = lru_cache(2 * len(assets) * study.document_count)(self._document_fields)

    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]:
        return [self._line(formation.day, ticker) for ticker in tickers]

    def _line(self, day: date, ticker: str) -> str:
        record: dict[str, Any] = {"asset": self._assets[ticker]}
        if not self._masker:
            record |= self._identities[ticker]
        if self._news:
            record["articles"] = self._articles(ticker, self._news.articles(day, ticker))
        if self._documents:
            record["documents"] = [
                {"days": int(each.hours // 24)} | self._document(ticker, replace(each, hours=0))
                for each in self._documents.articles(day, ticker)
            ]
        return json_line(record)

    def _articles(self, ticker: str, articles: list[Article]) -> list[dict[str, Any]]:
        if self._masker:
            # Masked before it is cut: half a name would no longer be recognised.
            articles = [_masked(article, ticker, self._masker) for article in articles]
        allowances = allowances_of([len(a.title) + len(a.text) for a in articles], self._study)
        marked = self._study.article_cuts == "marked"
        return [_fields(*pair, marked) for pair in zip(articles, allowances, strict=True)]

    def _document_fields(self, ticker: str, document: Article) -> dict[str, Any]:
        if self._masker:
            document = _masked(document, ticker, self._masker)
        fields = _fields(document, self._study.document_characters, marked=True)
        del fields["hours"]
        return fields


def json_line(record: Mapping[str, Any]) -> str:
    """Write a record as one line of JSON, in which no text can open a control token."""
    line = orjson.dumps(record).decode()
    for mark, escape in _ESCAPES.items():
        line = line.replace(mark, escape)
    return line


def allowances_of(lengths: Sequence[int], study: CohortStudy) -> list[int]:
    """The characters that are shown of each of one stock's articles."""
    return share_out(study.stock_characters, [min(n, study.article_characters) for n in lengths])


def share_out(total: int, lengths: Sequence[int]) -> list[int]:
    """Fit `lengths` into `total` by cutting the longest, so that no article crowds out another."""
    allowances = list(lengths)
    for done, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        allowances[index] = min(lengths[index], total // (len(lengths) - done))
        total -= allowances[index]
    return allowances


def _masked(article: Article, ticker: str, masker: Masker) -> Article:
    return replace(
        article,
        publisher="",
        title=masker.mask(article.title, article.publisher, ticker),
        text=masker.mask(article.text, article.publisher, ticker),
    )


def _fields(article: Article, allowance: int, marked: bool) -> dict[str, Any]:
    title = article.title[:allowance]
    fields = {
        "publisher": article.publisher[:PUBLISHER_CHARACTERS],
        "title": title,
        "hours": round(article.hours, 1),
        "text": article.text[: allowance - len(title)],
    }
    if marked and len(article.title) + len(article.text) > allowance:
        fields["cut"] = True
    return {name: value for name, value in fields.items() if value != ""}
