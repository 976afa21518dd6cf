import argparse
import tempfile
from pathlib import Path

from tools.bench import cascade, comparison, providers, race, scale, shards, study, survey, viewer

parser = argparse.ArgumentParser(prog="python -m tools.bench", description="Linux only.")
parser.add_argument("--scratch", type=Path, help="Where to work; `million` needs 20 GB.")
subcommands = parser.add_subparsers(required=True)


def command(name, function, **defaults):
    sub = subcommands.add_parser(name, help=function.__doc__)
    sub.set_defaults(function=function)
    for option, default in defaults.items():
        kind = Path if default is None else type(default)
        how = {"action": "store_true"} if kind is bool else {"type": kind}
        sub.add_argument(f"--{option}", default=default, **how)


command("race", race.race, requests=40_000, runs=3, chart=None, stream=False, tls=False, only="")
command("million", scale.million, requests=1_000_000)
command("in-flight", scale.in_flight)
command("slow-run", scale.slow_run)
command("batch-file", providers.batch_file)
command("quota", providers.quota, seconds=180)
command("slots", providers.slots)
command("paper", study.paper, data=None)
command("walk-forward", study.walk_forward, prices=None, months=6)
command("tenfold", study.tenfold, times=10)
command("comparison", comparison.comparison, rows=100_000, arms=10)
command("all", survey.survey, against="", rows=200_000, dates=400, runs=1, only="")
command("cascade", cascade.cascade, rows=1_000_000)
command("shards", shards.shards, requests=40_000)
command("viewer", viewer.viewer, answers=1_000_000)
command("watching", viewer.watching, requests=60_000, runs=3)

options = vars(parser.parse_args())
function = options.pop("function")
with tempfile.TemporaryDirectory(prefix="effortlab-bench-", dir=options.pop("scratch")) as scratch:
    function(Path(scratch).resolve(), **options)
