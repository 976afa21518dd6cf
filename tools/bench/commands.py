"""Every command on a small and a large input, beside its floor if it has one.

A floor is DuckDB doing the least that the job needs. Dispatch has its own race, with peers.
`release` is timed by `batch-file`, and `fetch` not at all, since its time is Yahoo's.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from effortlab.testing import generate_market
from tools.bench.measure import EFFORTLAB, Measure, Running, is_slower, measure
from tools.bench.server import serving
from tools.bench.study import write_study
from tools.bench.workload import write_manifest, write_rows

Command = tuple[object, ...]
Work = dict[str, tuple[Command, Command | None]]
Timing = tuple[str, str, str, Measure]
"""What was timed, its size, who did it, and what it took."""


def _command(line: str, *more: object) -> Command:
    return (*EFFORTLAB, *line.split(), *more)


def _python(code: str) -> Command:
    return (sys.executable, "-P", "-c", f"import effortlab; {code}")


def _duckdb(query: str, fetch: str = "fetchall", store: str = "cache.duckdb") -> Command:
    opened = f"duckdb.connect({store!r}, read_only={store != ':memory:'})"
    return (sys.executable, "-P", "-c", f"import duckdb; {opened}.execute({query!r}).{fetch}()")


def _start_up(command: Command, folder: Path) -> Measure:
    """Until a server says where it listens."""
    running = Running(command, folder, stdout=subprocess.PIPE)
    running.process.stdout.readline()
    seconds = time.time() - running.started_at
    running.process.terminate()
    running.process.communicate()
    return Measure(seconds, 0, 0)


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
        "`export` to openai-batch": (
            _command("export bench.toml --format openai-batch --out ours.batch.jsonl"),
            None,
        ),
        "`view` starts": (_command("view --no-open --port 0"), None),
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
        "`plan` of a study": (_command("plan study.toml"), None),
        "`freeze`": (_command("freeze study.toml"), None),
        "`run --rehearse`": (_command("run study.toml --rehearse"), None),
        "`analyze`": (_command("analyze study.toml --rehearse"), None),
        "`power`": (_command("power study.toml --rehearse"), None),
        "`bundle`": (_command("bundle study.toml --rehearse --out study.zip"), None),
    }


_WITHOUT_INPUT: Work = {
    f"`{line}`": (_command(line), None)
    for line in ("--help", "init", "demo", "demo --compare", "demo --cascade")
} | {"`simulate` starts": (_command("simulate"), None)}


_ONLY_ONCE = {
    *("`run`", "`run --rehearse`", "`freeze`", "`merge`", "`compact`", "`init`"),
    *("`demo`", "`demo --compare`", "`demo --cascade`"),
}
"""These would find their work done. Any other that seems slower is tried again, to be sure."""
_MOST_TRIES = 3


def again_while_slower(attempt: Callable[[], Iterator[Timing]]) -> Iterator[Timing]:
    """Repeat an attempt while the best of any of its times is slower than the earlier commit's."""
    best: dict[str, dict[tuple[str, str], float]] = {"now": {}, "before": {}}
    for _ in range(_MOST_TRIES):
        for label, size, who, took in attempt():
            best[who][label, size] = min(took.seconds, best[who].get((label, size), took.seconds))
            yield label, size, who, took
        if not any(is_slower(now, best["before"].get(key)) for key, now in best["now"].items()):
            return


def _take_turns(
    label: str, size: str, command: Command, pythons: dict[str, Path], copies: dict[str, str]
) -> Iterator[Timing]:
    for who, python in pythons.items():
        os.sync()
        timed = _start_up if label.endswith("starts") else measure
        try:
            yield label, size, who, timed((python, *command[1:]), Path(copies[who]))
        except SystemExit:
            if who == "now":
                raise  # An earlier commit may lack the command.


def _time(
    folder: Path, work: Work, size: str, pythons: dict[str, Path], only: str
) -> Iterator[Timing]:
    """Each interpreter gets a copy of the folder, and they take turns at each command."""
    copies = {who: shutil.copytree(folder, f"{folder}-{who}") for who in pythons}
    time.sleep(2)  # A file that was saved an instant ago is not trusted to stay as it is.
    for label, (command, floor) in work.items():
        # The others read what the runs store.
        if not (label.startswith("`run") or re.search(only, label)):
            continue
        attempt = partial(_take_turns, label, size, command, pythons, copies)
        yield from attempt() if label in _ONLY_ONCE else again_while_slower(attempt)
        if floor and size == "large":
            yield label, size, "floor", measure(floor, Path(copies["now"]))


def timings(
    scratch: Path, pythons: dict[str, Path], rows: int, dates: int, only: str
) -> Iterator[Timing]:
    """Time each command under each interpreter, at these sizes and at a tenth of them."""
    with serving() as server:
        kinds = [(partial(_prompts, url=server.url), rows), (_study, dates)]
        for number, (make, count) in enumerate(kinds):
            for size, amount in {"small": count // 10, "large": count}.items() if count else ():
                (folder := scratch / f"{size}-{number}").mkdir()
                yield from _time(folder, make(folder, amount), size, pythons, only)
    (folder := scratch / "empty").mkdir()
    yield from _time(folder, _WITHOUT_INPUT, "small", pythons, only)
