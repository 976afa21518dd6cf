"""The kinds of work, each in a folder that joins its job in the harness to its analysis.

This is the only place that asks which kind a manifest or a stored run is. A folder is imported
when it is needed: a study needs pandas, and a file of prompts must not wait for it.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from effortlab.designs.base import Design

_BY_DESIGN = {"prompts": "prompts", "cohorts": "cohorts", "walk-forward": "walk_forward"}
_BY_SECTION = ("cascade", "compare")
"""Sections that stand beside `[prompts]`. The first that is there names the folder."""


def design_for(design: str, sections: Mapping[str, Any]) -> type[Design]:
    """Choose the class for a manifest's or a stored run's `design` and top-level settings."""
    folder = next((name for name in _BY_SECTION if sections.get(name)), _BY_DESIGN[design])
    chosen: type[Design] = import_module(f"{__name__}.{folder}").DESIGN
    return chosen
