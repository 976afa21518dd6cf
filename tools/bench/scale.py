"""effortlab at the edges: a million requests, thousands in flight, and a very slow run."""

import heapq
import itertools
import os
import random
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from effortlab_harness.store.layout import Layout
from tools.bench.measure import EFFORTLAB, Running, measure, megabytes, store_megabytes
from tools.bench.server import Server, latencies, serving
from tools.bench.workload import write_manifest, write_prompts


def _workspace(scratch: Path, name: str, requests: int, url: str, concurrency: int = 64) -> Path:
    folder = scratch / name
    folder.mkdir()
    write_manifest(folder, write_prompts(folder / "prompts.jsonl", requests), url, concurrency)
    os.sync()
    return folder


_RUN = (*EFFORTLAB, "run", "bench.toml")
_STATUS = (*EFFORTLAB, "status")


def _run_until(
    folder: Path, server: Server, wanted: int, at_first: Callable[[], None] = lambda: None
) -> tuple[Running, dict]:
    """Start a run, and return once the server has had so many requests, with its counts."""
    server.counts()
    running, total = Running(_RUN, folder), {"requests": 0, "bytes": 0, "first_at": None}
    while total["requests"] < wanted and not running.has_ended():
        time.sleep(0.1)
        counts = server.counts()
        if counts["first_at"] and not total["first_at"]:
            at_first()
        total["first_at"] = total["first_at"] or counts["first_at"]
        for name in "requests", "bytes":
            total[name] += counts[name]
    return running, total


def _wait_for_turn(folder: Path) -> float:
    time.sleep(random.random())
    started = time.monotonic()
    with Layout(folder / "cache.duckdb").exclusive_access():
        return time.monotonic() - started


def million(scratch: Path, requests: int) -> None:
    """Rate, memory and disk as the job grows, with `status` near each run's end; then a resume."""
    print("| requests | requests/s | peak MB | store MB | raw MB | `status` s, during and after |")
    print("|--:|--:|--:|--:|--:|--:|")
    early, waits = [], []

    def query_early(folder: Path) -> None:
        time.sleep(5)
        early.append(measure((*EFFORTLAB, "sql", "SELECT count(*) FROM states"), folder))

    with serving() as server:
        for count in (requests // 100, requests // 10, requests):
            folder = _workspace(scratch, str(count), count, server.url)
            wanted = count * 9 // 10 * (count == requests)
            running, sent = _run_until(folder, server, wanted, partial(query_early, folder))
            during = [measure(_STATUS, folder).seconds for _ in range(5 * (count == requests))]
            waits += [_wait_for_turn(folder) for _ in range(20 * (count == requests))]
            result, rest = running.wait(), server.counts()
            assert sent["requests"] + rest["requests"] == count
            status = f"{max(during):.2f}, {measure(_STATUS, folder).seconds:.2f}" if during else ""
            print(
                f"| {count:,} | {count / result.seconds:,.0f} | {result.peak_mb:,.0f} "
                f"| {store_megabytes(folder):,.0f} | {(sent['bytes'] + rest['bytes']) / 1e6:,.0f} "
                f"| {status} |",
                flush=True,
            )
            for path in folder.glob("cache.duckdb*"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for wanted in requests // 2, requests // 100:
            time.sleep(1)  # The killed run's last calls must not count as the next one's.
            running, sent = _run_until(folder, server, wanted)
            folders = psutil.Process(running.process.pid).children()
            running.process.kill()
            resumed = running.wait(codes=(-9,))
        psutil.wait_procs(folders, timeout=60)  # They outlive the run, and write to the folder.
    print(
        "\nKilled half done, it sent its first new request after "
        f"{sent['first_at'] - running.started_at:.1f} s, and peaked at {resumed.peak_mb:,.0f} MB.\n"
        f"`sql` took {early[0].seconds:.1f} s and {early[0].peak_mb:,.0f} MB while the input rows "
        f"awaited their fold.\nNear the end, a reader waited {statistics.mean(waits):.2f} s for "
        f"the fold on average, and {max(waits):.2f} s at most."
    )


def in_flight(scratch: Path, requests: int = 15_000, slots: int = 2500) -> None:
    """Replies that take 5 to 30 s, from a shell with the usual limit of 1,024 open files."""
    free_at = [0.0] * slots
    for seconds in itertools.islice(latencies(5, 30), requests):
        heapq.heapreplace(free_at, free_at[0] + seconds)

    def usual_limit() -> None:
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))

    with serving(5, 30) as server:
        folder = _workspace(scratch, "in-flight", requests, server.url, slots)
        result = measure(_RUN, folder, preexec_fn=usual_limit)
        assert server.counts()["requests"] == requests
    print(
        f"{requests:,} requests, {slots:,} in flight: {result.seconds:.1f} s against an ideal "
        f"{max(free_at):.1f} s, so {max(free_at) / result.seconds:.1%}; {result.peak_mb:.0f} MB."
    )


def slow_run(scratch: Path, hours: float = 2, speedup: int = 200) -> None:
    """Five answers a second for hours, on a clock that runs `speedup` times as fast."""
    requests = int(5 * 3600 * hours)
    hurried = (
        "from effortlab_harness.store import journal; from effortlab.cli import main;"
        f"journal.SEGMENT_SECONDS /= {speedup}; main()"
    )
    with serving() as server:
        fast = _workspace(scratch, "fast", requests, server.url)
        measure(_RUN, fast)
    with serving(64 / (5 * speedup), 64 / (5 * speedup)) as server:
        slow = _workspace(scratch, "slow", requests, server.url)
        measure((sys.executable, "-P", "-c", hurried, "run", "bench.toml"), slow)
    sizes = [megabytes(folder / "cache.duckdb") for folder in (slow, fast)]
    print(
        f"{requests:,} answers at 5 a second: {sizes[0]:.0f} MB, against {sizes[1]:.0f} MB at full "
        f"speed, so {sizes[0] / sizes[1]:.2f} times."
    )
