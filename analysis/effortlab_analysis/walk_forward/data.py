"""A walk-forward study, as the store's views hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from typing import Any

import duckdb
import pandas as pd

from effortlab_analysis.report.record import RunRecord, load_record, load_tasks, refuse_pending
from effortlab_analysis.walk_forward.backtest import Costs

CLOSE, NEXT_OPEN = "close", "next_open"
DIRECT_EFFORTS = frozenset({"none", "off", "disabled", "minimal"})
THINKING_EFFORTS = frozenset({"low", "medium", "high", "xhigh", "max"})


@dataclass(frozen=True, slots=True)
class Settings:
    """The keys of the frozen `[study]` that the analysis uses."""

    end: str
    universes: Sequence[int]
    horizons: Sequence[int]
    train_months: int
    test_months: int
    liquidity: str
    seed: int
    ridge_alpha: float
    forest_trees: int
    forest_depth: int
    forest_leaf_rows: int
    forest_sample_rows: int
    winsor_share: float
    blend_weight: float
    long_fraction: float
    short_fraction: float
    slippage_bps: float
    brokerage_bps: float
    stt_bps: float
    fees_bps: float
    borrow_bps: float
    turnover_cap: float | None
    resamples: int
    trade_at: str = NEXT_OPEN

    @property
    def costs(self) -> Costs:
        one_way = self.slippage_bps + self.brokerage_bps + self.stt_bps + self.fees_bps
        return Costs(one_way, self.borrow_bps)


@dataclass(frozen=True, slots=True)
class Arm:
    """One model at one effort, and whether it counts as thinking."""

    name: str
    """The forecaster that its raw scores make."""
    model: str
    model_id: str
    effort: str
    budget: int | None
    thinks: bool
    knowledge_cutoff: date | None


@dataclass(frozen=True, slots=True)
class Study:
    """A walk-forward run's settings, arms, universes and returns."""

    record: RunRecord
    settings: Settings
    arms: Sequence[Arm]
    tasks: pd.DataFrame
    universes: pd.DataFrame
    """The view `walk_universes`."""
    close_to_close: pd.DataFrame
    """Every session x ticker, NaN where a name has no return."""
    open_to_close: pd.DataFrame

    @property
    def trade_at(self) -> str:
        """The timing that leads the report. Prices without opens leave only the close."""
        return self.settings.trade_at if self.open_to_close.notna().any(axis=None) else CLOSE

    def features(self, universe: int) -> list[str]:
        return list(self.record.facts["features"][str(universe)])

    @property
    def pairs(self) -> list[tuple[Arm, Arm]]:
        """Each thinking arm with the direct arm most like it, or else its model's first effort."""
        pairs = []
        direct = [arm for arm in self.arms if not arm.thinks]
        for arm in filter(lambda arm: arm.thinks, self.arms):
            own = [other for other in self.arms if other.model == arm.model]
            baseline = [
                *(other for other in own if not other.thinks),
                *(other for other in direct if other.model_id == arm.model_id),
                *direct,
                *own,
            ][0]
            if baseline is not arm:
                pairs.append((arm, baseline))
        return pairs


def load_study(con: duckdb.DuckDBPyConnection, run: str) -> Study:
    record = load_record(con, run)
    refuse_pending(con, run)
    frozen = record.settings["study"]
    tasks = load_tasks(con, run)
    returns = con.execute("SELECT * EXCLUDE (run) FROM walk_returns WHERE run = ?", [run]).df()
    wide = returns.pivot(index="date", columns="ticker").astype(float)
    return Study(
        record=record,
        settings=Settings(
            **{key.name: frozen[key.name] for key in fields(Settings) if key.name in frozen}
        ),
        arms=[_arm(forecaster, record, tasks) for forecaster in record.facts["forecasters"]],
        tasks=tasks,
        universes=con.execute(
            "SELECT * EXCLUDE (run) FROM walk_universes WHERE run = ? ORDER BY month, rank", [run]
        ).df(),
        close_to_close=pd.DataFrame(wide["close_to_close"]),
        open_to_close=pd.DataFrame(wide["open_to_close"]),
    )


def load_window(con: duckdb.DuckDBPyConnection, run: str, month: date) -> pd.DataFrame:
    """Read one window's training and test rows, with their features."""
    return con.execute(
        "FROM walk_features WHERE run = ? AND month = ? ORDER BY date, ticker", [run, month]
    ).df()


def load_scores(con: duckdb.DuckDBPyConnection, run: str) -> pd.DataFrame:
    return con.execute(
        "SELECT model, effort, universe, horizon, date, ticker, score, imputed "
        "FROM walk_scores WHERE run = ?",
        [run],
    ).df()


def _arm(forecaster: Mapping[str, Any], record: RunRecord, tasks: pd.DataFrame) -> Arm:
    model, effort, budget = forecaster["model"], forecaster["effort"], forecaster["budget"]
    declared = next(entry for entry in record.settings["models"] if entry["name"] == model)
    reasoned = tasks["reasoning_tokens"][(tasks["model"] == model) & (tasks["effort"] == effort)]
    if budget is not None:
        thinks = budget > 0
    elif effort in DIRECT_EFFORTS | THINKING_EFFORTS:
        thinks = effort in THINKING_EFFORTS
    elif reasoned.notna().any():
        thinks = bool(reasoned.sum() > 0)
    else:
        thinks = effort != "default"
    cutoff = declared["knowledge_cutoff"] and date.fromisoformat(declared["knowledge_cutoff"])
    return Arm(forecaster["name"], model, declared["model"], effort, budget, thinks, cutoff)
