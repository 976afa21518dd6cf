"""A generated study and the two papers' own, rehearsed against the simulator."""

import re
import shutil
from pathlib import Path

import pandas as pd

from effortlab_harness.shipped import MANIFESTS
from effortlab_harness.simulator.market import generate_market
from tools.bench.measure import EFFORTLAB, Measure, measure

_NAME = "study.toml"
_PAPER = MANIFESTS / "price-of-thought.toml"
_FORMATION_DATES = 241
_HEAD = "| study | plan s | run s | analyze s | peak MB of run, analyze |\n|---|--:|--:|--:|--:|"


def write_study(folder: Path, dates: int) -> Path:
    """A cohort study of 50 generated stocks, with an audit and probes, to be rehearsed."""
    days = pd.bdate_range(end="2024-12-31", periods=300 + dates + 6).date
    generate_market(names=100, start=days[0], end=days[-1]).write(folder / "data")
    path = folder / "study.toml"
    path.write_text(
        f"""name = "study"
[[models]]
name = "gpt"
provider = "openai"
model = "gpt-5.6-luna"
efforts = ["none", "low"]
knowledge_cutoff = {days[300 + dates // 2]}
[study]
design = "cohorts"
prices = "data/prices.parquet"
news = "data/news.parquet"
companies = "data/companies.csv"
conditions = ["numerical", "identifiable", "masked"]
start = {days[300]}
end = {days[-7]}
eligible = 60
active = 50
[study.audit]
dates = {dates // 5}
clusters = {max(dates // 40, 1)}
[probes]
recall = true
unmask = true
dates = {max(dates // 4, 10)}
""",
        encoding="utf-8",
    )
    return path


def _time(label: str, folder: Path) -> tuple[Measure, Measure]:
    plan = measure((*EFFORTLAB, "plan", _NAME), folder)
    run = measure((*EFFORTLAB, "run", _NAME, "--rehearse"), folder)
    analyze = measure((*EFFORTLAB, "analyze", _NAME, "--rehearse"), folder)
    print(
        f"| {label} | {plan.seconds:.1f} | {run.seconds:.0f} | {analyze.seconds:.1f} "
        f"| {run.peak_mb:,.0f}, {analyze.peak_mb:,.0f} |",
        flush=True,
    )
    return run, analyze


def paper(scratch: Path, data: Path | None) -> None:
    """The shipped manifest on a folder with prices.parquet, news.parquet and companies.csv."""
    if data is None:
        raise SystemExit("Name the folder with --data.")
    shutil.copytree(data, scratch / "data")
    text = _PAPER.read_text(encoding="utf-8")
    (scratch / _NAME).write_text(
        text.replace("[study]", '[study]\njumps = "keep"'), encoding="utf-8"
    )
    print(_HEAD)
    _time("the paper's size", scratch)


def walk_forward(scratch: Path, prices: Path | None, months: int) -> None:
    """The shipped manifest over its first months, on a file of NIFTY prices."""
    if prices is None:
        raise SystemExit("Name the file with --prices.")
    (scratch / "data").mkdir()
    shutil.copyfile(prices, scratch / "data" / "nifty.parquet")
    end = pd.Timestamp("2024-01-01") + pd.offsets.MonthEnd(months)
    text = (MANIFESTS / "when-reasoning-fails.toml").read_text(encoding="utf-8")
    (scratch / _NAME).write_text(
        re.sub("^end = .*", f"end = {end.date()}", text, flags=re.M), encoding="utf-8"
    )
    print(_HEAD)
    _time(f"walk-forward, {months} months", scratch)
    _time("the same again", scratch)


def tenfold(scratch: Path, times: int = 10) -> None:
    """The same manifest on a generated market, with `times` the formation and audit dates."""
    print(_HEAD)
    seconds = []
    for scale in 1, times:
        folder = scratch / str(scale)
        days = pd.bdate_range(end="2024-12-31", periods=300 + scale * _FORMATION_DATES + 6).date
        generate_market(start=days[0], end=days[-1]).write(folder / "data")
        text = _PAPER.read_text(encoding="utf-8")
        settings = {"start": days[300], "end": days[-7], "dates": 48 * scale, "clusters": 6 * scale}
        settings |= {"panel_as_of": days[295], "eligible_as_of": days[295], "news_delay_hours": 0}
        for key, value in settings.items():
            text = re.sub(rf"^{key} = .*", f"{key} = {value}", text, flags=re.M)
        (folder / _NAME).write_text(text, encoding="utf-8")
        seconds.append(sum(step.seconds for step in _time(f"{scale}x, generated", folder)))
    print(f"\nFrom `run` through `analyze`: {seconds[1] / seconds[0]:.1f} times the time.")
