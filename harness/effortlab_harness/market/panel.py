"""The cleaned price panel. No rule here lets a later bar change an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.actions import Action, corrections, exchange_corrections, read_actions
from effortlab_harness.market.delistings import find_delistings
from effortlab_harness.market.facts import Findings, describe
from effortlab_harness.market.guesses import guess_jumps
from effortlab_harness.market.jumps import FAINT, Frames, Jump, Moves, beyond, find_doubts
from effortlab_harness.market.membership import read_membership
from effortlab_harness.market.prices import COLUMNS, Prices, read_prices
from effortlab_harness.market.renames import join_renamed, spellings
from effortlab_harness.market.settings import Basis, MarketData
from effortlab_harness.market.sheets import find_files

TO_CONFIRM = "jumps-to-confirm"
"""The name of the file in which the user is asked about jumps."""


@dataclass(frozen=True, eq=False)
class Panel:
    """Cleaned prices and returns, as frames of dates by sorted tickers. NaN is no trade."""

    open: pd.DataFrame
    high: pd.DataFrame
    low: pd.DataFrame
    close: pd.DataFrame
    volume: pd.DataFrame
    written_volume: pd.DataFrame
    """As the file has it, where `volume` is restated for each split."""
    adj_close: pd.DataFrame
    """The level that returns come from. Only its ratios mean anything."""
    traded_close: pd.DataFrame | None
    """The price that was quoted that day, if the layout or the manifest vouches for it."""
    close_to_close: pd.DataFrame
    """Since the stock's last bar, delisting returns included."""
    open_to_close: pd.DataFrame
    membership: pd.DataFrame
    delistings: pd.DataFrame
    """Rows of ticker, date, code, delisting_return (NaN if unknown) and imputed."""
    basis: Basis | None
    files: tuple[Input, ...]
    findings: Findings

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.close.index)

    @property
    def tickers(self) -> list[str]:
        return list(self.close.columns)

    def has(self, column: str) -> bool:
        return column in self.findings.columns

    def require(self, *columns: str, purpose: str) -> None:
        if missing := [column for column in columns if not self.has(column)]:
            raise InputError(
                f"{self.files[0]}: {purpose} needs {' and '.join(missing)}, but the prices have "
                f"only {', '.join(self.findings.columns)}. If a column goes by another name, give "
                f'it in the manifest, as in columns = {{ {missing[0]} = "..." }}.'
            )

    def facts(self) -> dict[str, Any]:
        """Coverage and all that cleaning did. `cautions` maps each sentence to its kind."""
        return describe(self.close, self.basis, self.delistings, self.findings)


def load_panel(data: MarketData) -> Panel:
    return clean(read_prices(price_files(data, data.prices), data), data)


def price_files(data: MarketData, *locations: Input) -> list[Input]:
    """List the price files, without the answers about jumps that `*.csv` would also find."""
    found = find_files(*locations)
    own = (f for f in found if f != data.corporate_actions and not f.name.startswith(TO_CONFIRM))
    return list(own) or found


