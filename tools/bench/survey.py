"""Every command and public function, small and large, beside an earlier commit if one is named."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import effortlab
from tools.bench import commands, functions
from tools.bench.measure import Measure, is_slower
from tools.bench.race import compile_source, interpreter

_ROOT = Path(__file__).parents[2]

Times = dict[str, dict[tuple[str, str], list[Measure]]]
"""By name, and then by size and by who did it: now, before, or the floor."""


def survey(scratch: Path, against: str, rows: int, dates: int, runs: int, only: str) -> None:
    """The best of `runs`, at these sizes and a tenth.

    `only` is a pattern for the commands to time. If it matches "functions", all of those are timed.
    """
    compile_source()
    pythons = {"now": Path(sys.executable)} | ({"before": _install(against)} if against else {})
    times: Times = defaultdict(lambda: defaultdict(list))
    try:
        for _ in range(runs):
            with tempfile.TemporaryDirectory(dir=scratch) as name:
                found = itertools.chain(
                    commands.timings(Path(name), pythons, rows, dates, only),
                    _functions(Path(name), pythons) if re.search(only, "functions") else (),
                )
                for label, size, who, took in found:
                    times[label][size, who].append(took)
    finally:
        slower = _print(times)  # What was timed before a failure or an interrupt is still of use.
    if slower:
        raise SystemExit(f"\nOver 5% slower than {against}: {', '.join(slower)}.")


def _install(commit: str) -> Path:
    """The interpreter of an environment that has this commit of effortlab."""
    name = subprocess.check_output(["git", "rev-parse", "--short", commit], cwd=_ROOT, text=True)
    with tempfile.TemporaryDirectory() as source:
        archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
        subprocess.run(["tar", "x", "-C", source], input=archive, check=True)
        return interpreter(f"commit-{name.strip()}", source, "pytest", "psutil", "trustme")


def _functions(scratch: Path, pythons: dict[str, Path]) -> Iterator[commands.Timing]:
    """The interpreters take turns at each kind of input, and again while a call seems slower."""
    # Today's benchmark and its fixtures, without today's packages beside them.
    for folder in ("tools", "tests"):
        (scratch / folder).symlink_to(_ROOT / folder)
    untimed = {name for name in dir(effortlab) if name.islower()}
    for number in range(len(functions.INPUTS)):
        for timing in commands.again_while_slower(partial(_calls, scratch, pythons, number)):
            untimed.discard(timing[0][1:].partition("(")[0])
            yield timing
    if untimed:
        raise SystemExit(f"Not timed: {', '.join(sorted(untimed))}. Add to {functions.__file__}.")


def _calls(scratch: Path, pythons: dict[str, Path], number: int) -> Iterator[commands.Timing]:
    environment = os.environ | {"PYTHONPATH": str(scratch)}
    for who, python in pythons.items():
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            command = [python, "-P", "-m", functions.__name__, folder, str(number)]
            lines = subprocess.check_output(command, env=environment, cwd=scratch).splitlines()
        for label, size, seconds in map(json.loads, lines):
            yield label, size, who, Measure(seconds, 0, 0)


def _print(times: Times) -> list[str]:
    """Print the table, and return the names of what became slower."""
    print("| work | small, s | large, s | over its floor | peak MB | over before: small, large |")
    print("|---|--:|--:|--:|--:|--:|")
    slower = []
    for label, own in times.items():
        best = {key: min(took.seconds for took in each) for key, each in own.items()}
        sizes = [size for size in ("small", "large") if (size, "now") in best]
        changes = [(size, best[size, "now"], best.get((size, "before"))) for size in sizes]
        slower += [f"{label} ({size})" for size, *pair in changes if is_slower(*pair)]
        floor, peak = best.get(("large", "floor")), max(t.peak_mb for t in own[sizes[-1], "now"])
        cells = [
            label,
            *(f"{best[size, 'now']:.2f}" if size in sizes else "" for size in ("small", "large")),
            f"{best['large', 'now'] / floor:.1f}x" if floor else "",
            f"{peak:,.0f}" if peak else "",
            ", ".join(f"{now / before:.2f}" for _, now, before in changes if before),
        ]
        print(f"| {' | '.join(cells)} |")
    return slower
