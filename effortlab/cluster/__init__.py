"""`run --dask`: workers buy shards of what the store lacks, and every record comes home.

`client` lists, divides and stores. A `worker` has no store: it sends its calls, and posts their
records to the `mailbox` on the scheduler, which outlives both a lost worker and a killed client.
"""

from __future__ import annotations

import importlib.util
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from effortlab_harness.errors import InputError

if TYPE_CHECKING:
    from effortlab_harness.dispatch import Progress
    from effortlab_harness.runner import Options


__all__ = ["run_manifest_on"]


def run_manifest_on(
    address: str, manifest: Path, store: Path, options: Options, rehearse: bool
) -> Progress:
    if options.shard:
        raise InputError("--dask makes its own shards. Leave out --shard.")
    if not importlib.util.find_spec("distributed"):
        raise InputError('--dask needs Dask. Install it with: pip install "effortlab[dask]"')
    from effortlab.cluster.client import run_on_cluster
    from effortlab.project import Project

    runner = partial(run_on_cluster, address, rehearse=rehearse)
    # Resolved, because the workers have other working folders.
    return Project(manifest.resolve(), store, rehearse).run(options, runner=runner)
