"""A study's returns, traced to the holdings that earned them and the replies that chose those."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, slots=True)
class Trace:
    """Three tables, each of which begins with `panel` and `portfolio`.

    A panel holds the portfolios that are shown side by side.
    """

    days: pd.DataFrame
    """date, gross_bps and net_bps."""
    holdings: pd.DataFrame
    """date, ticker, weight and gross_bps, which add up to the day's but for any benchmark."""
    choices: pd.DataFrame
    """ticker, chosen_on, is_long, and the first and last return dates as held_from and held_to.

    The task `id` and `arm` name the reply, in which the stock is called `asset`. They are null
    where no language model had a say.
    """

    @classmethod
    def of(cls, portfolios: Iterable[tuple[Mapping[str, Any], ...]]) -> "Trace":
        """Stack each portfolio's columns of the three tables."""
        tables = zip(*portfolios, strict=True)
        return cls(*(pd.concat(map(pd.DataFrame, parts), ignore_index=True) for parts in tables))
