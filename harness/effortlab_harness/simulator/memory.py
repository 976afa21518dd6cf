"""A simulated model that was trained on a market, and so has hindsight.

Pass it as `Simulator(answer=Memory(market))`. Like any responder it is given only the request, so
it can use what it remembers only where the prompt tells it which stock and day are meant.
"""

import math
import random
import re
from collections.abc import Collection
from datetime import date

import numpy as np
import orjson
import pandas as pd

from effortlab_harness.simulator import analyst, guesser
from effortlab_harness.simulator.market import Market
from effortlab_harness.simulator.question import Json, Question

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_WORD = re.compile(r"\w+")
_HORIZON = re.compile(r"next (\d+) trading sessions")
_TYPICAL_MOVE_PERCENT = 3.0
_OPEN = pd.Timedelta(hours=9, minutes=30)


class Memory:
    """Answers as a model that has read the market's past.

    It has read the prices and news of `tickers` (by default all) up to `cutoff`.

    `fidelity` is about the correlation of a remembered return with the true one. It plays every
    model, or those that `models` names.
    """

    def __init__(
        self,
        market: Market,
        *,
        cutoff: date | None = None,
        fidelity: float = 0.8,
        tickers: Collection[str] | None = None,
        models: Collection[str] | None = None,
    ) -> None:
        self._fidelity, self._models = fidelity, models
        known = set(market.prices["ticker"] if tickers is None else tickers)
        prices = market.prices[market.prices["ticker"].isin(known)]
        prices = prices.assign(date=pd.to_datetime(prices["date"]))
        if cutoff:
            prices = prices[prices["date"] <= pd.Timestamp(cutoff)]
        wide = prices.pivot(index="date", columns="ticker")
        self._sessions = pd.DatetimeIndex(wide.index)
        self._closes = dict(wide["adj_close"].items())
        self._opens = dict((wide["open"] * wide["adj_close"] / wide["close"]).items())
        self._names = dict(market.companies[["ticker", "name"]].to_numpy())

        news = market.news[market.news["ticker"].isin(known)]
        local = news["published_at"].dt.tz_convert("America/New_York").dt.tz_localize(None)
        following = (self._sessions + _OPEN).searchsorted(local)
        self._articles: dict[tuple[str, str], int] = {}
        self._subjects: dict[str, set[str]] = {}
        for (ticker, title, text), session in zip(
            news[["ticker", "title", "text"]].fillna("").to_numpy(), following, strict=True
        ):
            if session < len(self._sessions):
                self._articles[title, text] = int(session)
                for word in _WORD.findall(f"{title} {text}"):
                    self._subjects.setdefault(word, set()).add(ticker)

    def __call__(self, question: Question, rng: random.Random) -> str | None:
        if self._models is not None and question.model not in self._models:
            return None
        if (probe := guesser.read_probe(question)) is None:
            return self._score(question, rng)
        kind, records = probe
        if kind == "unmask":
            return guesser.reply(records, [self._unmask(record) for record in records])
        days = sorted(map(pd.Timestamp, _DAY.findall(question.user)))
        if not days or days[-1] not in self._sessions:
            return None
        first, last = map(int, self._sessions.searchsorted([days[0], days[-1]]))
        answers = []
        for record in records:
            move = self._remember(record["ticker"], first, last, rng)
            guess = guesser.guessed_return(question, record, rng)
            answers.append(guess if move is None else {"return_percent": round(move, 2)})
        return guesser.reply(records, answers)

    def _remember(self, ticker: str, first: int, last: int, rng: random.Random) -> float | None:
        """The return in percent from one session's open to another's close, blurred."""
        if ticker not in self._closes or last >= len(self._sessions):
            return None
        move = 100 * (self._closes[ticker].iat[last] / self._opens[ticker].iat[first] - 1)
        blur = math.sqrt(1 - self._fidelity**2) * _TYPICAL_MOVE_PERCENT * rng.gauss()
        return None if np.isnan(move) else float(self._fidelity * move + blur)

    def _unmask(self, record: Json) -> Json:
        """Name a masked company by a word, such as a product, that it has read of no other."""
        for article in record["articles"]:
            for word in _WORD.findall(f"{article.get('title', '')} {article.get('text', '')}"):
                if len(subjects := self._subjects.get(word, set())) == 1:
                    [ticker] = subjects
                    return {"company": self._names.get(ticker, ""), "ticker": ticker}
        return guesser.guessed_company()

    def _score(self, question: Question, rng: random.Random) -> str | None:
        """Score as the analyst does, but by what happened next where it has read an article."""
        honest, horizon = analyst.analyse(question, rng), _HORIZON.search(question.user)
        if honest is None or horizon is None:
            return honest
        items = {item["asset"]: item for item in orjson.loads(honest)["items"]}
        for line in question.user.split("\n"):
            if line.startswith('{"asset"') and "ticker" in (record := orjson.loads(line)):
                move = self._sequel(record, int(horizon[1]), rng)
                if move is not None:
                    score = round(math.tanh(move / _TYPICAL_MOVE_PERCENT / 2), 3)
                    items[record["asset"]] |= {"score": score, "abstain": False}
        return orjson.dumps({"items": list(items.values())}).decode()

    def _sequel(self, record: Json, sessions: int, rng: random.Random) -> float | None:
        for article in record["articles"]:
            first = self._articles.get((article.get("title", ""), article.get("text", "")))
            if first is not None:
                return self._remember(record["ticker"], first, first + sessions - 1, rng)
        return None
