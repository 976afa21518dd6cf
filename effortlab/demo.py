"""`effortlab demo`: a study, a comparison or a cascade against the simulator, in a new folder."""

import itertools
import json
import os
import shutil
import tomllib
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from effortlab.output.display import watching
from effortlab.project import Project
from effortlab.workspace import tickets_file
from effortlab_analysis.report import Report, write_report
from effortlab_harness import MANIFESTS, PROMPTS
from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.market import MarketData, load_panel
from effortlab_harness.runner import Options
from effortlab_harness.simulator import generate_market, simulator_process
from effortlab_harness.studies.cohorts import FEATURES

_HEAD = """\
# Written by `effortlab demo`. Both models are simulated, at made-up prices, and their server
# ended with the demo. To ask them something new, run this with --rehearse.
name = "demo"
"""
_MODEL = """
[[models]]
name = "{name}"  # {nature}
provider = "compatible"
model = "simulated-{name}"
efforts = ["none", "low"]
knowledge_cutoff = {cutoff}  # made up: it remembers nothing on either side
identity = "simulated, seed {seed}"
base_url = "{base_url}"
concurrency = 1  # repeats of a prompt then arrive in order, so the demo is reproducible
price = {{ input = 0.20, output = 1.20 }}
"""
_NATURES = {
    "thinker": "effort makes it read the evidence more closely",
    "steady": "effort is billed, and changes nothing",
}
_GENERATED_STUDY = """
[study]
design = "cohorts"
prices = "data/prices.parquet"
basis = "as-traded"
news = "data/news.parquet"
companies = "data/companies.csv"
start = 2024-01-10
end = 2024-12-11
conditions = ["numerical", "identifiable", "masked"]
# Half the paper's universe, to finish within a minute.
eligible = 60
active = 50
legs = 5
"""
_OWN_STUDY = """
[study]
design = "cohorts"
prices = {prices}
start = {start}
end = {end}
conditions = ["numerical"]
eligible = {eligible}
active = {active}
legs = {legs}
omit_features = {omitted}
jumps = "keep"  # a real study asks about each doubtful jump; the report names them
"""
_AUDIT = """
[study.audit]
dates = 48
generations = 3
"""
_PROBES = """
[probes]
recall = true
unmask = true
dates = 30
"""
_GENERATED_CUTOFF = date(2024, 6, 30)
_ON_GENERATED_PRICES = (
    'The truth here is known. The market has a planted signal; effort helps "thinker" to read it, '
    'and changes nothing in "steady". Neither remembers anything.'
)
_ON_OWN_PRICES = (
    "The prices are yours, but the models are simulated and see only the past. Effort makes "
    '"thinker" follow the last month\'s winners more closely, and changes nothing in "steady". '
    "A gain or loss therefore describes that one rule on these prices, and no real model."
)
_ON_GENERATED_TICKETS = {
    "compare": "The truth here is known. Low effort keeps the simulated model from being misled by "
    "a problem that is over, and high effort adds half a point. The longer prompt helps only at no "
    "effort.",
    "cascade": "The truth here is known. With no effort, the simulated model is misled by some "
    "tickets that tell of a past problem, and has a rough sense of which.",
}
_FORMATION_DATES = 241
_TAIL_SESSIONS = 4
_FEWEST_SESSIONS = 100


class Unfinished(Exception):
    """The demo was interrupted before every task had an answer."""


def run_demo(
    parent: Path, *, prices: Path | None = None, store: Path | None = None, seed: int = 1
) -> tuple[Report, Path]:
    """Run and analyse the demo in a new folder under `parent`. Returns the report and its page."""
    study = _study_of(prices) if prices else _GENERATED_STUDY + _AUDIT + _PROBES
    start: date = tomllib.loads(study)["study"]["start"]
    cutoff = start - timedelta(days=1) if prices else _GENERATED_CUTOFF
    folder = _new_folder(parent)
    manifest, store = folder / "demo.toml", store or folder / "cache.duckdb"
    if not prices:
        generate_market(names=60, seed=seed).write(folder / "data")
    with simulator_process(seed) as base_urls:
        url = base_urls["compatible"]
        models = (
            _MODEL.format(name=n, nature=nature, base_url=url, seed=seed, cutoff=cutoff)
            for n, nature in _NATURES.items()
        )
        manifest.write_text("".join((_HEAD, *models, study)), encoding="utf-8")
        project = _run(manifest, store)
    report = project.report()
    report = replace(
        report, answer=[*report.answer, _ON_OWN_PRICES if prices else _ON_GENERATED_PRICES]
    )
    return report, write_report(report, folder / "report")


