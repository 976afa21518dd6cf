"""Write the Python reference page from the signatures and docstrings of the public names."""

import subprocess
import sys
from pathlib import Path

import griffe

import effortlab

_ROOT = Path(__file__).parents[2]
_INTRODUCTION = """\
# Python reference

Every name in `effortlab`. [The guide](python.md) shows them in use.
"""


def page() -> str:
    loader = griffe.GriffeLoader(search_paths=[_ROOT, _ROOT / "analysis", _ROOT / "harness"])
    for package in ("effortlab", "effortlab_analysis", "effortlab_harness"):
        loader.load(package)
    entries = []
    for name in sorted(dir(effortlab), key=str.lower):
        public = getattr(effortlab, name)
        entries.append(_entry(name, loader.modules_collection[f"{public.__module__}.{name}"]))
    return "\n".join([_INTRODUCTION, *entries])


def _entry(name: str, defined: griffe.Function | griffe.Class) -> str:
    parts = [f"## `{name}`"]
    if isinstance(defined, griffe.Function):
        keyword = "async def" if "async" in defined.labels else "def"
        parts.append(f"```py\n{keyword} {_wrapped(defined.signature(return_type=True))}\n```")
    if defined.docstring:
        parts.append(defined.docstring.value)
    return "\n\n".join(parts) + "\n"


def _wrapped(signature: str) -> str:
    """The signature as ruff lays it out."""
    formatted = subprocess.run(
        [sys.executable, "-m", "ruff", "format", "--line-length", "88", "-"],
        input=f"def {signature}: ...",
        capture_output=True,
        check=True,
        encoding="utf-8",
    ).stdout
    return formatted.strip().removeprefix("def ").removesuffix(": ...")
