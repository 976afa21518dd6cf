"""Serve until stopped, after printing the base URLs as JSON."""

import argparse
import contextlib
import json
import time

from effortlab_harness.simulator.server import PROVIDERS, Simulator

parser = argparse.ArgumentParser(prog="python -m effortlab_harness.simulator", description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--faults", type=json.loads, default={}, help='such as {"latency_seconds": 2}')
arguments = parser.parse_args()
try:
    simulator = Simulator(seed=arguments.seed, keep_calls=False, **arguments.faults)
except (TypeError, ValueError) as error:
    parser.error(f"--faults: {error}")

with simulator, contextlib.suppress(KeyboardInterrupt):
    print(json.dumps({name: simulator.base_url(name) for name in PROVIDERS}), flush=True)
    while True:
        time.sleep(3600)
