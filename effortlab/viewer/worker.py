"""Work on the store, each piece in a process of its own.

Such a process can be ended at any moment, gives all its memory back, and holds the database only
while it lives, so that a run can go on folding its journal.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import duckdb

from effortlab_analysis.errors import AnalysisError
from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, connect

P = ParamSpec("P")
T = TypeVar("T")

MEMORY_MB = 300
"""What DuckDB may use in a worker. It puts the rest on disk."""
_NICENESS = 10


def open_store(store: Path, *, lean: bool = False, memory_mb: int = MEMORY_MB) -> Connection:
    """Connect as the viewer always does: in little memory, and leaving nothing beside the file."""
    return connect(store, lean=lean, memory_mb=memory_mb, creates=False)


async def in_process(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a module's function in a new process. Cancelling this kills that."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # Ctrl-C is for the server, which then ends its workers.
        process_group=0,
    )
    try:
        output, _ = await process.communicate(pickle.dumps((function, args, kwargs)))
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if not output:
        raise InputError(
            "Reading the store ended early. The terminal of `effortlab view` may say why."
        )
    result = pickle.loads(output)
    if isinstance(result, InputError):
        raise result
    return cast("T", result)


def _main() -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)
    channel, sys.stdout = sys.stdout.buffer, sys.stderr
    function, args, kwargs = pickle.load(sys.stdin.buffer)
    try:
        result = function(*args, **kwargs)
    except (InputError, AnalysisError, duckdb.Error) as error:
        result = InputError(str(error))
    except MemoryError:
        result = InputError("That needs more memory than the viewer allows. Use `effortlab sql`.")
    pickle.dump(result, channel)
    channel.close()


if __name__ == "__main__":
    _main()
