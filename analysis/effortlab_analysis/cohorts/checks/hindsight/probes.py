"""The probes' answers, read once from the store's views."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.names import Directory
from effortlab_analysis.cohorts.data.study import Study, wide
from effortlab_analysis.report.record import load_tasks
from effortlab_analysis.stats.means import Floats

PROBED = ["model", "effort"]


@dataclass(frozen=True, slots=True)
class ProbeAnswers:
    """What the models answered to the probes of memory.

    Each frame has a row for each `model`, `effort`, `formation_date` and `ticker` asked.
    """

    recall: pd.DataFrame
    """With `return_percent`, NaN where there was no answer."""
    unmask: pd.DataFrame
    """With `named`, 1 or 0, and `chance`; both NaN where there was no answer."""
    usage: pd.DataFrame
    """Tasks, failures, tokens and dollars, by probe and arm."""


def load_probes(con: duckdb.DuckDBPyConnection, run: str) -> ProbeAnswers | None:
    """Read a run's answers to the probes, or None if it asked none."""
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
    on = "formation_date", study.formation_dates, pd.Index(study.tickers)
    return wide(answers, *on, [column])[column]


def by_arm(study: Study, answers: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """Split the answers by model and effort, in the manifest's order."""
    groups = dict(list(answers.groupby(PROBED)))
    arms = [
        (model, effort) for model, efforts in study.record.efforts.items() for effort in efforts
    ]
    return {arm: groups[arm] for arm in arms if arm in groups}


def _usage(con: duckdb.DuckDBPyConnection, run: str) -> pd.DataFrame:
    tasks = load_tasks(con, run, "probe_tasks")
    tasks = tasks.assign(tasks=1, failed=~tasks["state"].isin(["valid", "repaired"]))
    summed = ["tasks", "failed", "input_tokens", "output_tokens", "cost_usd"]
    return tasks.groupby(["probe", *PROBED])[summed].sum(min_count=1).reset_index()
