"""`effortlab.evaluate`: any table of scores, through the cohort study's portfolios and tests."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.evaluation.report import Scored, report
from effortlab_analysis.report.document import Report
from effortlab_analysis.report.write import write_report
from effortlab_harness.errors import InputError
from effortlab_harness.manifest.load import describe_faults
from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.facts import some
from effortlab_harness.market.known import link
from effortlab_harness.market.panel import Panel, load_panel
from effortlab_harness.market.scores import read_scores
from effortlab_harness.market.settings import MarketData
from effortlab_harness.studies.cohorts.own_values import portfolio_values
from effortlab_harness.studies.cohorts.settings import PORTFOLIO_KEYS, CohortStudy
from effortlab_harness.studies.cohorts.universe import delisted, identifier, period_starts

Data = str | Path | pd.DataFrame | pd.Series
Entry = Literal["next_open", "open", "next_close", "close"]

MOST_SIGNALS = 50
_ENTRIES = {
    "next_open": "at the first open after its score's date",
    "open": "at the open of its score's date",
    "next_close": "at the first close after its score's date",
    "close": "at the close of its score's date",
}
_KEYS = {
    *(key for key in MarketData.model_fields if not key.startswith(("news", "prices"))),
    *PORTFOLIO_KEYS,
    *("formation", "holding_days", "threshold_bps", "lags"),
}


def evaluate(
    scores: Data,
    prices: Data,
    *,
    out: str | Path | None = None,
    entry: Entry | None = None,
    horizons: Sequence[int] = (1, 5, 10),
    **settings: Any,
) -> Report:
    """The report on a table of date, ticker and one or several scores. With `out`, it is written.

    A score may have been made from its own date's close, so by default it is traded at the next
    open or, where the prices have no opens, the next close. `settings` are those of `[study]` for
    prices and portfolios; the default is `quantiles=5`. Any table may be a path or a DataFrame.
    """
    if unknown := sorted(settings.keys() - _KEYS):
        raise InputError(
            f"evaluate: {unknown[0]} is not a setting. Use {', '.join(sorted(_KEYS))}."
        )
    if entry not in (None, *_ENTRIES):
        raise InputError(f"evaluate: entry must be one of {', '.join(_ENTRIES)}.")
    if not horizons or not all(isinstance(h, int) and 0 < h <= 500 for h in horizons):
        raise InputError("evaluate: horizons must be whole numbers of sessions, from 1 to 500.")
    with tempfile.TemporaryDirectory(prefix="effortlab-") as folder:
        given = {"scores": scores, "prices": prices, **settings}
        try:
            files = {key: _as_file(value, key, Path(folder)) for key, value in given.items()}
            scored, study = _read(Path(files.pop("scores")), files, entry)
        except InputError as error:
            raise InputError(str(error).replace(str(Path(folder) / "_")[:-1], "")) from None
    made = report(scored, study.model_dump(), sorted(set(horizons)))
    if out is not None:
        write_report(made, out)
    return made


def _as_file(value: Any, key: str, folder: Path) -> Any:
    """A frame takes the way of a file, so that one reader checks them both."""
    if not isinstance(value, pd.DataFrame | pd.Series):
        return value
    frame = value.to_frame(value.name or "score") if isinstance(value, pd.Series) else value
    if frame.index.nlevels == 2:
        frame = frame.rename_axis(["date", "ticker"]).reset_index()
    elif isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.rename_axis("date").reset_index()
        if key == "scores" and not {"ticker", "symbol", "asset"} & set(
            map(str.lower, map(str, frame))
        ):
            frame = frame.melt("date", var_name="ticker", value_name="score")
    frame = frame.rename(columns=str)
    if key == "factors":
        frame.to_csv(path := folder / f"{key}.csv", index=False)
    else:
        frame.to_parquet(path := folder / f"{key}.parquet", index=False)
    return path


def _read(path: Path, settings: dict[str, Any], entry: str | None) -> tuple[Scored, CohortStudy]:
    study = _study(settings)
    panel, rows = load_panel(study), read_scores(path, study)
    if entry in ("open", "next_open"):
        panel.require("open", purpose=f'entry = "{entry}"')
    entry = entry or ("next_open" if panel.has("open") else "next_close")
    rows, cautions = _held(rows, panel, entry, path)
    if (signals := list(rows["signal"].unique()))[MOST_SIGNALS:]:
        raise InputError(f"{path}: has {len(signals)} signals. Keep at most {MOST_SIGNALS}.")
    for name in sorted({name for pair in study.contrasts for name in pair} - set(signals)):
        raise InputError(f'evaluate: contrasts names "{name}". The signals are {some(signals)}.')

    days = pd.DatetimeIndex(rows["date"].unique()).sort_values()
    gap = np.median(np.diff(panel.dates.searchsorted(days))) if len(days) > 1 else 1
    usual = "daily" if gap < 3 else "weekly" if gap < 12 else "monthly"
    study = _study({"formation": usual} | settings)
    if study.formation != usual:
        firsts = period_starts(list(days.date), study.formation)
        rows = rows[rows["date"].isin(pd.DatetimeIndex(firsts))]
    sectors = dict(load_companies(study)[["ticker", "sector"]].values) if study.companies else {}
    if study.sector_neutral and len({sectors.get(t) for t in rows["ticker"].unique()}) < 2:
        raise InputError(f"{study.companies}: sector_neutral needs two sectors or more in it.")
    members = rows[["date", "ticker"]].drop_duplicates()
    needed = members if study.costs or study.market_values else members.drop_duplicates("date")
    own = portfolio_values(study, needed.assign(date=needed["date"].dt.date))
    at_close = entry.endswith("close")
    if at_close:
        later = own[own["name"] == "close_to_close"]
        own = pd.concat([own[own["name"] != "open_to_close"], later.assign(name="open_to_close")])
    scored = Scored(
        scores=rows,
        first_day=panel.close_to_close if at_close else panel.open_to_close,
        close_to_close=panel.close_to_close,
        assets={ticker: identifier(ticker, 0) for ticker in panel.tickers},
        sectors=sectors,
        own_values=own,
        entry=_ENTRIES[entry],
        cautions=[*cautions, *panel.facts()["cautions"]],
    )
    return scored, study


def _study(settings: dict[str, Any]) -> CohortStudy:
    """The keys that choose a universe and its dates are idle here: the scores decide both."""
    idle = {"start": "1900-01-01", "end": "2200-01-01", "news_until": "00:00:00"}
    idle_sizes = dict.fromkeys(("panel_size", "eligible", "active"), 10**6)
    legs = {} if "legs" in settings else {"quantiles": 5}
    with describe_faults(CohortStudy, "evaluate"):
        return CohortStudy.model_validate(idle | idle_sizes | legs | settings)


def _held(
    rows: pd.DataFrame, panel: Panel, entry: str, path: Path
) -> tuple[pd.DataFrame, list[str]]:
    """The scores that can be traded, each dated by the first session on which it is held."""
    total, tickers = len(rows), link(rows["ticker"], panel.tickers)
    unpriced = sorted(rows.loc[tickers.isna(), "ticker"].unique())
    side: Literal["left", "right"] = "right" if entry.startswith("next") else "left"
    sessions = panel.dates.searchsorted(rows["date"], side) + entry.endswith("close")
    # A score from long before the prices begin says nothing about their first day.
    inside = (sessions > 0) & (sessions < len(panel.dates)) & (rows["date"] >= panel.dates[0])
    rows = rows.assign(ticker=tickers, session=sessions)[inside & tickers.notna()]
    listed = (panel.close.notna() & panel.membership & ~delisted(panel)).to_numpy()
    columns = panel.close.columns.get_indexer(pd.Index(rows["ticker"]))
    rows = rows[listed[rows["session"].to_numpy() - 1, columns]]
    if rows.empty:
        raise InputError(
            f"{path}: no score is of a stock that the prices have, such as {panel.tickers[0]}, "
            f"between {panel.dates[0]:%Y-%m-%d} and {panel.dates[-1]:%Y-%m-%d}. Check its dates "
            "and tickers."
        )
    cautions = []
    if lost := total - len(rows):
        which = f" The prices lack {some(unpriced)}." if unpriced else ""
        cautions.append(
            f"{lost:,} of {total:,} scores are left out: their stock had no price just before it "
            f"would be entered, or the prices end too soon.{which}"
        )
    # Of a weekend's scores, the latest stands.
    if rows["date"].nunique() > rows["session"].nunique():
        latest = rows.groupby(["signal", "session", "ticker"])["date"].transform("max")
        rows = rows[rows["date"] == latest]
    return rows.assign(date=panel.dates[rows["session"]]).drop(columns="session"), cautions
