"""The drill's trials of the one account and of an expiring token, made between and during kills."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from effortlab_harness.atomic import replacing
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.layout import Layout

KEY = {"DRILL_KEY": "simulated-drill-key"}
WITH_TOKEN = ("openai", "deepseek")
"""These get their key from a command: one mostly by Batch, and one live."""


def command(folder: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-m", "effortlab", *map(str, arguments)],
        cwd=folder,
        env=os.environ | KEY,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def is_refused(folder: Path, cause: str, *arguments: str | Path) -> bool:
    done = command(folder, *arguments)
    if not (refused := done.returncode == 2 and cause in done.stderr):
        print(f"{arguments[0]} ended with {done.returncode}: {done.stderr[-500:]}", file=sys.stderr)
    return refused


def lone_copy_is_refused(folder: Path) -> bool:
    """Copy a killed run's database without its journal, and try to merge the copy."""
    layout = Layout(folder / "cache.duckdb")
    with tempfile.TemporaryDirectory(dir=folder) as elsewhere:
        with layout.exclusive_access():
            if not (layout.database.exists() and layout.segments()):
                return True
            copy = shutil.copy(layout.database, elsewhere)
        return is_refused(Path(elsewhere), "journal", "merge", copy, "--store", "other.duckdb")


def merge_and_remove(folder: Path, shard: Layout) -> None:
    done = command(folder, "merge", shard.database)
    if done.returncode:
        raise RuntimeError(f"The merge exited with {done.returncode}:\n{done.stderr}")
    with shard.exclusive_access():
        shard.database.unlink(missing_ok=True)
    for left in shard.journal, shard.work:
        shutil.rmtree(left, ignore_errors=True)


class Token:
    """A provider's key, in a file that the manifest's `api_key_command` prints."""

    def __init__(self, folder: Path, simulator: Simulator, provider: str) -> None:
        self._file, self._simulator, self._provider = (
            folder / f"{provider}.key",
            simulator,
            provider,
        )
        self._number = 0
        self.command = ["cat", self._file.name]
        self.expire()
        self.restore()

    def expire(self) -> None:
        """Refuse the token from now on, and have the command fail until `restore`."""
        self._file.unlink(missing_ok=True)
        self._number += 1
        self._simulator.set_faults(self._provider, api_key=self._key)

    def restore(self) -> None:
        with replacing(self._file) as draft:
            draft.write_text(self._key, encoding="ascii")

    @property
    def _key(self) -> str:
        return f"simulated-drill-token-{self._number}"
