"""Run a simulator in a process of its own, so that it and a run each have a core."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from effortlab_harness.errors import InputError


@contextmanager
def simulator_process(seed: int = 0, batches: Path | None = None) -> Iterator[dict[str, str]]:
    """Start a simulator and yield its base URLs. It ends with this process, however that ends."""
    command = [sys.executable, "-P", "-m", __name__, str(seed), str(batches or "")]
    # Ctrl-C is for the run, which still waits for its replies.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
    ) as process:
        assert process.stdout
        if not (addresses := process.stdout.readline()):
            raise InputError("The simulator did not start. The lines above say why.")
        yield json.loads(addresses)


def _serve(seed: str, batches: str) -> None:
    from effortlab_harness.simulator.server import PROVIDERS, Simulator

    folder = Path(batches) if batches else None
    with Simulator(seed=int(seed), folder=folder, keep_calls=False) as simulator:
        print(json.dumps({name: simulator.base_url(name) for name in PROVIDERS}), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
