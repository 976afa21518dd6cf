"""effortlab against the simulator's Batch API and quotas, and against a real llama-server."""

import json
import os
import random
import shutil
import statistics
import time
import urllib.request
from pathlib import Path

from effortlab import connect
from effortlab_harness.simulator.server import Simulator
from tests.simulated import KEY_ENV, model, write_manifest
from tools.bench.measure import EFFORTLAB, Running, measure
from tools.bench.workload import answer

_RUN = (*EFFORTLAB, "run", "test.toml")


def batch_file(scratch: Path, requests: int = 20_000) -> None:
    """Collect one Batch result file of 200 MB."""

    def long_answer(_: object, rng: random.Random) -> str:
        return "".join(answer(rng) for _ in range(4))[:8500]

    kept, env = scratch / "provider", os.environ | KEY_ENV
    with Simulator(answer=long_answer, folder=kept, keep_calls=False, batch_progress=0) as provider:
        # With no usable answer yet, a small batch would go first.
        write_manifest(scratch, [model(provider, "openai")], prompts=requests)
        Running((*_RUN, "--limit", 1), scratch, env=env).wait(codes=(3,))
        batched = model(provider, "openai", delivery="batch", batch_requests=requests)
        write_manifest(scratch, [batched], prompts=requests)
        Running((*_RUN, "--detach"), scratch, env=env).wait(codes=(3,))
        released = _release_in_copy(scratch)
        provider.set_faults(batch_progress=1)
        while len(provider.ledger.charges) < requests:
            time.sleep(0.5)
        result = measure(_RUN, scratch, env=env)
        assert len(provider.ledger.charges) == requests
    size = max(path.stat().st_size for path in kept.rglob("*.jsonl")) / 1e6
    print(f"A file of {size:.0f} MB: collected in {result.seconds:.1f} s, {result.peak_mb:.0f} MB.")
    print(f"`release` of that batch: {released:.1f} s.")


def _release_in_copy(folder: Path) -> float:
    copy = shutil.copyfile(folder / "cache.duckdb", folder / "copy.duckdb")
    with connect(copy) as con:
        [(batch,)] = con.execute("SELECT batch FROM open_batches").fetchall()
    return measure((*EFFORTLAB, "release", batch, "--store", copy), folder).seconds


def quota(scratch: Path, seconds: int, per_minute: int = 6000) -> None:
    """A quota that is enforced second by second: stated, told in headers, or hidden."""
    cases = {"in the manifest": (per_minute, False), "in headers": (None, True)}
    cases["nowhere"] = None, False
    print("| the limit is stated | share of it reached | calls refused |\n|---|--:|--:|")
    for name, (stated, in_headers) in cases.items():
        folder = scratch / name
        folder.mkdir()
        with Simulator(
            requests_per_minute=per_minute,
            burst_seconds=1,
            quota_headers=in_headers,
            latency_seconds=0.2,
        ) as provider:
            models = [model(provider, "openai", requests_per_minute=stated)]
            write_manifest(folder, models, prompts=per_minute * seconds // 60)
            measure(_RUN, folder, env=os.environ | KEY_ENV)
        calls = provider.ledger.calls
        span = max(call.at for call in calls) - min(call.at for call in calls)
        # The allowance is full at the start, which is worth one more second.
        allowed = per_minute / 60 * (span + 1)
        refused = provider.ledger.statuses[429] / len(calls)
        print(f"| {name} | {len(provider.ledger.charges) / allowed:.1%} | {refused:.2%} |")


def slots(scratch: Path, requests: int = 80) -> None:
    """How full llama-server's slots stay. Run it under tools/local_model/serve.py --slots 4."""
    url = os.environ["EFFORTLAB_LLAMA_URL"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def busy() -> list[bool]:
        with direct.open(f"{url.removesuffix('/v1')}/slots") as reply:
            return [slot["is_processing"] for slot in json.load(reply)]

    count = len(busy())
    for concurrency in count, 2 * count:
        folder = scratch / str(concurrency)
        folder.mkdir()
        local = {"name": "local", "provider": "compatible", "model": "local", "base_url": url}
        local |= {"max_output_tokens": 48, "concurrency": concurrency}
        write_manifest(folder, [local], prompts=requests, reasks=0)
        running, samples = Running(_RUN, folder), []
        while not running.has_ended():
            samples.append(sum(busy()))
            time.sleep(0.05)
        running.wait()
        full = [place for place, sample in enumerate(samples) if sample == count]
        share = statistics.mean(samples[full[0] : full[-1] + 1]) / count
        print(f"{count} slots, concurrency = {concurrency}: {share:.1%} busy until work ran out.")