def clean(prices: Prices, data: MarketData) -> Panel:
    """Turn prices as written into returns, allowing for splits, misprints and delistings."""
    delisting_files = find_files(data.delistings) if data.delistings else []
    member_files = find_files(data.membership) if data.membership else []
    action_files = find_files(data.corporate_actions) if data.corporate_actions else []
    prices = join_renamed(prices, data)
    renamed = spellings(data, prices.fields["close"].columns)
    delistings = find_delistings(prices.fields, delisting_files, data, renamed)
    bars, fillers, shut = _traded_bars(prices.fields, data)
    stated, unused = read_actions(data, bars["close"], renamed)
    bars = _without_misprints(bars, stated)
    close = bars["close"]
    dates = pd.DatetimeIndex(close.index)

    level, splits = _level(bars)
    actions, guesses, doubts = _settle_jumps(bars, level, stated, prices, data)
    adjusted = {name: bars[name] for name in ("open", "high", "low", "close")}
    broken = None
    if taken := [*actions, *guesses]:
        level = level / _product(taken, close)
        splits = splits * _product([jump for jump in taken if not jump.cash], close)
        broken = _broken_opens(taken, close)
    if isinstance(splits, pd.DataFrame):
        adjusted = {name: frame / splits for name, frame in adjusted.items()}
    if broken is not None:
        adjusted |= {
            n: adjusted[n].mask(broken, adjusted["close"]) for n in ("open", "high", "low")
        }
    close_to_close = level / level.ffill().shift() - 1
    open_to_close = adjusted["close"] / adjusted["open"] - 1
    if not delistings.empty:
        final = _final_returns(delistings, close)
        close_to_close = close_to_close.where(
            final.isna(), (1 + close_to_close.fillna(0)) * (1 + final) - 1
        )
        open_to_close = open_to_close.where(final.isna(), (1 + open_to_close) * (1 + final) - 1)

    membership, unpriced = pd.DataFrame(True, dates, close.columns), list[str]()
    if member_files:
        membership, unpriced = read_membership(member_files, data, dates, close.columns, renamed)
    if "eligible" in bars:
        membership &= bars["eligible"].ffill() == 1
    findings = Findings(
        layouts=prices.layouts,
        columns=tuple(name for name in COLUMNS if name in prices.fields),
        total_return=bool(prices.fields.keys() & {"adj_close", "reported_return"}),
        counts={
            **prices.counts,
            "filler_bars": fillers,
            "unused_actions": unused,
            "bad_prints": sum(action.kind == "bad_print" for action in stated),
            "no_adjusted_close": _without_adjusted_close(prices.fields),
            "splits_in_close": 0 if prices.basis else _splits_in_close(bars),
            "inconsistent_bars": _inconsistent(bars),
            "ineligible_bars": int(((bars["eligible"] == 0) & close.notna()).sum().sum())
            if "eligible" in bars
            else 0,
        },
        shut_dates=shut,
        stated=stated,
        actions=actions,
        guesses=guesses,
        doubts=doubts,
        dated_membership=bool(member_files),
        unpriced_members=unpriced,
    )
    return Panel(
        **adjusted,
        volume=bars["volume"] * splits,
        written_volume=bars["volume"],
        adj_close=level,
        traded_close=close if prices.basis == "as-traded" else None,
        close_to_close=close_to_close,
        open_to_close=open_to_close,
        membership=membership,
        delistings=delistings,
        basis=prices.basis,
        files=(*prices.files, *delisting_files, *member_files, *action_files),
        findings=findings,
    )


def _traded_bars(fields: Frames, data: MarketData) -> tuple[Frames, int, list[pd.Timestamp]]:
    """The bars without fillers, the number of those, and the dates when the market was shut."""
    close = fields["close"]
    bars = (
        dict.fromkeys(
            ("open", "high", "low", "volume"), pd.DataFrame(np.nan, close.index, close.columns)
        )
        | fields
    )
    before = close.ffill().shift()
    # CRSP's bars without volume are quotes, and carry a return of their own.
    filler = (
        close.notna()
        & (bars["volume"] == 0)
        & ~(bars["high"] > bars["low"])
        & ~((close / before - 1).abs() > 1e-6)
        & ("reported_return" not in fields)
    )
    traded = close.notna() & ~filler
    if "adj_close" in fields:
        traded &= fields["adj_close"].notna()
    count, fillers = traded.sum(axis=1), filler.sum(axis=1)
    usual = count[count > 0].rolling(5, min_periods=1).median().shift().reindex(count.index)
    is_open = (count > 0) & (count >= fillers) & ~(count < usual / 10)
    if not is_open.any():
        raise InputError(
            f"{data.prices}: every bar is flat and has no volume. Check the volume column."
        )
    shut = list(close.index[~is_open & close.notna().any(axis=1)])
    return (
        {name: frame.where(traded).loc[is_open] for name, frame in bars.items()},
        int(fillers.sum()),
        shut,
    )


def _level(bars: Frames) -> tuple[pd.DataFrame, pd.DataFrame | float]:
    """The best-adjusted close, and the splits since the first bar that the file itself states."""
    close = bars["close"]
    splits: pd.DataFrame | float = 1.0
    if "price_factor" in bars:
        factor = bars["price_factor"].where(bars["price_factor"] > 0).ffill()
        # The factor counts later splits too. Its daily change does not, once rounded.
        splits = (factor / factor.shift()).round(9).fillna(1).cumprod()
    level = bars.get("adj_close", close / splits)
    if "reported_return" in bars:
        before = level.ffill().shift()
        growth = (1 + bars["reported_return"]).fillna(level / before).mask(before.isna(), level)
        level = growth.cumprod().where(close.notna())
    return level, splits


