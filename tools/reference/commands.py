"""Write the commands' reference page from their own help."""

import subprocess
import sys

_INTRODUCTION = """\
# Commands

`effortlab COMMAND --help` prints the same text. Data goes to stdout, and progress to stderr. A
command exits 0 when it is done, 2 on bad input with nothing sent, and 3 when work is left.
"""


def page() -> str:
    written = subprocess.run(
        [sys.executable, "-m", "typer", "effortlab.cli", "utils", "docs", "--name", "effortlab"],
        capture_output=True,
        check=True,
        encoding="utf-8",
    ).stdout
    commands = written[written.index("\n## ") :]
    lines = [line for line in commands.splitlines() if not line.startswith("* `--help`")]
    return _INTRODUCTION + "\n".join(lines).rstrip() + "\n"
