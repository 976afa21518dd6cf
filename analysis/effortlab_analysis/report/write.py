"""A report as files: one self-contained page, and each table and figure on its own."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import duckdb
import jinja2
import pyarrow as pa

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import counted, grid
from effortlab_analysis.report.document import Figure, Report, Table
from effortlab_analysis.report.drawing import Drawing, draw
from effortlab_analysis.report.exports import latex, write_csv

CONTENTS = ".effortlab-report"
OUTPUTS = ("*.csv", "latex/*.tex", "figures/*.svg", "figures/*.pdf")
_IN_NO_FIGURE = ("protocol", "amendments")
"""These change with each edit of a limit or an address, which is no reason to draw again."""


def write_report(report: Report, out: str | Path) -> Path:
    """Write `report.html`, `*.csv`, `latex/` and `figures/` into `out`; return the page's path."""
    out = Path(out)
    try:
        return _write(report, out)
    except duckdb.IOException as error:
        raise AnalysisError(f"{out}: cannot be written ({error}).") from None
    except OSError as error:
        raise AnalysisError(
            f"{error.filename or out}: cannot be written ({error.strerror}). "
            "Close any program that has it open, or give another folder as --out."
        ) from None


def summary(report: Report) -> str:
    """Write the report's first screen as text for a terminal."""
    headline = ("Simulated: " if report.simulated else "") + report.headline
    paragraphs = [textwrap.fill(text, 100) for text in (headline + ".", *report.answer)]
    cautions = [textwrap.fill(f"- {text}", 100, subsequent_indent="  ") for text in report.cautions]
    if cautions:
        paragraphs.append("\n".join(["Read with care:", *cautions]))
    return "\n\n".join(paragraphs)


def page(report: Report, drawings: Mapping[str, Drawing]) -> str:
    """Render the report as one HTML page that needs no other file."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("effortlab_analysis.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["figure"] = lambda block: isinstance(block, Figure)
    templates.tests["table"] = lambda block: isinstance(block, Table)
    return templates.get_template("report.html").render(
        report=report, drawings=drawings, grid=grid, counted=counted
    )


def _write(report: Report, out: Path) -> Path:
    for folder in ("figures", "latex"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    _remove_earlier_report(out)
    written = []

    def save(name: str, content: str | bytes) -> None:
        (out / name).write_bytes(content.encode("utf-8") if isinstance(content, str) else content)
        written.append(name)

    for table in (block for block in report.blocks if isinstance(block, Table)):
        write_csv(table.rows, out / f"{table.name}.csv", simulated=report.simulated)
        written.append(f"{table.name}.csv")
        if table.shown:
            save(f"latex/{table.name}.tex", latex(table, simulated=report.simulated))
    drawings = _drawings(report, [out / name for name in written])
    for name, drawing in drawings.items():
        save(f"figures/{name}.svg", drawing.svg)
        save(f"figures/{name}.pdf", drawing.pdf)
    save("report.html", page(report, drawings))
    save(CONTENTS, "\n".join(sorted(written)) + "\n")
    return out / "report.html"


def _drawings(report: Report, tables: Sequence[Path]) -> dict[str, Drawing]:
    """Draw the figures, unless they were kept from a report with the very same `tables`."""
    figures = [block for block in report.blocks if isinstance(block, Figure)]

    def make() -> pa.Table:
        drawn = draw(figures, simulated=report.simulated)
        return pa.Table.from_pylist([{"name": name, **asdict(d)} for name, d in drawn.items()])

    captions = [(each.name, each.title, each.height_inches) for each in figures]
    inputs = chain([captions], (t.read_bytes() for t in tables if t.stem not in _IN_NO_FIGURE))
    return {row.pop("name"): Drawing(**row) for row in report.kept.table(inputs, make).to_pylist()}


def _remove_earlier_report(out: Path) -> None:
    """Delete an earlier report's files, which would pass for this one's. Others are untouched."""
    if (out / CONTENTS).is_file():
        ours = set((out / CONTENTS).read_text(encoding="utf-8", errors="replace").splitlines())
        for path in [path for pattern in OUTPUTS for path in out.glob(pattern)]:
            if path.relative_to(out).as_posix() in ours:
                path.unlink()
