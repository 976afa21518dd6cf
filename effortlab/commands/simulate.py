"""`effortlab simulate`: serving simulated providers."""

import contextlib
import json
import time
from typing import Annotated

import typer

from effortlab_harness.errors import InputError


def simulate(
    seed: Annotated[int, typer.Option(help="Decides the answers and the faults.")] = 0,
    faults: Annotated[
        str, typer.Option(help='A JSON object, such as {"latency_seconds": 2}.')
    ] = "{}",
) -> None:
    """Serve simulated providers on this machine until stopped. Prints their base URLs as JSON."""
    from effortlab_harness.simulator import PROVIDERS, Simulator

    try:
        simulator = Simulator(seed=seed, keep_calls=False, **json.loads(faults))
    except (TypeError, ValueError) as error:
        raise InputError(
            f'--faults takes a JSON object, such as {{"latency_seconds": 2}}: {error}'
        ) from None
    with simulator, contextlib.suppress(KeyboardInterrupt):
        print(json.dumps({name: simulator.base_url(name) for name in PROVIDERS}), flush=True)
        while True:
            time.sleep(3600)
