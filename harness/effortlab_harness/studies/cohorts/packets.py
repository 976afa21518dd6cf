"""What the model reads about each asset: one line of ranks, or one line of news."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import orjson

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
    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]: ...


class NumericalPackets:
    """Ranks as whole hundredths under one header, since each name and point costs a token."""

    def __init__(self, features: RankFeatures, assets: Mapping[str, str]) -> None:
        self._features, self._assets = features, assets
        self._header = "|".join(["asset", *features.names])
        self._line = "{}" + ("|" + ",".join(["{}"] * len(SUMMARIES))) * len(features.names)

    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]:
        values = np.nan_to_num(self._features.hundredths(formation, tickers), nan=_UNKNOWN)
        words = _SPELLING[values.astype(int).reshape(len(tickers), -1) - _LOWEST].tolist()
        rows = zip(tickers, words, strict=True)
        return [self._header, *(self._line.format(self._assets[t], *row) for t, row in rows)]


class NewsPackets:
    """One JSON record a line: whatever an article says, it stays inside its own string.

    `identities` gives each ticker's symbol and company. With a masker, neither is shown.
    """

    def __init__(
        self,
        windows: NewsWindows,
        assets: Mapping[str, str],
        study: CohortStudy,
        identities: Mapping[str, Mapping[str, str]],
        masker: Masker | None,
    ) -> None:
        self._windows, self._assets, self._study = windows, assets, study
        self._identities, self._masker = identities, masker

    def lines(self, formation: Formation, tickers: Sequence[str]) -> list[str]:
        return [
            self._line(ticker, self._windows.articles(formation.day, ticker)) for ticker in tickers
        ]

    def _line(self, ticker: str, articles: list[Article]) -> str:
        record: dict[str, Any] = {"asset": self._assets[ticker]}
        if self._masker:
            # Masked before it is cut: half a name would no longer be recognised.
            articles = [_masked(article, ticker, self._masker) for article in articles]
        else:
            record |= self._identities[ticker]
        lengths = [
            min(len(article.title) + len(article.text), self._study.article_characters)
            for article in articles
        ]
        allowances = share_out(self._study.stock_characters, lengths)
        record["articles"] = list(map(_fields, articles, allowances))
        return json_line(record)


def json_line(record: Mapping[str, Any]) -> str:
    """No text in it can end its line or open a control token."""
    line = orjson.dumps(record).decode()
    for mark, escape in _ESCAPES.items():
        line = line.replace(mark, escape)
    return line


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


def _fields(article: Article, allowance: int) -> dict[str, Any]:
    title = article.title[:allowance]
    fields = {
        "publisher": article.publisher[:PUBLISHER_CHARACTERS],
        "title": title,
        "hours": round(article.hours, 1),
        "text": article.text[: allowance - len(title)],
    }
    return {name: value for name, value in fields.items() if value != ""}
