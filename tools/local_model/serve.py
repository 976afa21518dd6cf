"""Run a command while llama-server serves the installed model on a free loopback port.

Usage: python tools/local_model/serve.py [--slots N] [--threads N] COMMAND...

The command finds the base URL in EFFORTLAB_LLAMA_URL, and its exit code becomes this script's.
think.jinja opens a thinking block when asked to. That drives the server's real reasoning fields,
but this model does not reason: it tests the wire format and nothing more.
"""

import argparse
import http.client
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from install import SERVER, SIZE, model_file

HOST = "127.0.0.1"
SLOT_TOKENS = 8192
START_SECONDS = 120


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def comes_up(server: subprocess.Popen[bytes], port: int) -> bool:
    """The server refuses connections at first, then answers 503 until the model is loaded."""
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            try:
                connection.request("GET", "/health")
                if connection.getresponse().status == 200:
                    return True
            except OSError:
                pass
        time.sleep(0.2)
    return False


@contextmanager
def serving(model: Path, slots: int = 1, threads: int = 1) -> Iterator[str]:
    """Serve a model, and yield its base URL."""
    port = free_port()
    flags = {
        "--model": model,
        "--host": HOST,
        "--port": port,
        "--threads": threads,
        "--parallel": slots,
        "--ctx-size": slots * SLOT_TOKENS,
        "--chat-template-file": Path(__file__).with_name("think.jinja"),
    }
    arguments = [str(word) for flag in flags.items() for word in flag]
    # Python's default for SIGTERM skips `finally`, which would leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen([SERVER, "--offline", *arguments], stdout=log, stderr=log)
        try:
            if not comes_up(server, port):
                log.seek(0)
                sys.exit(f"llama-server did not start:\n{log.read().decode(errors='replace')}")
            yield f"http://{HOST}:{port}/v1"
        finally:
            server.kill()
            server.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description="Run a command with a real local model up.")
    parser.add_argument("--slots", type=int, default=1, help="requests served at once")
    parser.add_argument("--threads", type=int, default=1, help="keep 1 where cores are shared")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("name the command to run")
    if not (SERVER.exists() and model_file(SIZE).exists()):
        sys.exit(f"No model is installed. Run {Path(__file__).with_name('install.py')} first.")
    with serving(model_file(SIZE), options.slots, options.threads) as url:
        environment = os.environ | {"EFFORTLAB_LLAMA_URL": url}
        return subprocess.run(options.command, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
