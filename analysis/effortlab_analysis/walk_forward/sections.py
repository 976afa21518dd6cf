"""The report's sections: which table stands where, and how to read it."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from effortlab_analysis.report.cells import counted, interval, number, p_value, places
from effortlab_analysis.report.document import Block, Section, Table
from effortlab_analysis.walk_forward import accuracy, figures, hypotheses, trading, wording
from effortlab_analysis.walk_forward.baselines import RIDGE
from effortlab_analysis.walk_forward.data import CLOSE, NEXT_OPEN
from effortlab_analysis.walk_forward.results import Results

CELL = {"horizon": "Horizon", "universe": "U"}
WHO = {"horizon": "Horizon", "forecaster": "Forecaster"}
CI = "ci_low..ci_high"
TIMINGS = {
    NEXT_OPEN: "at the next open, after the scores exist",
    CLOSE: "as in the paper, at the very close that its features use",
}
METRICS = pd.DataFrame(
    [
        ("Ranking loss", "Primary", "Hansen's SPA", "Nothing ranks better than ridge", "spa"),
        ("MSE", "Secondary", "Diebold-Mariano", "Equal mean squared error", "dm"),
        ("Direction", "Secondary", "Pesaran-Timmermann", "Signs are independent", "direction"),
        ("Net P&L", "Outcome", "Block bootstrap", "Equal to zero, or to ridge's", "pnl"),
    ],
    columns=["metric", "role", "test", "null_hypothesis", "table"],
)


def ranking(results: Results) -> Section:
    def loss(row: Mapping[Any, Any]) -> str:
        digits = places(row["ci_high"] - row["ranking_loss"])
        bounds = interval(row["ci_low"], row["ci_high"], digits)
        return f"{number(row['ranking_loss'], digits)} {bounds}{_star(row)}"

    settings = results.study.settings
    blocks: list[Block] = [
        "Each date, every forecaster scores the U most liquid stocks. Ridge and the random forest "
        "are the classical baselines; the other names are a model and its effort. A name that "
        "ends in _cal has its scores rescaled to the training returns and clipped at the outer "
        f"{100 * settings.winsor_share:g}% a side. One that ends in _cal_blend is "
        f"{settings.blend_weight:.0%} that score, and the rest ridge's.",
        *figures.ranking_figures(results),
        _by_universe(
            "ranking",
            "Ranking loss",
            "One minus the rank correlation of scores with returns, averaged over dates, with its "
            "95% interval. A star marks a clear difference from 1 after Holm's correction. A date "
            "of equal scores counts as 1. The CSV file adds MSE, the mean over test windows, and "
            "the loss on dates that every model answered.",
            results.ranking,
            loss,
        ),
        Table(
            "spa",
            "Superior predictive ability against ridge",
            "Does the best of all other forecasters rank better than ridge, allowing for the "
            "search among them? A small p says yes. Longer bootstrap blocks are a check. This is "
            "the paper's table 2.",
            results.spa,
            CELL
            | {"best": "Best candidate", "t_obs": "t", "p": "p", "p_block_x2": "Blocks \xd72"}
            | {"p_block_x4": "Blocks \xd74", "p_holm": "Holm p", "favours": "Favours"}
            | {"reason": ""},
        ),
    ]
    return Section("Every forecaster's ranking", blocks)


def tested_hypotheses(results: Results) -> Section:
    blocks: list[Block] = [wording.complexity(results), *figures.complexity_figures(results)]
    if not results.slopes.empty:
        blocks.append(
            Table(
                "slopes",
                "Ranking loss against universe size",
                f"The change in loss for {hypotheses.NAMES_A_STEP} more names. Larger universes "
                "also add less liquid names, so read a model's slope beside the baselines'.",
                results.slopes,
                WHO
                | {"slope": "Slope", CI: "95% interval", "p_holm": "Holm p", "reading": "Reading"},
            )
        )
    blocks += [wording.variance(results), *figures.dispersion_figures(results)]
    if not results.contrasts.empty:
        blocks.append(
            Table(
                "thinking_effects",
                "Thinking against direct, measure by measure",
                "The thinking arm minus its baseline, paired by date and averaged over universes. "
                "Holm's correction runs within each measure.",
                results.contrasts.drop(columns="direction"),
                {"horizon": "Horizon", "measure": "Measure", "forecaster": "Arm"}
                | {"baseline": "Baseline", "gap": "Gap", "interval": "95% interval"}
                | {"p_holm": "Holm p", "reading": "Reading"},
                page=_each_to_its_margin(results.contrasts),
            )
        )
    blocks.append(
        "H3 says that next-token prediction is ill suited to returns. It concerns how models are "
        "trained, which this design does not vary, so these data cannot test it."
    )
    return Section("The paper's hypotheses", blocks)


def levels(results: Results) -> Section:
    def dm(row: Mapping[Any, Any]) -> str:
        side = {RIDGE: " worse", row["forecaster"]: " better"}.get(row["lower_mse"], "")
        return f"{number(row['statistic'], 1)} ({p_value(row['p'])}){side}{_star(row)}"

    pairs = results.dm_pairs
    against_ridge = pairs[pairs["base"] == RIDGE]
    worse, better = (
        f"{(against_ridge['lower_mse'] == side).sum()} "
        f"({(against_ridge['favours'] == side).sum()} clearly)"
        for side in (RIDGE, against_ridge["forecaster"])
    )
    return Section(
        "Squared error and direction",
        [
            f"Of {counted(len(against_ridge), 'Diebold-Mariano test')} against ridge, {worse} "
            f"favour ridge and {better} the other forecaster. A positive statistic means that the "
            "forecaster is worse than ridge. The paper appears to read its own positive "
            "statistics as gains. Calibration stretches scores to the full spread of returns, so "
            "it loses on squared error unless their correlation with returns is above about 0.5.",
            _by_universe(
                "mse",
                "Mean squared error",
                "In squared percentage points. Raw scores are taken as the returns that the "
                "prompt asks for.",
                results.ranking[["forecaster", "universe", "horizon", "dates", "mse"]],
                lambda row: number(1e4 * row["mse"]),
            ),
            _by_universe(
                "dm",
                "Diebold-Mariano tests against ridge",
                "The statistic for the forecaster's squared error minus ridge's, and its p-value. "
                "The word says whether it did better or worse than ridge in this sample. Only a "
                "star marks a clear gap: one that also passes the equal-weighted cosine test, "
                "after Holm's correction over every pair. This is the paper's table 1.",
                against_ridge,
                dm,
            ),
            Table(
                "dm_pairs",
                "Diebold-Mariano tests of every pair",
                "Under lower_mse stands the better of each pair in this sample, and under favours "
                "the same name if the gap is clear.",
                pairs,
            ),
            _by_universe(
                "direction",
                "Directional accuracy",
                "The share of signs called rightly, with the Pesaran-Timmermann statistic taken "
                "date by date. Positive favours the forecaster over chance, and a star marks a "
                "clear link after Holm's correction. The pooled statistic in the CSV file is "
                "descriptive: it treats names that share a date as independent.",
                results.directions,
                lambda row: f"{row['hit_rate']:.1%} ({number(row['statistic'], 1)}){_star(row)}",
            ),
        ],
    )


def backtest(results: Results) -> Section:
    settings = results.study.settings
    cap = settings.turnover_cap
    trade_at, keys = results.study.trade_at, ["forecaster", "universe", "horizon"]
    other = CLOSE if trade_at == NEXT_OPEN else NEXT_OPEN
    leading, beside = (results.pnl[results.pnl["trade_at"] == at] for at in (trade_at, other))
    largest = f"The page shows U = {settings.universes[-1]}; the CSV file has every universe."
    pnl_page = leading.join(beside.set_index(keys)["net_bps"].rename("other_bps"), on=keys)
    return Section(
        "Backtest",
        [
            f"Each book buys the top {settings.long_fraction:.0%} of names and shorts the bottom "
            f"{settings.short_fraction:.0%}, one unit a side, for as many days as the horizon. "
            f"It pays {settings.costs.one_way_bps:g} bps on all that it buys or sells (slippage "
            f"{settings.slippage_bps:g}, brokerage {settings.brokerage_bps:g}, STT "
            f"{settings.stt_bps:g}, fees {settings.fees_bps:g}) and {settings.borrow_bps:g} bps a "
            "day on its shorts. These costs are assumptions. "
            + (f"Trading is capped at {cap:g} units a day. " if cap else "Turnover is not capped. ")
            + f"It trades {TIMINGS[trade_at]}. Across all books, names that tied at the edge of "
            f"a leg shared {counted(int(leading['tied_positions'].sum()), 'position')}, and "
            f"{counted(int(leading['unpriced_positions'].sum()), 'position')} had no price the "
            "next day and earned nothing.",
            Table(
                "sharpe_ranks",
                "Net Sharpe ratios and ranks",
                "Mean over standard deviation of daily net P&L, annualised over 252 days and "
                "averaged over universes, with the rank in brackets. Costs and borrow are "
                "recomputed from each book's own trades. This is the paper's table 4.",
                results.sharpe_ranks,
                WHO
                | {"sharpe": "Base costs", "sharpe_half_cost": "Costs \N{MINUS SIGN}50%"}
                | {
                    "sharpe_high_cost": "Costs +50%",
                    f"sharpe_{other}": f"At the {other.replace('_', ' ')}",
                },
                page=_with_ranks(results.sharpe_ranks),
            ),
            *figures.pnl_figures(results),
            Table(
                "pnl",
                "Daily P&L in bps",
                "Traded is the sum of absolute weight changes, 4 at most. Intervals are 95%, "
                f"uncorrected for the number of rows. {largest} It adds the paper's bootstrap.",
                results.pnl,
                WHO
                | {"gross_bps": "Gross", "traded": "Traded", "net_bps": "Net"}
                | {"calibrated_low_bps..calibrated_high_bps": "Interval"}
                | {"other_bps": f"Net at the {other.replace('_', ' ')}"}
                | {"over_ridge_calibrated_low_bps..over_ridge_calibrated_high_bps": "Less ridge's"},
                decimals={"traded": 2},
                page=pnl_page[pnl_page["universe"] == settings.universes[-1]],
            ),
            Table(
                "deflated_sharpe",
                "Deflated Sharpe ratios of the five best books",
                "The confidence that a book's true net Sharpe ratio is above what the luckiest of "
                "all the books tried would show with no skill. It takes 0.95 to pass.",
                results.deflated,
                {"forecaster": "Forecaster", **CELL, "sharpe": "Sharpe", "trials": "Trials"}
                | {"luckiest_sharpe": "Luckiest", "deflated_sharpe": "Deflated"},
                decimals={"sharpe": 1, "luckiest_sharpe": 1},
                page=results.deflated.drop_duplicates("sharpe").nlargest(5, "sharpe"),
            ),
            _exposures(results, largest),
        ],
    )


def design(results: Results) -> Section:
    study, settings, cells = results.study, results.study.settings, results.cells
    dates = cells[-1].realized.index
    absent = sum(
        int((cell.universe - cell.realized.count(axis=1)).loc[cell.outcomes.index].sum())
        for cell in cells
    )
    undue = max(len(cell.realized) - len(cell.outcomes) for cell in cells)
    return Section(
        "Design and data",
        [
            f"The study tests {counted(len(dates), 'date')} from {dates[0]:%Y-%m-%d} to "
            f"{dates[-1]:%Y-%m-%d}, in {counted(study.universes['month'].nunique(), 'window')} of "
            f"{counted(settings.test_months, 'month')}. The {settings.train_months} months before "
            f"each window choose its names by mean daily {settings.liquidity}, scale its features "
            "and train its baselines; no training label reaches into the window. A name with no "
            f"close is left out of that date, which removed {counted(absent, 'forecast')} from "
            "each forecaster."
            + (f" Up to {counted(undue, 'date')} at the end had no outcome yet." if undue else ""),
            Table(
                "metrics",
                "Metrics and their tests",
                "This is the paper's table 3. A claim in words needs the larger of the Newey-West "
                "and equal-weighted cosine p-values to survive Holm's correction at 5%.",
                METRICS,
                {"metric": "Metric", "role": "Role", "test": "Test"}
                | {"null_hypothesis": "Null hypothesis", "table": "CSV file"},
            ),
            Table("universes", "Each window's names", "Most liquid first.", study.universes),
            Table(
                "forecasts",
                "Every forecast",
                "Realized is the adjusted return from the date's close to the horizon's.",
                accuracy.forecasts(cells),
            ),
            Table(
                "by_date",
                "Loss and dispersion by date",
                "The daily series behind the tests.",
                accuracy.by_date(cells),
            ),
            Table(
                "weights",
                "Every position",
                "Decided at the date's close and held through the next session.",
                trading.weights(results.books),
            ),
            Table(
                "pnl_daily",
                "Daily P&L and turnover",
                "For trades at the close and at the next open.",
                trading.daily(results.books),
            ),
        ],
    )


def _by_universe(
    name: str,
    title: str,
    how_to_read: str,
    rows: pd.DataFrame,
    cell: Callable[[Mapping[Any, Any]], str],
) -> Table:
    """A long table in its CSV file, and a column for each universe on the page."""
    columns = "U = " + rows["universe"].astype(str)
    page = _spread(rows, columns, [cell(row) for row in rows.to_dict("records")])
    return Table(name, title, how_to_read, rows, WHO | {c: c for c in columns}, page=page)


def _spread(rows: pd.DataFrame, columns: pd.Series, cells: list[str]) -> pd.DataFrame:
    texts = rows[list(WHO)].assign(column=columns, text=cells)
    wide = texts.pivot(index=list(WHO), columns="column", values="text")
    return rows[list(WHO)].drop_duplicates().join(wide, on=list(WHO))


def _each_to_its_margin(rows: pd.DataFrame) -> pd.DataFrame:
    """The measures differ in scale, so each row has its own number of decimals."""
    figures = rows[["difference", "ci_low", "ci_high"]].to_numpy()
    digits = [places((high - low) / 2) for _, low, high in figures]
    return rows.assign(
        gap=[number(gap, n) for (gap, _, _), n in zip(figures, digits, strict=True)],
        interval=[
            interval(low, high, n) for (_, low, high), n in zip(figures, digits, strict=True)
        ],
    )


def _star(row: Mapping[Any, Any]) -> str:
    return "*" if row["p_holm"] < 0.05 else ""


def _with_ranks(ranks: pd.DataFrame) -> pd.DataFrame:
    page = ranks.copy()
    for column in ranks.filter(like="sharpe").columns:
        pairs = zip(ranks[column], ranks[column.replace("sharpe", "rank")], strict=True)
        page[column] = [number(s, 1) + ("" if pd.isna(rank) else f" ({rank})") for s, rank in pairs]
    return page


def _exposures(results: Results, largest: str) -> Table:
    rows = results.exposures
    shown = rows[rows["universe"] == rows["universe"].max()]
    cells = [
        f"{number(b)} ({number(se)})" for b, se in zip(shown["beta"], shown["se"], strict=True)
    ]
    return Table(
        "exposures",
        "Factor exposures",
        "Betas of gross P&L, with Newey-West errors, on the largest universe's mean return and on "
        "long/short books sorted by 20-day momentum, 5-day reversal and 20-day volatility. The "
        f"CSV file adds each book's tilt: its longs' mean rank minus its shorts'. {largest}",
        rows,
        WHO | {factor: factor.capitalize() for factor in shown["factor"]},
        page=_spread(shown, shown["factor"], cells),
    )
