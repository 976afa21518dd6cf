"""A cohort study, read once from the store's views into arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.primary.chain import Chain, read_chain
from effortlab_analysis.cohorts.primary.portfolio import (
    Flags,
    Integers,
    Ledger,
    Legs,
    cohort_ledger,
    select_legs,
)
from effortlab_analysis.cohorts.primary.portfolio import signal as signal_of
from effortlab_analysis.report.record import RunRecord, load_record, load_tasks, refuse_pending
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.paired import PairedEffect, paired_effect

REPLY_FIELDS = ("score", "confidence", "materiality", "uncertainty")
LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Arm(NamedTuple):
    model: str
    condition: str
    effort: str


class Contrast(NamedTuple):
    """`effort` minus `baseline`, within one model and condition."""

    model: str
    condition: str
    effort: str
    baseline: str

    @property
    def arms(self) -> tuple[Arm, Arm]:
        """The treated arm, then the baseline."""
        return Arm(*self[:3]), Arm(self.model, self.condition, self.baseline)

    @property
    def upward(self) -> "Contrast":
        """More reasoning minus less, as far as the efforts' names tell which is which."""
        named = self.effort in LEVELS and self.baseline in LEVELS
        lower = named and LEVELS.index(self.effort) < LEVELS.index(self.baseline)
        if lower or self.effort == "none":
            return self._replace(effort=self.baseline, baseline=self.effort)
        return self


@dataclass(frozen=True, slots=True)
class Settings:
    """The keys of the frozen `[study]` that the analysis uses. The defaults are the paper's."""

    conditions: Sequence[str] = ("numerical",)
    legs: int = 10
    holding_days: int = 5
    cost_bps: float = 10
    cost_convention: str = "full"
    threshold_bps: float = 0.25
    lags: int = 5
    sensitivity_costs_bps: Sequence[float] = (5, 10, 20, 50)
    widths: Sequence[int] = (5, 10, 15, 20)
    bootstrap_draws: int = 50_000
    bootstrap_blocks: Sequence[int] = (5, 10, 20)
    bootstrap_seed: int = 0
    capital_usd: float = 1_000_000
    confirmatory_chain: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)

    def charge_bps(self, cost_bps: float | None = None) -> float:
        """What a dollar traded costs under the study's convention, by default at its own rate."""
        rate = self.cost_bps if cost_bps is None else cost_bps
        return rate / 2 if self.cost_convention == "half" else rate


@dataclass(frozen=True, slots=True)
class Scores:
    """One generation of one arm, as formation dates by assets."""

    signal: Floats
    """Equation 2. NaN where the asset was not active or its task has no verdict."""
    abstain: Flags
    imputed: Flags
    means: Mapping[str, float] = field(default_factory=dict)
    """Of each reply field, and the spread of `score`, over the rows that were not imputed."""


@dataclass(frozen=True, slots=True)
class Study:
    """Each array has `assets` as columns, and `formation_dates` (returns: `sessions`) as rows."""

    record: RunRecord
    settings: Settings
    assets: Sequence[str]
    """Ascending, so that a stable sort breaks ties by identifier."""
    tickers: Sequence[str]
    sectors: Sequence[str | None]
    formation_dates: pd.DatetimeIndex
    audit: Flags
    """Which formation dates were asked again."""
    chunks: Integers
    """The task that holds the asset on that date; -1 where it is not active."""
    sessions: pd.DatetimeIndex
    """Every trading day with stored returns, the history before the start included."""
    open_to_close: Floats
    close_to_close: Floats
    delisted: Flags
    scores: Mapping[tuple[Arm, int], Scores]
    """By arm and generation. Generation 1 is the primary one."""
    features: Mapping[str, Floats]
    """Each feature's current rank. One that the study left out is absent."""
    benchmarks: Mapping[str, Floats]
    """The score files of `[study.rivals]`."""
    tasks: pd.DataFrame
    """The view `cohort_tasks`, with each task's tokens and `cost_usd`."""
    chain: Chain | None = None
    """A forward run's record. Its `scores` hold only what that lets count."""

    @property
    def arms(self) -> list[Arm]:
        return _arms(self.record, self.settings)

    @property
    def contrasts(self) -> list[Contrast]:
        """Each effort against its model's baseline."""
        efforts = self.record.efforts
        paired = [Contrast(*arm, efforts[arm.model][0]) for arm in self.arms]
        return [contrast for contrast in paired if contrast.effort != contrast.baseline]

    @property
    def generations(self) -> list[int]:
        return sorted({generation for _, generation in self.scores})

    @property
    def formation_sessions(self) -> Integers:
        """The row of `sessions` for each formation date; past the end where none exists yet."""
        return np.asarray(self.sessions.searchsorted(self.formation_dates), dtype=np.int64)

    def legs(self, scores: Scores, names_per_side: int | None = None) -> Legs:
        return select_legs(scores.signal, names_per_side or self.settings.legs, scores.abstain)

    def ledger(self, weights: Floats, formed: Flags | None = None) -> Ledger:
        """By default every row that holds something opens a cohort."""
        return cohort_ledger(
            weights,
            self.formation_sessions,
            self.open_to_close,
            self.close_to_close,
            self.settings.holding_days,
            formed=np.asarray(weights.any(axis=1)) if formed is None else formed,
        )

    def effect(self, diff_bps: Floats) -> PairedEffect:
        settings = self.settings
        return paired_effect(diff_bps, lags=settings.lags, threshold_bps=settings.threshold_bps)


