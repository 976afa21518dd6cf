"""Every public Python function on a small and a large input, in a process that has imported it.

`survey` runs this under each commit's interpreter, so it leaves out what that commit lacks.
"""

import asyncio
import inspect
import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import effortlab
from effortlab.testing import Simulator, generate_market
from effortlab_harness.simulator.tickets import generate_tickets
from tests.harness.studies.cohorts.forward.mornings import DAYS, Clock, ForwardFixture
from tests.simulated import set_key
from tools.bench.server import serving
from tools.bench.study import write_study
from tools.bench.workload import SCHEMA, write_manifest, write_rows

Calls = Iterator[tuple[str, tuple[object, ...], dict[str, object]]]
"""A function's name and arguments. What lies between two of them is not timed."""

_OF_BOOKS = (
    *("sharp_effects", "rank_ic_effects", "placebo_effects", "variance_split", "feature_tilts"),
    *("explained_effects", "skill_by_day", "leak_flags", "rival_effects"),
    *("cutoff_effects", "cutoff_skill"),
)
_OF_PROBES = ("recall_test", "unmasking_test", "skill_concentration")


def _prompts(rows: int) -> Calls:
    with serving() as server:
        file = write_rows(Path("rows.jsonl").absolute(), rows)
        manifest = write_manifest(Path(), file, server.url)
        yield "plan", (manifest,), {}
        yield "run", (manifest,), {}
        yield "run_async", (manifest, "async.duckdb"), {}
        yield "answers", (manifest,), {}
        yield "connect", (), {}
        model = {"provider": "compatible", "model": "mock", "name": "mock", "base_url": server.url}
        frame = pd.read_json(file, lines=True)
        yield "run_prompts", (frame, [model], "frame.duckdb"), {"schema": SCHEMA}
        for name in ("run_prompts_async", "stream_answers"):
            yield name, (frame, [model], f"{name}.duckdb"), {"schema": SCHEMA}
        for number in range(5):
            for label in ("run_prompts of one row", "run_prompts of one cached row"):
                yield label, (frame[number : number + 1], [model], "one.duckdb"), {"schema": SCHEMA}
    tickets = pd.read_csv(io.StringIO(generate_tickets(rows // 2)))
    model = {"provider": "openai", "model": "gpt-5.6-luna", "efforts": ["none", "low"]}
    template = "Which team takes this ticket? {{ ticket }}"
    yield "compare", (tickets, [model]), {"truth": "team", "template": template, "rehearse": True}


def _study(dates: int) -> Calls:
    manifest, rehearsed = write_study(Path(), dates), {"rehearse": True}
    effortlab.run(manifest, **rehearsed)
    for name in ("analyze", "power", "load_books", "load_probes"):
        yield name, (manifest,), rehearsed
    probes = effortlab.load_probes(manifest, **rehearsed)
    for name in _OF_BOOKS + _OF_PROBES:
        # Loaded anew, since books remember what earlier analyses worked out.
        books = effortlab.load_books(manifest, **rehearsed)
        yield name, (books, probes) if name in _OF_PROBES else (books,), {}
    yield "worth_calling", (effortlab.rival_effects(books),), {}


def _scores(dates: int) -> Calls:
    days = pd.bdate_range(end="2024-12-31", periods=dates).date
    prices = generate_market(names=200, start=days[0], end=days[-1]).prices
    noise = np.random.default_rng(0).normal(size=len(prices))
    yield "evaluate", (prices[["date", "ticker"]].assign(score=noise), prices), {}


def _forward(mornings: int) -> Calls:
    with pytest.MonkeyPatch.context() as patch, Simulator() as simulator:
        set_key(patch)
        runs = ForwardFixture(Path.cwd(), simulator, Clock(patch))
        for day in DAYS[:mornings]:
            runs.morning(day)
    for name in ("forward_results", "verify_chain"):
        yield name, (runs.manifest,), {}


def _series(length: int) -> Calls:
    rng = np.random.default_rng(0)
    series = rng.normal(size=length)
    for name in ("paired_effect", "newey_west", "ewc", "confidence_sequence"):
        yield name, (series,), {}
    yield "safe_to_stop", (effortlab.confidence_sequence(series),), {}
    yield "holm", (rng.uniform(size=length),), {}
    said = rng.choice(list("abc"), 100 * length)
    labels = pd.DataFrame({"said": said, "label": pd.Series(said[:300])}, index=range(len(said)))
    yield "estimate", (labels,), {"answer": "said", "label": "label"}


INPUTS: tuple[tuple[Callable[[int], Calls], int, str], ...] = (
    (_prompts, 30_000, "requests"),
    (_study, 400, "dates"),
    (_scores, 2_500, "dates of 200 stocks"),
    (_forward, 30, "mornings"),
    (_series, 10_000, "values"),
)


async def _finish(called: object) -> None:
    if inspect.isawaitable(called):
        await called
    else:
        async for _ in called:
            pass


def _seconds(calls: Callable[[int], Calls], size: int, folder: Path) -> Iterator[tuple[str, float]]:
    folder.mkdir(parents=True)
    with chdir(folder), redirect_stderr(io.StringIO()):
        for label, arguments, options in calls(size):
            if (name := label.split()[0]) in dir(effortlab):
                started = time.perf_counter()
                called = getattr(effortlab, name)(*arguments, **options)
                if inspect.isawaitable(called) or hasattr(called, "__aiter__"):
                    asyncio.run(_finish(called))
                yield label, time.perf_counter() - started


def main(scratch: Path, number: int) -> None:
    """Print a line of JSON for each call on one of the `INPUTS`. A first pass does the imports."""
    calls, large, unit = INPUTS[number]
    for size, amount in {"first": large // 10, "small": large // 10, "large": large}.items():
        for label, seconds in _seconds(calls, amount, scratch / size):
            name, _, detail = label.partition(" ")
            if size != "first":
                print(json.dumps([f"`{name}()` {detail or f'of {large:,} {unit}'}", size, seconds]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
