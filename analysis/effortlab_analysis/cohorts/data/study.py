"""A cohort study, read once from the store's views into arrays."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from effortlab_analysis.cohorts.data.chain import Chain, read_chain
from effortlab_analysis.cohorts.data.grids import OwnValues as OwnValues
from effortlab_analysis.cohorts.data.grids import wide as wide
from effortlab_analysis.cohorts.data.ledger import (
    Flags,
    Integers,
    Ledger,
    cohort_ledger,
)
from effortlab_analysis.cohorts.data.legs import Legs
from effortlab_analysis.cohorts.data.legs import signal as signal_of
from effortlab_analysis.cohorts.data.rules import FEWEST_PERIODS, form_legs
from effortlab_analysis.cohorts.data.rules import Settings as Settings
from effortlab_analysis.report.record import RunRecord, load_record, load_tasks, refuse_pending
from effortlab_analysis.stats.association import midranks
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.paired import PairedEffect, paired_effect
from effortlab_analysis.stats.performance import SESSIONS_A_YEAR

REPLY_FIELDS = ("score", "confidence", "materiality", "uncertainty")
LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Arm(NamedTuple):
    model: str
    condition: str
    """Where the study has several prompts, `condition/variant`."""
    effort: str

    @property
    def inputs(self) -> str:
        """The condition alone."""
        return self.condition.partition("/")[0]

    @property
    def variant(self) -> str:
        return self.condition.partition("/")[2]


class Pair(NamedTuple):
    """Any arm minus any other."""

    arm: Arm
    baseline: Arm


class Contrast(NamedTuple):
    """A pair that differs in effort alone, as the paper's tables name it."""

    model: str
    condition: str
    effort: str
    baseline: str

    @property
    def arms(self) -> Pair:
        return Pair(Arm(*self[:3]), Arm(self.model, self.condition, self.baseline))

    @property
    def upward(self) -> "Contrast":
        """More reasoning minus less, as far as the efforts' names tell which is which."""
        named = self.effort in LEVELS and self.baseline in LEVELS
        lower = named and LEVELS.index(self.effort) < LEVELS.index(self.baseline)
        if lower or self.effort == "none":
            return self._replace(effort=self.baseline, baseline=self.effort)
        return self


@dataclass(frozen=True, slots=True)
class Scores:
    """One generation of one arm, as formation dates by assets."""

    signal: Floats
    """Equation 2. NaN where the asset was not active or its task has no verdict."""
    abstain: Flags
    imputed: Flags
    means: Mapping[str, float] = field(default_factory=dict)
    """Of each reply field, and the spread of `score`, over the rows that were not imputed."""
    sparse: bool = False
    """A NaN says only that the asset has no score, as in a user's file. None is still to come."""
    any_scale: bool = False

    @property
    def rounded(self) -> Floats:
        """The signal as it is ranked. A model's lies within 1 of zero, and ties at 12 decimals."""
        return self.signal if self.any_scale else self.signal.round(12)

    @classmethod
    def of(cls, signal: Floats) -> "Scores":
        """Scores that no model made."""
        nothing = np.zeros(signal.shape, dtype=np.bool_)
        return cls(signal, nothing, nothing, sparse=True, any_scale=True)