def load_study(con: duckdb.DuckDBPyConnection, run: str, *, allow_pending: bool = False) -> Study:
    record = load_record(con, run)
    chain = read_chain(con, run) if "forward" in record.facts else None
    if not (allow_pending or chain):
        refuse_pending(con, run)
    frozen = record.settings["study"]
    settings = Settings(**{f.name: frozen[f.name] for f in fields(Settings) if f.name in frozen})

    def rows(columns: str, view: str) -> pd.DataFrame:
        return con.execute(f"SELECT {columns} FROM {view} WHERE run = ?", [run]).df()

    members = rows("formation_date, asset, ticker, sector, chunk", "members")
    names = members.sort_values(["asset", "formation_date"]).drop_duplicates("asset", keep="last")
    tickers = pd.Index(names["ticker"])
    dates = pd.DatetimeIndex(members["formation_date"].unique()).sort_values()
    returns = rows("date, ticker, open_to_close, close_to_close, delisted", "returns")
    sessions = pd.DatetimeIndex(returns["date"].unique()).sort_values()
    sessions = pd.DatetimeIndex(sessions.union(dates[dates <= sessions.max()]))
    tasks = load_tasks(con, run, "cohort_tasks")

    def by_date(long: pd.DataFrame, *columns: str) -> dict[str, Floats]:
        return wide(long, "formation_date", dates, tickers, columns)

    moves = wide(returns, "date", sessions, tickers, list(returns.columns[2:]))
    ranks = rows("formation_date, ticker, COLUMNS('(.*)_now') AS \"\\1\"", "features")
    ranks = ranks.dropna(axis="columns", how="all") if len(ranks) else ranks.iloc[:, :2]
    files = rows("rival, formation_date, ticker, score", "rival_scores").groupby("rival")
    return Study(
        record=record,
        settings=settings,
        assets=list(names["asset"]),
        tickers=list(tickers),
        sectors=[None if pd.isna(sector) else sector for sector in names["sector"]],
        formation_dates=dates,
        audit=dates.isin(tasks.loc[tasks["audit"], "formation_date"]),
        chunks=np.nan_to_num(by_date(members, "chunk")["chunk"], nan=-1).astype(np.int64),
        sessions=sessions,
        open_to_close=moves["open_to_close"],
        close_to_close=moves["close_to_close"],
        delisted=moves["delisted"] == 1,
        scores=_load_scores(
            con, record, _arms(record, settings), tasks, dates, names["asset"], chain
        ),
        features=by_date(ranks, *ranks.columns[2:]),
        benchmarks={str(name): by_date(long, "score")["score"] for name, long in files},
        tasks=tasks,
        chain=chain,
    )


def _arms(record: RunRecord, settings: Settings) -> list[Arm]:
    return [
        Arm(model, condition, effort)
        for model, efforts in record.efforts.items()
        for condition in settings.conditions
        for effort in efforts
    ]


def wide(
    long: pd.DataFrame, on: str, dates: pd.Index, tickers: pd.Index, columns: Sequence[str]
) -> dict[str, Floats]:
    row = dates.get_indexer(pd.Index(long[on]))
    column = tickers.get_indexer(pd.Index(long["ticker"]))
    known = (row >= 0) & (column >= 0)
    grids = {name: np.full((len(dates), len(tickers)), np.nan) for name in columns}
    for name, grid in grids.items():
        grid[row[known], column[known]] = long[name].to_numpy(np.float64, na_value=np.nan)[known]
    return grids


