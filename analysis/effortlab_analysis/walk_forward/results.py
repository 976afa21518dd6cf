"""All of the study's numbers, computed once for the tables, the figures and the words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import duckdb
import pandas as pd

from effortlab_analysis.kept import Kept
from effortlab_analysis.walk_forward import accuracy, hypotheses, trading
from effortlab_analysis.walk_forward.data import Study, load_study
from effortlab_analysis.walk_forward.forecasts import Cell, walk_forward


@dataclass(frozen=True, slots=True)
class Results:
    """Every table of a walk-forward study."""

    study: Study
    cells: Sequence[Cell]
    books: Sequence[trading.Book]
    ranking: pd.DataFrame
    dm_pairs: pd.DataFrame
    directions: pd.DataFrame
    spa: pd.DataFrame
    slopes: pd.DataFrame
    contrasts: pd.DataFrame
    pnl: pd.DataFrame
    sharpe_ranks: pd.DataFrame
    deflated: pd.DataFrame
    exposures: pd.DataFrame

    def largest(self, horizon: int) -> Cell:
        return [cell for cell in self.cells if cell.horizon == horizon][-1]


def compute(
    con: duckdb.DuckDBPyConnection,
    run: str,
    progress: Callable[[str], None],
    kept: Kept,
) -> Results:
    """Load a run, fit its baselines, and make every test and backtest."""
    study = load_study(con, run)
    cells = walk_forward(con, study, progress, kept)
    progress("Resampling for the test of superior predictive ability")
    spa = accuracy.superiority(cells, study.settings.resamples, study.settings.seed, kept)
    progress("Running the backtests")
    books = trading.trade(study, cells)
    pnl = trading.profit_and_loss(study, books)
    progress("Comparing the forecasters")
    return Results(
        study=study,
        cells=cells,
        books=books,
        ranking=accuracy.ranking(cells),
        dm_pairs=accuracy.diebold_mariano_pairs(cells),
        directions=accuracy.directions(cells),
        spa=spa,
        slopes=hypotheses.slopes(study, cells),
        contrasts=hypotheses.contrasts(study, cells, books),
        pnl=pnl,
        sharpe_ranks=trading.sharpe_ranks(study, pnl),
        deflated=trading.deflated(books),
        exposures=trading.exposures(study, books),
    )
