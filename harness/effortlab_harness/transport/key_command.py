"""Runs a model's `api_key_command`. Nothing that it prints is repeated in a message."""

import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from effortlab_harness.errors import InputError

COMMAND_SECONDS = 60.0
_LOOK_SECONDS = 0.05


def fetch_token(
    command: Sequence[str],
    environment: Mapping[str, str],
    folder: Path,
    stop: threading.Event,
) -> str:
    """The token that a command prints. Raises `InputError`, and at once if `stop` is set."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=environment,
        )
    except (OSError, ValueError) as error:
        fault = f"cannot be started ({getattr(error, 'strerror', None) or error})"
    else:
        with process:
            try:
                output = _output(process, stop)
            finally:
                process.kill()
        token = (output or b"").decode(errors="replace").strip()
        if output is None:
            waited = f"did not end within {COMMAND_SECONDS:.0f} seconds"
            fault = "was interrupted" if stop.is_set() else waited
        elif process.returncode:
            fault = f"exited with status {process.returncode}"
        elif token and token.isascii() and token.isprintable():
            return token
        else:
            fault = "did not print one line with a token"
    raise InputError(f"api_key_command ({command[0]}) {fault}. Run it yourself to see why.")


def _output(process: subprocess.Popen[bytes], stop: threading.Event) -> bytes | None:
    """What the process printed, or None if it was not waited for to its end."""
    give_up = time.monotonic() + COMMAND_SECONDS
    while time.monotonic() < give_up and not stop.is_set():
        has_ended = process.poll() is not None
        try:
            return process.communicate(timeout=_LOOK_SECONDS)[0]
        except subprocess.TimeoutExpired as so_far:
            if has_ended:  # An agent that it started keeps the pipe open.
                return so_far.output or b""
    return None
