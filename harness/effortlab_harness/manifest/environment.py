"""Reading API keys from `.env` files."""

import io
from pathlib import Path

from dotenv import dotenv_values

from effortlab_harness.manifest.root import Manifest
from effortlab_harness.source import read_text


def dotenv_of(manifest: Manifest) -> dict[str, str]:
    """Read `.env` above the manifest, beside it and in this folder. The later ones win."""
    folder = Path(manifest.source).resolve().parent
    found: dict[str, str] = {}
    for path in (folder.parent / ".env", folder / ".env", Path(".env")):
        if path.is_file():
            values = dotenv_values(stream=io.StringIO(read_text(path, 2**20, "a .env file"), None))
            found.update({name: value for name, value in values.items() if value})
    return found
