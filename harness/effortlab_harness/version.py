"""Which code is running."""

import functools
import hashlib
from importlib import metadata
from pathlib import Path


@functools.cache
def code_version() -> str:
    """The release, and a hash of the harness's source, which tells checkouts apart."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{metadata.version('effortlab')}+{digest.hexdigest()[:8]}"
