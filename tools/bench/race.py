"""effortlab beside its rivals, on one job and one server, fresh and then fully cached."""

import compileall
import os
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from tools.bench.measure import EFFORTLAB, Measure, measure, megabytes
from tools.bench.server import serving
from tools.bench.workload import write_manifest, write_prompts

OURS, CEILING = "effortlab", "bare aiohttp"
_HERE = Path(__file__).parent
_ENVIRONMENTS = _HERE.parents[1] / ".tools" / "bench"
_RIVALS = {
    CEILING: ("bare", "aiohttp>=3.14"),
    "openai SDK + JSONL": ("sdk", "openai[aiohttp]>=3.76"),
    "lm-deluge": ("deluge", "lm-deluge>=0.0.168"),
    "flexllm": ("flex", "flexllm>=0.17.10"),
}


@dataclass
class Entry:
    command: list[object]
    fresh: list[Measure] = field(default_factory=list)
    cached: list[Measure] = field(default_factory=list)
    disk_mb: float = 0.0


def compile_source() -> None:
    """Compile today's code and its libraries, as is done for the others."""
    own = [_HERE.parents[1] / package for package in ("effortlab", "harness", "analysis")]
    for folder in *own, sysconfig.get_path("purelib"):
        compileall.compile_dir(folder, quiet=2)


def interpreter(name: str, *requirements: str) -> Path:
    """The interpreter of a rival's or a commit's own environment, made on first use."""
    folder, uv = _ENVIRONMENTS / name, os.environ.get("UV", "uv")
    if not (folder / "ready").exists():
        if not shutil.which(uv):
            sys.exit(f"{uv} was not found. Put uv on the PATH, or set UV to where it is.")
        subprocess.run([uv, "venv", "-q", "--clear", "--no-project", folder], check=True)
        install = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder]
        subprocess.run([*install, *requirements, "orjson", "uvloop"], check=True)
        (folder / "ready").touch()
    return folder / "bin" / "python"


def _median(measures: list[Measure], name: str) -> float:
    return statistics.median(getattr(one, name) for one in measures)


def race(
    scratch: Path, requests: int, runs: int, chart: Path | None, stream: bool, tls: bool, only: str
) -> None:
    """With --stream, each reply comes in 200 events. `only` is a pattern for the rivals."""
    prompts = write_prompts(scratch / "prompts.jsonl", requests)
    compile_source()
    authority = scratch / "authority.pem" if tls else None
    environment = os.environ | ({"SSL_CERT_FILE": str(authority)} if tls else {})
    with serving(streamed=stream, authority=authority) as server:
        manifest = write_manifest(scratch, prompts, server.url, stream=stream)
        entries = {OURS: Entry([*EFFORTLAB, "run", manifest])}
        for name, (script, requirement) in _RIVALS.items():
            if not re.search(only, name):
                continue
            command = [interpreter(script, requirement), _HERE / "peers" / f"{script}.py"]
            entries[name] = Entry([*command, server.url, prompts, *["stream"] * stream])
        # Not every rival's cache serves a streamed call.
        resumable = [OURS] if stream else [name for name in entries if name != CEILING]
        # The tools take turns, so that a busy minute on the machine hits them alike.
        for _ in range(runs):
            for name, entry in entries.items():
                folder = scratch / "run"
                folder.mkdir()
                os.sync()
                entry.fresh.append(measure(entry.command, folder, env=environment))
                assert server.counts()["requests"] == requests, f"{name} sent another number"
                entry.disk_mb = megabytes(folder)
                if name in resumable:
                    entry.cached.append(measure(entry.command, folder, env=environment))
                    assert server.counts()["requests"] == 0, f"{name} bought cached answers again"
                shutil.rmtree(folder)
    rates = {name: requests / _median(entry.fresh, "seconds") for name, entry in entries.items()}
    _print(entries, rates, requests, runs)
    if chart:
        _draw(rates, requests, chart)


def _print(entries: dict[str, Entry], rates: dict[str, float], requests: int, runs: int) -> None:
    print(f"{requests:,} requests, whole processes, medians of {runs} runs\n")
    print(
        "| tool | requests/s (range) | effortlab is | CPU ms each | peak MB | disk MB | cached s |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, entry in entries.items():
        each = sorted(requests / one.seconds for one in entry.fresh)
        cached = f"{_median(entry.cached, 'seconds'):.1f}" if entry.cached else ""
        print(
            f"| {name} | {rates[name]:,.0f} ({each[0]:,.0f} to {each[-1]:,.0f}) "
            f"| {rates[OURS] / rates[name]:.2f}x "
            f"| {1000 * _median(entry.fresh, 'cpu_seconds') / requests:.2f} "
            f"| {_median(entry.fresh, 'peak_mb'):,.0f} | {entry.disk_mb:,.0f} | {cached} |"
        )


def _draw(rates: dict[str, float], requests: int, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    names = sorted(rates, key=rates.get)
    colours = [{OURS: "#1f4e79", CEILING: "#d9d9d9"}.get(name, "#8c8c8c") for name in names]
    labels = [f"{name} (stores nothing)" if name == CEILING else name for name in names]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench"}):
        figure = Figure(figsize=(7, 2.4), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(labels, [rates[name] for name in names], color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set_xlabel(f"requests a second over {requests:,} requests, against a loopback mock")
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.1)
        figure.savefig(path, metadata={"Date": None})
