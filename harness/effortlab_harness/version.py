"""Which code is running."""

import functools
import hashlib
import os
from importlib import metadata
from io import FileIO
from pathlib import Path


@functools.cache
def code_version() -> str:
    """The release, and a hash of the harness's source, which tells checkouts apart."""
    digest = hashlib.sha256()
    # Plain strings, since every run waits for this, and `Path.rglob` takes three times as long.
    for folder, _, names in sorted(os.walk(Path(__file__).parent)):
        for name in sorted(name for name in names if name.endswith(".py")):
            with FileIO(f"{folder}/{name}") as file:
                digest.update(file.read())
    return f"{metadata.version('effortlab')}+{digest.hexdigest()[:8]}"
