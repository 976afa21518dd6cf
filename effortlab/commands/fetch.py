"""`effortlab fetch`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, StoreOption
from effortlab_harness.errors import InputError


def fetch(
    start: Annotated[datetime, typer.Option(formats=["%Y-%m-%d"], help="The first day.")],
    tickers: Annotated[list[str] | None, typer.Argument(help="Yahoo's symbols.")] = None,
    file: Annotated[
        Path | None, typer.Option(help="A table with a ticker column, or a .txt list.")
    ] = None,
    end: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], help="The last day; the latest finished one if left out."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="A .parquet or .csv file.")] = Path("prices.parquet"),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Download daily prices from Yahoo, through yfinance."""
    from effortlab_harness.market import download, save, tickers_in

    wanted = " ".join(tickers or ()).replace(",", " ").split() + (tickers_in(file) if file else [])
    if not wanted:
        raise InputError(
            "No tickers. Name them, as in: effortlab fetch AAPL MSFT --start 2020-01-01"
        )
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"{out}: fetch writes .parquet or .csv. Change --out.")
    if out.exists() and not overwrite:
        raise InputError(
            f"{out} exists, and a fresh download shifts adjusted prices, which changes a study's "
            "requests. Choose another --out, or add --overwrite."
        )
    got = download(wanted, start.date(), end.date() if end else None)
    save(got.rows, out)
    print(f"{out}: {len(got.rows):,} bars of {got.rows['ticker'].nunique():,} tickers.")
    if got.short:
        print(f"Prices end early for {', '.join(got.short)}.", file=sys.stderr)
    if got.missing:
        print(
            f"No prices came for {', '.join(got.missing)}. Yahoo drops delisted stocks and limits "
            "requests: check the symbols, or try again with --overwrite.",
            file=sys.stderr,
        )
        raise typer.Exit(3)
