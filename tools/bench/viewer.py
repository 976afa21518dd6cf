"""The viewer on a million answers, and what watching costs a run."""

import http.client
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import duckdb

from tools.bench.measure import EFFORTLAB, Running, measure
from tools.bench.server import serving
from tools.bench.workload import write_manifest, write_rows

_ARMS = ("none", "low", "medium", "high")
_BOUGHT_ROWS = 2_500
_PAGES = {
    "the grid": ("/answers", {}),
    "runs": ("/", {}),
    "page 1,000 of it": ("/answers", {"page": 1000}),
    "by state, which waits for the index": ("/answers", {"state": "valid", "arm": "mock/low"}),
    "by an input field": ("/answers", {"field": "input.language", "value": "fr"}),
    "where arms disagree": ("/answers", {"disagree": 1}),
    "by cost": ("/answers", {"sort": "dearest"}),
    "one request": ("/request", {"id": "7-q1234"}),
    "SQL": ("/sql", {"q": "SELECT effort, sum(cost_usd) FROM attempts GROUP BY ALL"}),
    "text search": ("/answers", {"text": "a00123"}),
    "download of its matches": ("/answers.csv", {"text": "a00123"}),
}


def large_store(folder: Path, answers: int) -> None:
    """A real run of 10,000 answers, repeated in SQL under new ids and keys."""
    with serving() as server:
        rows = write_rows(folder / "rows.jsonl", _BOUGHT_ROWS)
        measure(
            (*EFFORTLAB, "run", write_manifest(folder, rows, server.url, efforts=_ARMS)), folder
        )
    renamed = {
        "wanted": ("key", "prompt_hash", "input_digest"),
        "attempts": ("key", "attempt"),
        "verdicts": ("key", "attempt"),
        "prompts": ("prompt_hash",),
        "inputs": ("digest",),
    }
    with duckdb.connect(folder / "cache.duckdb") as con:
        con.execute("SET enable_progress_bar = false")
        for table, columns in renamed.items():
            changes = [f"left(sha256(n || {name}), length({name})) AS {name}" for name in columns]
            if table == "wanted":
                changes += ["n || '-' || id AS id", f"input_row + n * {_BOUGHT_ROWS} AS input_row"]
            con.execute(f"CREATE OR REPLACE TEMP TABLE bought AS FROM log_{table}")
            copies = answers // (_BOUGHT_ROWS * len(_ARMS))
            for first in range(1, copies, 12):
                con.execute(
                    f"""INSERT INTO log_{table} SELECT bought.* REPLACE ({", ".join(changes)})
                    FROM range({first}, {min(first + 12, copies)}) AS copies(n), bought"""
                )


class _Viewer:
    def __init__(self, running: Running, address: str) -> None:
        self.running, self._address = running, urlsplit(address)

    def seconds(self, path: str, query: dict[str, object]) -> float:
        """Until the page itself comes, and not the one that asks to wait."""
        started, status = time.monotonic(), 202
        while status == 202:
            with closing(http.client.HTTPConnection(self._address.netloc)) as connection:
                connection.request("GET", f"{path}?{self._address.query}&{urlencode(query)}")
                reply = connection.getresponse()
                status, body = reply.status, reply.read()
        assert status == 200, body[-2000:]
        return time.monotonic() - started


@contextmanager
def _viewing(folder: Path) -> Iterator[_Viewer]:
    command = (*EFFORTLAB, "view", "--no-open", "--port", 0)
    running = Running(command, folder, stdout=subprocess.PIPE, text=True)
    try:
        yield _Viewer(running, running.process.stdout.readline().strip())
    finally:
        if running.process.returncode is None:
            running.process.terminate()


def pages(folder: Path) -> None:
    print("| page | first visit, s | later visits, s |\n|---|--:|--:|")
    with _viewing(folder) as viewer:
        for name, page in _PAGES.items():
            first, *later = (viewer.seconds(*page) for _ in range(4))
            print(f"| {name} | {first:.2f} | {statistics.median(later):.2f} |", flush=True)
    print(f"\nThe server and its workers peaked at {viewer.running.wait().peak_mb:,.0f} MB.")


def viewer(scratch: Path, answers: int) -> None:
    """Each page on a store of 2.5 KB replies."""
    large_store(scratch, answers)
    pages(scratch)


def watching(scratch: Path, requests: int, runs: int) -> None:
    """A run at full speed, alone and with the runs page updating itself as in a browser."""
    rows, times = write_rows(scratch / "rows.jsonl", requests), {False: [], True: []}
    with serving() as server:
        for number in range(2 * runs):
            folder, watched, ended = scratch / str(number), number % 2 == 1, threading.Event()
            folder.mkdir()
            with _viewing(folder) as viewer:

                def watch(viewer: _Viewer = viewer, ended: threading.Event = ended) -> None:
                    while not ended.wait(2):
                        viewer.seconds("/", {})

                watcher = threading.Thread(target=watch if watched else None)
                watcher.start()
                command = (*EFFORTLAB, "run", write_manifest(folder, rows, server.url))
                times[watched].append(measure(command, folder).seconds)
                ended.set()
                watcher.join()
    alone, watched = (statistics.median(times[key]) for key in (False, True))
    print(f"{alone:.1f} s alone and {watched:.1f} s watched: {watched / alone - 1:+.1%}. {times}")
