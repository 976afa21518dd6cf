"""Every command on a small and a large input, beside its floor if it has one.

A floor is DuckDB doing the least that the job needs. Dispatch has its own race, with peers.
`release` is timed by `batch-file`, and `fetch` not at all, since its time is Yahoo's.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from effortlab.testing import generate_market
from tools.bench.measure import EFFORTLAB, Measure, Running, measure
from tools.bench.server import serving
from tools.bench.study import write_study
from tools.bench.workload import write_manifest, write_rows

Command = tuple[object, ...]
Work = dict[str, tuple[Command, Command | None]]


def _command(line: str, *more: object) -> Command:
    return (*EFFORTLAB, *line.split(), *more)


def _python(code: str) -> Command:
    return (sys.executable, "-P", "-c", f"import effortlab; {code}")


def _duckdb(query: str, fetch: str = "fetchall", store: str = "cache.duckdb") -> Command:
    opened = f"duckdb.connect({store!r}, read_only={store != ':memory:'})"
    return (sys.executable, "-P", "-c", f"import duckdb; {opened}.execute({query!r}).{fetch}()")


def _start_up(line: str, folder: Path) -> float:
    """Until a server says where it listens."""
    running = Running(_command(line), folder, stdout=subprocess.PIPE)
    running.process.stdout.readline()
    seconds = time.time() - running.started_at
    running.process.terminate()
    running.process.communicate()
    return seconds


def _prompts(folder: Path, rows: int, url: str) -> Work:
    write_manifest(folder, write_rows(folder / "rows.jsonl", rows), url)
    counts = "SELECT state, count(*) FROM states GROUP BY ALL"
    digests = "SELECT bit_xor(hash(body)), bit_xor(hash(text)) FROM attempts"
    tables = "ATTACH 'cache.duckdb' AS s (READ_ONLY); ATTACH 'copy.duckdb' AS c; "
    tables += "COPY FROM DATABASE s TO c"
    return {
        "`plan`": (_command("plan bench.toml"), None),
        "`run`": (_command("run bench.toml"), None),
        "`run`, all cached": (_command("run bench.toml"), None),
        "`check`": (_command("check bench.toml"), None),
        "`status`": (_command("status"), _duckdb(counts)),
        "`sql`": (_command("sql", counts), _duckdb(counts)),
        "`show`": (_command("show q7"), _duckdb("FROM answers WHERE id = 'q7'")),
        **{
            f"`export` to {kind}": (
                _command(f"export bench.toml --out ours.{kind}"),
                _duckdb(f"COPY (FROM answers) TO 'floor.{kind}'"),
            )
            for kind in ("parquet", "csv", "jsonl")
        },
        "`answers()`": (_python("effortlab.answers('bench.toml')"), _duckdb("FROM answers", "df")),
        "`verify`": (_command("verify"), _duckdb(digests)),
        "`merge`": (
            _command("merge cache.duckdb --store merged.duckdb"),
            _duckdb(tables, store=":memory:"),
        ),
        "`compact`": (_command("compact"), None),
    }


def _study(folder: Path, dates: int) -> Work:
    write_study(folder, dates)
    days = pd.bdate_range(end="2024-12-31", periods=dates * 15 // 2).date
    prices = generate_market(names=200, start=days[0], end=days[-1]).prices
    prices.to_csv(folder / "prices.csv", index=False)
    return {
        "`read`, of 1,500 rows a date": (
            _command("read prices.csv"),
            _duckdb("FROM 'prices.csv'", "df", store=":memory:"),
        ),
        "`plan`": (_command("plan study.toml"), None),
        "`freeze`": (_command("freeze study.toml"), None),
        "`run --rehearse`": (_command("run study.toml --rehearse"), None),
        "`analyze`": (_command("analyze study.toml --rehearse"), None),
        "`power`": (_command("power study.toml --rehearse"), None),
        "`bundle`": (_command("bundle study.toml --rehearse --out study.zip"), None),
    }


def _table(title: str, sizes: dict[Path, Work], only: str) -> None:
    print(f"\n| {title} | small, s | large, s | growth | large over its floor | peak MB |")
    print("|---|--:|--:|--:|--:|--:|")
    (_, first), (large_folder, large_work) = sizes.items()
    for name in first:
        # The others read what the runs store.
        if not (name.startswith("`run") or re.search(only, name)):
            continue
        small, large = (measure(work[name][0], folder) for folder, work in sizes.items())
        floor: Measure | None = large_work[name][1] and measure(large_work[name][1], large_folder)
        ratio = f"{large.seconds / floor.seconds:.1f}x" if floor else ""
        print(
            f"| {name} | {small.seconds:.1f} | {large.seconds:.1f} "
            f"| {large.seconds / small.seconds:.1f}x | {ratio} | {large.peak_mb:,.0f} |",
            flush=True,
        )


def commands(scratch: Path, rows: int, dates: int, only: str) -> None:
    """Each at a tenth of these sizes, and at them. `only` is a pattern for the names to time."""

    def folder(name: str) -> Path:
        (scratch / name).mkdir()
        return scratch / name

    if rows:
        with serving() as server:
            sizes = {folder(f"rows-{size}"): size for size in (rows // 10, rows)}
            work = {place: _prompts(place, size, server.url) for place, size in sizes.items()}
            _table(f"{rows // 10:,} and {rows:,} prompts", work, only)
    if dates:
        sizes = {folder(f"dates-{size}"): size for size in (dates // 10, dates)}
        work = {place: _study(place, size) for place, size in sizes.items()}
        _table(f"a study of {dates // 10:,} and {dates:,} dates", work, only)
        for line in ("--help", "init", "demo", "demo --compare"):
            if re.search(only, line):
                print(f"`{line}`: {measure(_command(line), folder(line)).seconds:.1f} s")
        for line in ("simulate", "view --no-open --port 0 --rehearse"):
            if re.search(only, line):
                print(f"`{line}` starts in {_start_up(line, [*sizes][-1]):.1f} s")
