"""Where the bundled `prompts/` and `manifests/` are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries them inside this package; a checkout has them at its top.
_IN_WHEEL = _PACKAGE / "shipped_files"
_ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1]

PROMPTS = _ROOT / "prompts"
MANIFESTS = _ROOT / "manifests"
