"""What splitting a job costs, against the simulator on this machine.

Prints the wall and CPU seconds of one run, of its shards one after another, of merging them, and of
the same job on a local Dask cluster with two workers. The simulator's own work is left out.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from effortlab.testing import Simulator
from tools.drill_audit import EFFORTS, answer
from tools.drill_cluster import KEY, Cluster, write_job

SHARDS = 4


@contextmanager
def _timed(what: str) -> Iterator[None]:
    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, used = time.monotonic(), cpu()
    yield
    print(f"{what}: {time.monotonic() - wall:.1f} s, {cpu() - used:.1f} CPU-s", flush=True)


def shards(folder: Path, requests: int) -> None:
    """One job whole, in shards and on Dask."""
    with Simulator(answer=answer, keep_calls=False) as simulator:
        write_job(folder, simulator, requests // len(EFFORTS))
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in KEY.items()), "utf-8")

        def effortlab(*arguments: str) -> None:
            command = [sys.executable, "-m", "effortlab", *arguments]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        with _timed(f"{requests:,} requests in one run"):
            effortlab("run", "drill.toml", "--store", "whole.duckdb")
        with _timed(f"in {SHARDS} shards"):
            for index in range(SHARDS):
                effortlab("run", "drill.toml", "--shard", f"{index}/{SHARDS}")
        with _timed("merging them"):
            effortlab("merge", *(path.name for path in folder.glob("cache.shard-*.duckdb")))
        with (
            _timed("on Dask, with the cluster's start"),
            Cluster(folder, 2, KEY) as cluster,
            _timed("on Dask, once its scheduler is up"),
        ):
            effortlab("run", "drill.toml", "--dask", cluster.address, "--store", "dask.duckdb")
