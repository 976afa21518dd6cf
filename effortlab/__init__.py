"""Ask language models at scale, and test whether more reasoning was worth its price.

The public names are listed in `__init__.pyi`, where editors and type checkers see them. Each is
imported when it is first used, so that the command line starts quickly.
"""

import ast
import importlib
from pathlib import Path

_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    for alias in statement.names
}
__all__ = sorted(_HOMES)


def __getattr__(name):
    if name not in _HOMES:
        raise AttributeError(f"effortlab has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__():
    return __all__