def _without_misprints(bars: Frames, stated: Sequence[Action]) -> Frames:
    misprints = [(action.date, action.ticker) for action in stated if action.kind == "bad_print"]
    if not misprints:
        return bars
    wrong = pd.DataFrame(False, bars["close"].index, bars["close"].columns)
    for place in misprints:
        wrong.loc[place] = True
    return {name: frame.mask(wrong) for name, frame in bars.items()}


def _settle_jumps(
    bars: Frames, level: pd.DataFrame, stated: Sequence[Action], prices: Prices, data: MarketData
) -> tuple[list[Jump], list[Jump], list[Jump]]:
    """The stated actions to take out of `level`, the guesses to take out, and the doubts left."""
    # Where a file reports returns or its own factors, the vendor has settled every jump.
    reported = bars.get("reported_return")
    if reported is None and "price_factor" in bars:
        return [], [], []
    moves, adjusted = Moves(bars, level), bool(bars.keys() & {"adj_close", "reported_return"})
    actions = []
    for group, basis in (
        ([a for a in stated if adjusted and a.ticker not in prices.unadjusted], "adjusted"),
        ([a for a in stated if not adjusted or a.ticker in prices.unadjusted], prices.basis),
    ):
        actions += corrections(group, moves, bars, basis)
    if "previous_close" in bars and data.jumps == "ask" and not adjusted:
        answered = {(action.ticker, action.date) for action in stated if action.kind}
        actions += exchange_corrections(bars, moves, answered)
    if actions:
        opens = bars["open"].mask(_broken_opens(actions, level), bars["close"])
        moves = Moves({**bars, "open": opens}, level / _product(actions, level))

    if data.jumps == "remove":
        found = guess_jumps(moves)
    else:
        vouched = adjusted or prices.basis in ("adjusted", "split-adjusted")
        trusted = set(level.columns) - prices.unadjusted if vouched else set()
        restated = {(jump.ticker, jump.date) for jump in actions if beyond(jump.factor, FAINT)}
        found = find_doubts(moves, trusted, restated)
    real = {(action.ticker, action.date) for action in stated if action.kind == "real"}
    found = [
        jump
        for jump in found
        if (jump.ticker, jump.date) not in real
        and (reported is None or pd.isna(reported.at[jump.date, jump.ticker]))
    ]
    guesses = [jump for jump in found if jump.factor != 1 or jump.broken_open]
    return actions, guesses, [jump for jump in found if jump.factor == 1 and not jump.broken_open]


def _product(jumps: Sequence[Jump], like: pd.DataFrame) -> pd.DataFrame:
    """Multiply the factors of all jumps up to each date."""
    factors = np.ones(like.shape)
    for jump in jumps:
        factors[like.index.get_loc(jump.date), like.columns.get_loc(jump.ticker)] *= jump.factor
    return pd.DataFrame(factors.cumprod(axis=0), like.index, like.columns)


def _broken_opens(jumps: Sequence[Jump], like: pd.DataFrame) -> pd.DataFrame:
    broken = np.zeros(like.shape, bool)
    for jump in jumps:
        broken[like.index.get_loc(jump.date), like.columns.get_loc(jump.ticker)] |= jump.broken_open
    return pd.DataFrame(broken, like.index, like.columns)


def _without_adjusted_close(fields: Frames) -> int:
    adjusted = fields.get("adj_close", fields["close"])
    return int((fields["close"].notna().to_numpy() & adjusted.isna().to_numpy()).sum())


def _final_returns(delistings: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """Each delisting return on its date, or on the next trading day. NaN elsewhere."""
    final = np.full(like.shape, np.nan)
    known = delistings[delistings["date"] <= like.index[-1]].dropna(subset="delisting_return")
    days, columns = (
        like.index.searchsorted(known["date"]),
        like.columns.get_indexer(pd.Index(known["ticker"])),
    )
    final[days, columns] = known["delisting_return"]
    return pd.DataFrame(final, like.index, like.columns)


def _splits_in_close(bars: Frames) -> int:
    factor = (bars.get("adj_close", bars["close"]) / bars["close"]).ffill()
    return int((np.abs(np.log((factor / factor.shift()).to_numpy())) > np.log(1.9)).sum())


def _inconsistent(bars: Frames) -> int:
    high, low = bars["high"] * 1.0001, bars["low"] * 0.9999
    outside = [(bars[name] > high) | (bars[name] < low) for name in ("open", "close")]
    return int((outside[0] | outside[1]).sum().sum())