def run_tickets_demo(
    parent: Path, example: str, *, store: Path | None = None, seed: int = 1
) -> tuple[Report, Path]:
    """Rehearse and analyse the `compare` or `cascade` example that `effortlab init` writes."""
    folder = _new_folder(parent)
    store, manifests = store or folder / "cache.duckdb", folder / "manifests"
    for made in (manifests / "data", folder / "prompts"):
        made.mkdir(parents=True)
    for path in PROMPTS.glob("ticket*"):
        shutil.copyfile(path, folder / "prompts" / path.name)
    manifest = shutil.copyfile(MANIFESTS / f"{example}.toml", manifests / f"{example}.toml")
    rows = manifests / tomllib.loads(manifest.read_text(encoding="utf-8"))["prompts"]["file"]
    rows.write_bytes(tickets_file(rows.name, seed))
    report = _run(manifest, store, rehearse=True).report()
    report = replace(report, answer=[*report.answer, _ON_GENERATED_TICKETS[example]])
    return report, write_report(report, folder / "report")


def _run(manifest: Path, store: Path, *, rehearse: bool = False) -> Project:
    project = Project(manifest, store, rehearse)
    with watching() as watch:
        if project.run(Options(watch=watch)).pending:
            raise Unfinished("The demo was stopped. Run it again; it makes a new folder.")
    log("analysing", manifest=str(manifest))
    return project


def _new_folder(parent: Path) -> Path:
    names = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    while True:
        folder = parent / f"effortlab-demo{next(names)}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(
                f"{folder.absolute()} cannot be made: {error.strerror}. "
                "Run the demo in a folder that you can write to."
            ) from None
        return folder


def _study_of(prices: Path) -> str:
    """Write a `[study]` for the last year of these prices, with as many names as they allow."""
    panel = load_panel(MarketData(prices=prices))
    panel.require("open", purpose="buying each cohort at the open")
    sessions = panel.dates.date
    if len(sessions) < _FEWEST_SESSIONS:
        raise InputError(
            f"{prices} has {len(sessions)} sessions, and the demo needs {_FEWEST_SESSIONS}. "
            "Give a longer history."
        )
    last = len(sessions) - _TAIL_SESSIONS - 1
    first = max(last - _FORMATION_DATES + 1, len(sessions) // 2)
    omitted = [
        name
        for name, feature in FEATURES.items()
        if feature.history > first or not all(map(panel.has, feature.columns))
    ]
    history = max(feature.history for name, feature in FEATURES.items() if name not in omitted)
    traded = panel.close.notna()
    names = int((traded.iloc[: first - history + 1].any() & traded.iloc[first - 1]).sum())
    if names < 2:
        raise InputError(
            f"{prices}: a long and a short need two stocks with {history} sessions before "
            f"{sessions[first]}, and it has {names}. Give a file or folder with more tickers."
        )
    # Without volume the liquid names cannot be told from the rest, so all are scored.
    active = min(names, 100) if panel.has("volume") else names
    study = _OWN_STUDY.format(
        prices=json.dumps(os.fspath(prices.absolute()), ensure_ascii=False),
        start=sessions[first],
        end=sessions[last],
        eligible=max(active, min(names, 120)),
        active=active,
        legs=max(1, active // 10),
        omitted=json.dumps(omitted),
    )
    return study + _AUDIT if last - first >= _FORMATION_DATES // 2 else study
