"""The probes' answers, read once from the store's views."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.hindsight.names import Directory
from effortlab_analysis.cohorts.primary.data import Study
from effortlab_analysis.stats.means import Floats

PROBED = ["model", "effort"]


@dataclass(frozen=True, slots=True)
class ProbeAnswers:
    """Each frame has a row for each `model`, `effort`, `formation_date` and `ticker` asked."""

    recall: pd.DataFrame
    """With `return_percent`, NaN where there was no answer."""
    unmask: pd.DataFrame
    """With `named`, 1 or 0, and `chance`; both NaN where there was no answer."""
    usage: pd.DataFrame
    """Tasks, failures, tokens and dollars, by probe and arm."""


def load_probes(con: duckdb.DuckDBPyConnection, run: str) -> ProbeAnswers | None:
    """None for a run without probes."""
    stocks = con.execute(
        "SELECT DISTINCT ticker, symbol, names FROM probe_subjects WHERE run = ?", [run]
    ).fetchall()
    if not stocks:
        return None

    def answers(probe: str, columns: str) -> pd.DataFrame:
        return con.execute(
            f"SELECT model, effort, formation_date, ticker, {columns} FROM probe_answers "
            "WHERE run = ? AND probe = ? ORDER BY ALL",
            [run, probe],
        ).df()

    return ProbeAnswers(
        recall=answers("recall", "return_percent"),
        unmask=judge(answers("unmask", "guessed_company, guessed_ticker"), Directory(stocks)),
        usage=_usage(con, run),
    )


def judge(guesses: pd.DataFrame, directory: Directory) -> pd.DataFrame:
    """Add `named`, and `chance`: how often the guess would be right of that date's records.

    A model that always says "Apple" is right as often as Apple is in the news, and no more.
    """
    given = guesses[["guessed_company", "guessed_ticker"]].astype(object)
    answered = guesses[given.notna().any(axis="columns")]
    words = given.fillna("").to_numpy()
    meanings = {pair: directory.meant(*pair) for pair in set(map(tuple, words))}
    named, chance = np.full((2, len(guesses)), np.nan)
    for _, day in answered.groupby([*PROBED, "formation_date"]):
        tickers = set(day["ticker"])
        for row, ticker in zip(guesses.index.get_indexer(day.index), day["ticker"], strict=True):
            meant = meanings[tuple(words[row])]
            named[row], chance[row] = ticker in meant, len(meant & tickers) / len(tickers)
    return guesses.assign(named=named, chance=chance)


def on_grid(study: Study, answers: pd.DataFrame, column: str) -> Floats:
    """One arm's answers as formation dates by assets; NaN where there is none."""
    grid = np.full(study.chunks.shape, np.nan)
    rows = study.formation_dates.get_indexer(pd.Index(answers["formation_date"]))
    columns = pd.Index(study.tickers).get_indexer(pd.Index(answers["ticker"]))
    known = (rows >= 0) & (columns >= 0)
    grid[rows[known], columns[known]] = answers[column].to_numpy(np.float64, na_value=np.nan)[known]
    return grid


def by_arm(study: Study, answers: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """In the manifest's order."""
    groups = dict(list(answers.groupby(PROBED)))
    arms = [
        (model, effort) for model, efforts in study.record.efforts.items() for effort in efforts
    ]
    return {arm: groups[arm] for arm in arms if arm in groups}


def _usage(con: duckdb.DuckDBPyConnection, run: str) -> pd.DataFrame:
    return con.execute(
        """
        WITH tasks AS (FROM probe_tasks WHERE run = ?), taken AS (
            SELECT key, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
                   sum(cost_usd::DECIMAL(18, 12)) AS cost_usd
            FROM attempts SEMI JOIN tasks USING (key)
            WHERE outcome IN ('answered', 'empty', 'truncated', 'blocked') OR cost_usd > 0
            GROUP BY key
        )
        SELECT probe, model, effort, count(*) AS tasks,
               count(*) FILTER (state NOT IN ('valid', 'repaired')) AS failed,
               sum(input_tokens)::DOUBLE AS input_tokens,
               sum(output_tokens)::DOUBLE AS output_tokens, sum(cost_usd)::DOUBLE AS cost_usd
        FROM tasks LEFT JOIN taken USING (key) GROUP BY ALL ORDER BY ALL
        """,
        [run],
    ).df()
