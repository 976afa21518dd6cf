"""`effortlab read`."""

import codecs
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO, cast

import typer

from effortlab.commands.options import DEFAULT_STORE, StoreOption
from effortlab_harness.errors import InputError

if TYPE_CHECKING:
    from effortlab_harness.market import MarketData


def read(
    files: Annotated[
        list[Path], typer.Argument(help="Files, folders or globs, or a study's manifest.")
    ],
    news: Annotated[bool, typer.Option("--news", help="They hold news, not prices.")] = False,
    format: Annotated[
        Literal["summary", "csv"], typer.Option(help="csv prints every row as it was understood.")
    ] = "summary",
    column: Annotated[
        list[str] | None, typer.Option(help="MEANING=HEADER, as in close=Kurs. May be repeated.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="For dates like 01/02/2024.")
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="For numbers like 1,234.")
    ] = None,
    time_zone: Annotated[
        str | None,
        typer.Option(help="The exchange's zone; with --news, that of timestamps without one."),
    ] = None,
    basis: Annotated[
        Literal["as-traded", "split-adjusted", "adjusted"] | None,
        typer.Option(help="What the close is."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The code page of files that are not Unicode, as in cp1252.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Show how price or news files are understood, and what looks wrong."""
    from effortlab.output.terminal import escape_controls
    from effortlab_harness.market import (
        COLUMNS,
        clean,
        find_files,
        news_lines,
        price_files,
        price_lines,
        read_news,
        read_prices,
    )

    options = {
        "news_columns" if news else "columns": _mapping(column or []),
        "news_time_zone" if news else "time_zone": time_zone,
        "date_order": date_order,
        "decimal": decimal,
        "basis": basis,
        "encoding": encoding,
    }
    data, locations = _settings(
        files, news, {key: value for key, value in options.items() if value}
    )
    if news:
        stories = read_news(find_files(*locations), data)
        if format == "csv":
            rows = stories.rows[COLUMNS]
            _print_csv(
                rows.assign(published_at=[time.isoformat() for time in rows["published_at"]])
            )
        else:
            print(*map(escape_controls, news_lines(stories)), sep="\n")
        return
    prices = read_prices(price_files(data, *locations), data)
    panel = clean(prices, data)
    if format == "csv":
        _print_csv(prices.rows())
        for caution in panel.facts()["cautions"]:
            print(escape_controls(caution), file=sys.stderr)
    else:
        print(*map(escape_controls, price_lines(panel)), sep="\n")


def _mapping(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"--column {pair}: write it as MEANING=HEADER, such as close=Kurs.")
    return dict(pair.split("=", 1) for pair in pairs)


def _settings(
    files: list[Path], news: bool, options: dict[str, Any]
) -> tuple["MarketData", list[Path]]:
    """Lay the options over a manifest's settings, or over the defaults."""
    from pydantic import ValidationError

    from effortlab_harness.market import MarketData

    settings: dict[str, Any] = {"prices": files[0]}
    if files[0].suffix.lower() == ".toml":
        from effortlab_harness.studies import load_manifest

        study = load_manifest(files[0]).study
        location = study and (study.news if news else study.prices)
        if not study or not location:
            raise InputError(f"{files[0]}: names no {'news' if news else 'prices'} under [study].")
        settings = study.model_dump(include=set(MarketData.model_fields), exclude_unset=True)
        files = files[1:] or [Path(str(location))]
    try:
        return MarketData(**settings | options), files
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f'Option value "{problem["input"]}": {problem["msg"]}.') from None


def _print_csv(rows: Any) -> None:
    from effortlab_analysis import print_csv

    cells = rows.astype(object).where(rows.notna(), "")
    days = rows.select_dtypes(["datetime", "datetimetz"])
    cells[days.columns] = days.astype(str).where(days.notna(), "")
    # Bytes, because a console's own encoding may lack a headline's characters.
    sys.stdout.flush()
    out = codecs.getwriter("utf-8")(sys.stdout.buffer)
    print_csv(list(rows), cells.itertuples(index=False), cast("TextIO", out), _spelt)


def _spelt(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
