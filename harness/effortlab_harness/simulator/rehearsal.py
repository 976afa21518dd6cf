"""Point a manifest at a simulator of its own, so that it runs for free."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from effortlab_harness.manifest.model import Model
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.simulator.process import simulator_process

_KEY_VARIABLE = "EFFORTLAB_SIMULATOR_KEY"
ENVIRONMENT = {_KEY_VARIABLE: "simulated"}
"""All that a rehearsal may see of the environment, so that no real key can leave."""
M = TypeVar("M", bound=Manifest)


@contextmanager
def rehearsed(manifest: M, batches: Path | None = None) -> Iterator[M]:
    """Yield `manifest` with every model pointed at a simulator, and nothing to wait for.

    With a folder for `batches`, a later rehearsal can collect those that this one leaves open.
    """
    with simulator_process(batches=batches) as base_urls:
        models = tuple(_stand_in(model, base_urls[model.host.format]) for model in manifest.models)
        yield manifest.model_copy(update={"models": models})


def _stand_in(model: Model, base_url: str) -> Model:
    urls = (model.base_url,) if isinstance(model.base_url, str) else model.base_url or ()
    # The port differs each time, so the identity comes from the endpoint that is stood in for.
    identity = model.identity or " ".join((model.provider, *urls[:1]))
    return model.model_copy(
        update={
            "identity": identity if identity.startswith("simulated") else f"simulated {identity}",
            "base_url": base_url,
            # A server that was known by its address keeps its quirks at the new one.
            "server": model.served_by,
            "api_key_env": _KEY_VARIABLE,
            "api_key_command": (),
            "header_env": {},
            "poll_seconds": 0.1,
            "requests_per_minute": None,
            "tokens_per_minute": None,
            "off_peak_only": False,
        }
    )
