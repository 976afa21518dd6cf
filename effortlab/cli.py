"""The command line. Exit codes: 0 done, 2 bad input with nothing sent, 3 stopped with work left."""

import gc
import importlib
import io
import signal
import sys
from typing import Annotated

import typer

from effortlab.output.terminal import escape_controls
from effortlab_analysis.errors import AnalysisError
from effortlab_harness.errors import InputError

# Each is the function of that name in the module of that name. Those modules import what is
# heavy inside their function, which keeps --help quick.
COMMANDS = (
    "demo",
    "init",
    "fetch",
    "read",
    "plan",
    "freeze",
    "check",
    "run",
    "status",
    "view",
    "show",
    "sql",
    "export",
    "analyze",
    "power",
    "bundle",
    "verify",
    "merge",
    "compact",
    "release",
    "simulate",
)

_INTERRUPTED = 130

app = typer.Typer(
    help="Ask language models at scale, pay for each answer once, and test whether more "
    "reasoning was worth its price.",
    add_completion=False,
    no_args_is_help=True,
    # Rich tracebacks can print local variables, and some of those hold API keys.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in COMMANDS:
    app.command(_name)(getattr(importlib.import_module(f"effortlab.commands.{_name}"), _name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"effortlab {metadata.version('effortlab')}")
        raise typer.Exit


@app.callback()
def _group(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Commands make objects by the million and few cycles, so the collector can run seldom.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A pipe on Windows would otherwise take only the local code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Until calls are in flight there is nothing to wait for, so SIGTERM acts as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="effortlab")
    except (InputError, AnalysisError) as error:
        print(escape_controls(str(error)), file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        from effortlab_harness.store import disk_fault

        if not (why := disk_fault(error)):
            raise
        print(escape_controls(f"Stopped, since {why}."), file=sys.stderr)
        sys.exit(2)
    except SystemExit as leaving:
        sys.exit(3 if leaving.code == _INTERRUPTED else leaving.code)
    finally:
        gc.freeze()  # Or it would walk every module once more on the way out.