def _load_scores(
    con: duckdb.DuckDBPyConnection,
    record: RunRecord,
    arms: Sequence[Arm],
    tasks: pd.DataFrame,
    dates: pd.DatetimeIndex,
    assets: pd.Series,
    chain: Chain | None,
) -> dict[tuple[Arm, int], Scores]:
    generations = range(1, int(tasks["generation"].to_numpy().max(initial=1)) + 1)
    keys = [(arm, generation) for arm in arms for generation in generations]
    shape = (len(keys), len(dates), len(assets))
    signal = np.full(shape, np.nan)
    abstain, imputed = np.zeros(shape, dtype=np.bool_), np.zeros(shape, dtype=np.bool_)
    # In whole billionths, so that the totals do not depend on the order in which rows arrive.
    totals = np.zeros((len(REPLY_FIELDS) + 1, len(keys)), dtype=np.int64)
    counts = np.array([_counting(chain, arm, dates) for arm, _ in keys])
    for every in _score_batches(con, record.run, keys, dates, assets):
        kept = counts[every["layer"], every["day"]]
        batch = {name: values[kept] for name, values in every.items()} if chain else every
        at = batch["layer"], batch["day"], batch["name"]
        signal[at] = signal_of(
            batch["score"], batch["confidence"], batch["abstain"] | batch["imputed"]
        )
        abstain[at], imputed[at] = batch["abstain"], batch["imputed"]
        summed = [*(batch[name] for name in REPLY_FIELDS), batch["score"] ** 2]
        for total, values in zip(totals, summed, strict=True):
            np.add.at(total, batch["layer"], np.rint(values * 1e9).astype(np.int64))
    with np.errstate(invalid="ignore"):
        *means, square = totals / 1e9 / (~np.isnan(signal) & ~imputed).sum(axis=(1, 2))
    spread = np.sqrt(np.maximum(square - means[0] ** 2, 0))

    scores = {}
    for layer, (arm, generation) in enumerate(keys):
        summary = {name: float(mean[layer]) for name, mean in zip(REPLY_FIELDS, means, strict=True)}
        summary["score_sd"] = float(spread[layer])
        scores[arm, generation] = Scores(signal[layer], abstain[layer], imputed[layer], summary)
    return scores


def _counting(chain: Chain | None, arm: Arm, dates: pd.DatetimeIndex) -> Flags:
    """A date that one effort lost has no cohort in the others either, or the pairing breaks."""
    if chain is None:
        return np.ones(len(dates), dtype=np.bool_)
    tasks = chain.tasks
    alike = (tasks["model"] == arm.model) & (tasks["condition"] == arm.condition)
    return ~dates.isin(tasks.loc[alike & (tasks["standing"] != "forward"), "formation_date"])


def _score_batches(
    con: duckdb.DuckDBPyConnection,
    run: str,
    keys: Sequence[tuple[Arm, int]],
    dates: pd.DatetimeIndex,
    assets: pd.Series,
) -> Iterator[dict[str, Any]]:
    """The `scores` view with positions in place of names, so no string is made for each row."""
    result = con.sql(
        f"""
        WITH layers AS (
            SELECT unnest($models) AS model, unnest($conditions) AS condition,
                   unnest($efforts) AS effort, unnest($generations) AS generation,
                   generate_subscripts($models, 1) - 1 AS layer
        ), days AS (
            SELECT unnest($dates) AS formation_date, generate_subscripts($dates, 1) - 1 AS day
        ), names AS (
            SELECT unnest($assets) AS asset, generate_subscripts($assets, 1) - 1 AS name
        )
        SELECT layer, day, name, {", ".join(REPLY_FIELDS)}, abstain, imputed
        FROM scores JOIN layers USING (model, condition, effort, generation)
        JOIN days USING (formation_date) JOIN names USING (asset) WHERE run = $run
        """,
        params={
            "run": run,
            "models": [arm.model for arm, _ in keys],
            "conditions": [arm.condition for arm, _ in keys],
            "efforts": [arm.effort for arm, _ in keys],
            "generations": [generation for _, generation in keys],
            "dates": list(dates.date),
            "assets": list(assets),
        },
    )
    for batch in result.to_arrow_reader(200_000):
        yield {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.schema.names}
