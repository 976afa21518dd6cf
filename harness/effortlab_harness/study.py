"""What a study brings to the store and to `status`, which themselves know none by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Study:
    """Plain values only, so that reading a store imports no study's code."""

    design: str
    """As in `Manifest.design` and the `design` column of `runs`."""
    sql: tuple[Path, ...] = ()
    """Its tables and views, defined in this order after the store's own."""
    status_views: Mapping[str, str] = field(default_factory=dict)
    """Fields of `status`, each with the view that holds at most one row for a `run`."""
