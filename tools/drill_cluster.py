"""The fault drill on a local Dask cluster, whose workers and client are killed again and again.

    python -m tools.drill_cluster --requests 20000 --kills 20

The simulator's ledger is the judge. Exits 1 if anything was lost, misfiled or bought twice.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

from effortlab.testing import Simulator
from tools.drill import CONCURRENCY
from tools.drill_account import KEY, is_refused
from tools.drill_audit import (
    EFFORTS,
    INPUT_PRICE,
    OUTPUT_PRICE,
    SCHEMA,
    Findings,
    answer,
    audit,
    prompt_of,
)
from tools.drill_troubles import RATES

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_PATIENCE_SECONDS = 600
_SETTLING_SECONDS = 0.5

Process = subprocess.Popen[bytes]


class Cluster:
    """A scheduler and its workers on loopback. Only the workers are given `environment`."""

    def __init__(self, folder: Path, workers: int, environment: Mapping[str, str]) -> None:
        self._folder, self._environment = folder, environment
        self._processes: list[Process] = []
        self.workers: list[Process] = []
        self._wanted = workers

    def __enter__(self) -> Self:
        file = self._folder / "scheduler.json"
        try:
            options = ("--port", "0", "--scheduler-file", str(file), *_LOOPBACK)
            scheduler = self.start("distributed.cli.dask_scheduler", *options)
            wait_until(lambda: file.exists() and file.read_bytes().endswith(b"}"), scheduler)
            self.address = json.loads(file.read_bytes())["address"]
            for _ in range(self._wanted):
                self.add_worker()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def add_worker(self) -> None:
        options = ("--no-nanny", "--nthreads", "1", "--local-directory", "scratch", *_LOOPBACK)
        module = "distributed.cli.dask_worker"
        self.workers.append(self.start(module, self.address, *options, **self._environment))

    def start(self, *command: str, **environment: str) -> Process:
        with (self._folder / "log.txt").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", *command],
                cwd=self._folder,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process


def wait_until(reached: Callable[[], bool], process: Process) -> bool:
    """False if the process ended first."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not reached():
        if process.poll() is not None:
            return False
        if time.monotonic() > deadline:
            raise TimeoutError("The drill has stalled.")
        time.sleep(0.01)
    return True


def write_job(folder: Path, simulator: Simulator, prompts: int) -> None:
    rows = ({"id": f"q{n}", "prompt": prompt_of(f"q{n}")} for n in range(prompts))
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    (folder / "reply.json").write_text(json.dumps(SCHEMA), encoding="utf-8")
    (folder / "drill.toml").write_text(
        f"""name = "drill"
        reasks = 10
        budget_usd = 1e6
        prompts = {{ file = "prompts.jsonl", schema = "reply.json" }}
        [[models]]
        name = "openai"
        provider = "openai"
        model = "gpt-5.6-luna"
        efforts = {json.dumps(EFFORTS)}
        base_url = "{simulator.base_url("openai")}"
        api_key_env = "DRILL_KEY"
        concurrency = {CONCURRENCY}
        price = {{ input = {INPUT_PRICE}, output = {OUTPUT_PRICE} }}
        """,
        encoding="utf-8",
    )


def drill(folder: Path, requests: int, kills: int, seed: int) -> Findings:
    draw, prompts = random.Random(seed), requests // len(EFFORTS)
    marks: list[int] = []
    victims: Counter[str] = Counter()
    not_refused = 0
    with (
        Simulator(seed=seed, answer=answer, keep_calls=False) as simulator,
        Cluster(folder, 2, KEY) as cluster,
    ):
        write_job(folder, simulator, prompts)
        simulator.set_faults(rates=RATES, latency_seconds=0.2, latency_spread_seconds=0.3)
        charges = simulator.ledger.charges
        command = ("effortlab", "run", "drill.toml", "--dask", cluster.address)
        client = cluster.start(*command)
        for kill in range(kills):
            due = len(charges) + draw.uniform(0.2, 1) * (requests - len(charges)) / (
                kills - kill + 2
            )
            if not wait_until(lambda due=due: len(charges) >= due, client):  # type: ignore[misc]
                break
            # The oldest worker is the likeliest to be at work.
            victim = "client" if kill % 3 == 1 else "worker"
            (client if victim == "client" else cluster.workers.pop(0)).kill()
            victims[victim] += 1
            time.sleep(_SETTLING_SECONDS)
            marks.append(len(charges))
            if victim == "client":
                not_refused += not is_refused(folder, cluster.address, "run", "drill.toml")
                client = cluster.start(*command)
            else:
                cluster.add_worker()
        if client.wait(_PATIENCE_SECONDS):
            log = (folder / "log.txt").read_text(encoding="utf-8", errors="replace")
            raise RuntimeError(f"The run exited with {client.returncode}:\n{log[-6000:]}")
        total = prompts * len(EFFORTS)
        found = audit(folder / "cache.duckdb", simulator.ledger, total, marks, CONCURRENCY)
    faults = found.faults | {"not refused while work was out": not_refused}
    return replace(found, kills_while=dict(victims), faults=faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        findings = drill(Path(folder), arguments.requests, arguments.kills, arguments.seed)
    print(json.dumps(asdict(findings), indent=2))
    return 1 if any(findings.faults.values()) or findings.kills < arguments.kills else 0


if __name__ == "__main__":
    sys.exit(main())