@dataclass(frozen=True, slots=True)
class Study:
    """Each array has `assets` as columns, and `formation_dates` (returns: `sessions`) as rows."""

    stored: RunRecord | None
    """The run that bought the scores. None for scores that a user brought."""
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
    own: OwnValues = field(default_factory=OwnValues)

    @property
    def record(self) -> RunRecord:
        """The stored run, for the analyses that only a study of models has."""
        assert self.stored
        return self.stored

    @property
    def efforts(self) -> Mapping[str, list[str]]:
        """Each model's efforts, its baseline first."""
        return self.stored.efforts if self.stored else {}

    @property
    def arms(self) -> list[Arm]:
        return _arms(self.stored, self.settings) if self.stored else []

    @property
    def contrasts(self) -> list[Contrast]:
        """Each effort against its model's baseline."""
        efforts = self.efforts
        paired = [Contrast(*arm, efforts[arm.model][0]) for arm in self.arms]
        return [contrast for contrast in paired if contrast.effort != contrast.baseline]

    @property
    def generations(self) -> list[int]:
        return sorted({generation for _, generation in self.scores})

    @property
    def formation_sessions(self) -> Integers:
        """The row of `sessions` for each formation date; past the end where none exists yet."""
        return np.asarray(self.sessions.searchsorted(self.formation_dates), dtype=np.int64)

    @property
    def holds(self) -> Integers:
        """Sessions that each cohort is held. A weekly or monthly one lasts until it is replaced."""
        starts, rules = self.formation_sessions, self.settings
        holds = np.full(len(starts), rules.holding_days)
        if rules.period > 1:
            periods = rules.holding_days // rules.period
            replaced = starts[periods:] - starts[:-periods]
            # Where scores stop for a while, their last cohort is not kept on through the gap.
            longest = int(np.median(replaced)) + rules.period // 2 if len(replaced) else 0
            holds[: len(replaced)] = np.minimum(replaced, longest)
        return holds

    @property
    def trading_days(self) -> int:
        """That the formation dates stand for."""
        return len(self.formation_dates) * self.settings.period

    @property
    def warm_up(self) -> int:
        """The first return dates, on which overlapping cohorts are still building up."""
        return self.settings.holding_days - self.settings.period

    @property
    def too_few_periods(self) -> str | None:
        count, rules = len(self.formation_dates), self.settings
        if rules.period == 1 or count >= FEWEST_PERIODS:
            return None
        return f"too few {rules.formation} periods: {count}, where a test needs {FEWEST_PERIODS}"

    @property
    def _market_value(self) -> Floats | None:
        return self.own.stocks["market_value"] if self.settings.weights == "value" else None

    def legs(self, scores: Scores, names_per_side: int | None = None) -> Legs:
        rules = self.settings
        if names_per_side:
            paper = rules.follows_paper
            rules = replace(rules, legs=names_per_side, quantiles=None, may_follow_paper=paper)
        sizes = self._market_value
        # Most dates of a later generation have no score, and need no sorting.
        scored = ~np.isnan(scores.signal).all(axis=1)
        sizes = None if sizes is None else sizes[scored]
        some = form_legs(scores.rounded[scored], scores.abstain[scored], rules, self.sectors, sizes)
        shape = scores.signal.shape
        fallback, formed = np.zeros((2, shape[0]), dtype=np.bool_)
        legs = Legs(np.zeros(shape), np.zeros(shape, dtype=np.bool_), fallback, formed)
        legs.weights[scored], legs.tied[scored] = some.weights, some.tied
        fallback[scored], formed[scored] = some.fallback, some.formed
        return legs

    def ledger(self, weights: Floats, formed: Flags | None = None) -> Ledger:
        """By default every row that holds something opens a cohort."""
        rules, stocks = self.settings, self.own.stocks
        hold: Callable[..., Ledger] = partial(
            cohort_ledger,
            formation_sessions=self.formation_sessions,
            hold=self.holds,
            formed=np.asarray(weights.any(axis=1)) if formed is None else formed,
            warm_up=self.warm_up,
            shares=not rules.follows_paper,
        )
        returns = {"open_to_close": self.open_to_close, "close_to_close": self.close_to_close}
        costs = {}
        if "cost_bps" in stocks:
            costs["relative_cost"] = self._rates("cost_bps", rules.cost_bps) / rules.cost_bps
        if "borrow_bps" in stocks or rules.borrow_bps:
            costs["daily_borrow_bps"] = (
                self._rates("borrow_bps", rules.borrow_bps) / SESSIONS_A_YEAR
            )
        ledger = hold(weights, **returns, **costs, delisted=self.delisted)
        if not rules.long_only:
            return ledger
        if self.own.benchmark is not None:
            index = self.own.benchmark.reindex(self.sessions)
            bars = {name: index[[name]].to_numpy() for name in returns}
            return ledger.less(hold(np.ones((len(weights), 1)), **bars))
        sizes = np.where(self.chunks >= 0, 1 if (value := self._market_value) is None else value, 0)
        everything = sizes / sizes.sum(axis=1, keepdims=True)
        return ledger.less(hold(everything, **returns, delisted=self.delisted))

    def _rates(self, name: str, usual: float) -> Floats:
        """A stock that is no longer scored is sold at its last known cost."""
        known = self.own.stocks.get(name, np.full(self.chunks.shape, np.nan))
        return pd.DataFrame(known).ffill().fillna(usual).to_numpy()

    def effect(self, diff_bps: Floats) -> PairedEffect:
        test = partial(
            paired_effect, lags=self.settings.lags, threshold_bps=self.settings.threshold_bps
        )
        if not (self.too_few_periods and len(diff_bps)):
            return test(diff_bps)
        untested, mean = test(diff_bps[:0]), float(diff_bps.mean())
        return replace(
            untested, return_dates=len(diff_bps), mean_bps=mean, reason=self.too_few_periods
        )


