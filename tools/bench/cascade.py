"""What routing adds to a run: a cascade beside a plain run that buys as many answers."""

from pathlib import Path

from tools.bench.measure import EFFORTLAB, measure
from tools.bench.server import serving
from tools.bench.workload import write_manifest, write_rows

# The mock's replies agree on this field, so nearly every row stops at the cheap step.
_CASCADE = """
[[models]]
name = "dear"
provider = "compatible"
model = "dear"
base_url = "{url}"
stream = false
price = {{ input = 2, output = 12 }}
[cascade]
answer = "items.0.abstain"
"""


def cascade(scratch: Path, rows: int) -> None:
    """A cascade and a plain run of the same rows, against the mock."""
    prompts = write_rows(scratch / "rows.jsonl", rows)
    print("| run | requests | seconds | peak MB |\n|---|--:|--:|--:|")
    with serving() as server:
        for name, more in {"plain": "", "cascade": _CASCADE.format(url=server.url)}.items():
            (folder := scratch / name).mkdir()
            manifest = write_manifest(folder, prompts, server.url)
            manifest.write_text(manifest.read_text(encoding="utf-8") + more, encoding="utf-8")
            took, requests = (
                measure((*EFFORTLAB, "run", manifest), folder),
                server.counts()["requests"],
            )
            print(
                f"| {name} | {requests:,} | {took.seconds:.1f} | {took.peak_mb:,.0f} |", flush=True
            )
