"""The Python API for forward runs. Each morning's buying is `effortlab.run`, as for any study."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from effortlab.api import STORE
from effortlab.running import ManifestLike, open_run

if TYPE_CHECKING:
    from effortlab_analysis.cohorts.data.chain import Chain
    from effortlab_analysis.cohorts.forward.looks import Forward


def forward_results(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> Forward:
    """A forward run so far: its mornings, its confidence sequences, and `safe_to_stop`."""
    from effortlab_analysis.cohorts.data.chain import require_forward
    from effortlab_analysis.cohorts.data.study import load_study
    from effortlab_analysis.cohorts.forward.looks import look

    with open_run(manifest, store, rehearse) as (con, name):
        require_forward(con, name)
        return look(load_study(con, name))


def verify_chain(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> Chain:
    """Hash a forward run's record again: its `head`, whether it is `intact`, and what counts."""
    from effortlab_analysis.cohorts.data.chain import read_chain

    with open_run(manifest, store, rehearse) as (con, name):
        return read_chain(con, name)