def load_study(con: duckdb.DuckDBPyConnection, run: str, *, allow_pending: bool = False) -> Study:
    record = load_record(con, run)
    chain = read_chain(con, run) if "forward" in record.facts else None
    if not (allow_pending or chain):
        refuse_pending(con, run)
    settings = Settings.of(record.settings["study"])
    if variants := record.settings["study"].get("templates", {}).get("variants"):
        worded = [f"{each}/{variant}" for each in settings.conditions for variant in variants]
        settings = replace(settings, conditions=worded)

    def rows(columns: str, view: str) -> pd.DataFrame:
        return con.execute(f"SELECT {columns} FROM {view} WHERE run = ?", [run]).df()

    members = rows("formation_date, asset, ticker, sector, chunk", "members")
    # A forward run may have asked about a day on which the exchange then stayed shut.
    shut = pd.to_datetime(record.facts.get("forward", {}).get("holidays", []))
    members = members[~members["formation_date"].isin(shut)]
    names = members.sort_values(["asset", "formation_date"]).drop_duplicates("asset", keep="last")
    tickers = pd.Index(names["ticker"])
    dates = pd.DatetimeIndex(members["formation_date"].unique()).sort_values()
    returns = rows("date, ticker, open_to_close, close_to_close, delisted", "returns")
    sessions = pd.DatetimeIndex(returns["date"].unique()).sort_values()
    sessions = pd.DatetimeIndex(sessions.union(dates[dates <= sessions.max()]))
    tasks = load_tasks(con, run, "cohort_tasks")
    if variants:
        tasks["condition"] += "/" + tasks["variant"]

    def by_date(long: pd.DataFrame, *columns: str) -> dict[str, Floats]:
        return wide(long, "formation_date", dates, tickers, columns)

    moves = wide(returns, "date", sessions, tickers, list(returns.columns[2:]))
    ranks = rows("formation_date, ticker, COLUMNS('(.*)_now') AS \"\\1\"", "features")
    ranks = ranks.dropna(axis="columns", how="all") if len(ranks) else ranks.iloc[:, :2]
    files = rows("rival, formation_date, ticker, score", "rival_scores").groupby("rival")
    own = OwnValues.of(rows("kind, name, date, ticker, value", "own_values"), dates, tickers)
    features = by_date(ranks, *ranks.columns[2:])
    for name, values in own.features.items():
        places = midranks(values)
        known = (~np.isnan(places)).sum(axis=1, keepdims=True)
        features[f"{name}_own" if name in features else name] = (2 * places - 1) / np.maximum(
            known, 1
        ) - 1
    return Study(
        stored=record,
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
        features=features,
        benchmarks={str(name): by_date(long, "score")["score"] for name, long in files},
        tasks=tasks,
        chain=chain,
        own=own,
    )


def release_memory(con: duckdb.DuckDBPyConnection) -> None:
    """Hand back what queries have freed. DuckDB does so when its limit is set."""
    pa.default_memory_pool().release_unused()
    [(shown,)] = con.execute("SELECT current_setting('memory_limit')").fetchall()
    # It is shown cut to one decimal, and setting that again would lower it with each call.
    limit = re.sub(r"\.\d", r"\g<0>5", shown)
    with suppress(duckdb.OutOfMemoryException):  # Another thread's query may need it all.
        con.execute(f"SET memory_limit = '{limit}'")


def _arms(record: RunRecord, settings: Settings) -> list[Arm]:
    return [
        Arm(model, condition, effort)
        for model, efforts in record.efforts.items()
        for condition in settings.conditions
        for effort in efforts
    ]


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

    scores, settled = {}, not (tasks["state"] == "pending").any()
    for layer, (arm, generation) in enumerate(keys):
        summary = {name: float(mean[layer]) for name, mean in zip(REPLY_FIELDS, means, strict=True)}
        summary["score_sd"] = float(spread[layer])
        scores[arm, generation] = Scores(
            signal[layer], abstain[layer], imputed[layer], summary, sparse=settled
        )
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
                   unnest($variants) AS variant,
                   generate_subscripts($models, 1) - 1 AS layer
        ), days AS (
            SELECT unnest($dates) AS formation_date, generate_subscripts($dates, 1) - 1 AS day
        ), names AS (
            SELECT unnest($assets) AS asset, generate_subscripts($assets, 1) - 1 AS name
        )
        SELECT layer, day, name, {", ".join(REPLY_FIELDS)}, abstain, imputed
        FROM scores JOIN layers USING (model, condition, variant, effort, generation)
        JOIN days USING (formation_date) JOIN names USING (asset) WHERE run = $run
        """,
        params={
            "run": run,
            "models": [arm.model for arm, _ in keys],
            "conditions": [arm.inputs for arm, _ in keys],
            "variants": [arm.variant or "default" for arm, _ in keys],
            "efforts": [arm.effort for arm, _ in keys],
            "generations": [generation for _, generation in keys],
            "dates": list(dates.date),
            "assets": list(assets),
        },
    )
    for batch in result.to_arrow_reader(200_000):
        yield {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.schema.names}
