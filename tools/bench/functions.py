"""Every public Python function on a small and a large input, in a process that has imported it."""

import asyncio
import io
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr
from functools import partial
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


_INPUTS: tuple[tuple[Callable[[int], Calls], int, str], ...] = (
    (_prompts, 30_000, "requests"),
    (_study, 400, "dates"),
    (_scores, 2_500, "dates of 200 stocks"),
    (_forward, 30, "mornings"),
    (_series, 10_000, "values"),
)


def _seconds(calls: Callable[[int], Calls], size: int, folder: Path) -> dict[str, float]:
    folder.mkdir()
    seconds = {}
    with chdir(folder), redirect_stderr(io.StringIO()):
        for name, arguments, options in calls(size):
            call = partial(getattr(effortlab, name), *arguments, **options)
            started = time.perf_counter()
            asyncio.run(call()) if name == "run_async" else call()
            seconds[name] = time.perf_counter() - started
    return seconds


def functions(scratch: Path) -> None:
    """Each at a tenth of its size and at that size. A first pass does the lazy imports."""
    print("| function | large input | small, s | large, s | growth |\n|---|---|--:|--:|--:|")
    untimed = {name for name in effortlab.__all__ if name.islower()}
    for calls, size, unit in _INPUTS:
        _, small, large = (
            _seconds(calls, each, scratch / f"{calls.__name__}-{number}")
            for number, each in enumerate((size // 10, size // 10, size))
        )
        for name, seconds in large.items():
            figures = f"{small[name]:.3f} | {seconds:.3f} | {seconds / small[name]:.1f}x"
            print(f"| `{name}` | {size:,} {unit} | {figures} |", flush=True)
        untimed -= large.keys()
    if untimed:
        raise SystemExit(f"Not timed: {', '.join(sorted(untimed))}. Add each to {__name__}.")
