"""Live progress, plans and reports in a notebook. It needs no widgets, and never loads IPython."""

from __future__ import annotations

import base64
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING, Any

from effortlab.output import display
from effortlab.output.terminal import escape_controls
from effortlab_harness.dispatch import ModelProgress, Progress

if TYPE_CHECKING:
    from effortlab_analysis.report import Report


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def is_kernel() -> bool:
    return hasattr(_shell(), "kernel")


@contextmanager
def watching() -> Iterator[Callable[[Progress], None]]:
    """Enter it in the cell's own thread, so that the table stays under that cell."""
    show = sys.modules["IPython.display"].display
    handle = show({"text/plain": "Reading the input and the store."}, raw=True, display_id=True)
    try:
        yield lambda progress: handle.update({"text/html": progress_html(progress)}, raw=True)
    finally:
        handle.update({"text/plain": ""}, raw=True)


def register_displays() -> None:
    if (shell := _shell()) is None:
        return
    text, html = (shell.display_formatter.formatters[kind] for kind in ("text/plain", "text/html"))

    def plain(describe: Callable[[Any], str]) -> Callable[[Any, Any, bool], None]:
        return lambda value, printer, _: printer.text(escape_controls(describe(value)))

    text.for_type(Progress, plain(_summary))
    html.for_type(Progress, lambda progress: progress_html(progress, _summary(progress)))
    # By name, since these are slow to import.
    text.for_type_by_name("effortlab_harness.runner.plan", "Plan", plain(display.describe_plan))
    report = "effortlab_analysis.report.document", "Report"
    text.for_type_by_name(*report, plain(lambda report: report.headline))
    html.for_type_by_name(*report, report_html)


def _summary(progress: Progress) -> str:
    return display.summary(progress, simulated=progress.simulated)


def _each(tag: str, texts: Any) -> str:
    return "".join(f"<{tag}>{_text(text)}</{tag}>" for text in texts)


def _text(text: str) -> str:
    # Between two bare dollar signs, a notebook would typeset a formula.
    return escape(text).replace("$", "<span>$</span>")


def _row(model: ModelProgress) -> str:
    name, _, *figures = display.progress_row(model)
    bar = f'<progress value="{model.settled}" max="{max(model.requests, 1)}"></progress>'
    return f"<tr>{_each('td', [name])}<td>{bar}</td>{_each('td', figures)}</tr>"


def progress_html(progress: Progress, ending: str | None = None) -> str:
    notes = ending.splitlines() if ending else progress.notices(running=True)
    rows = "".join(map(_row, progress.models.values()))
    return f"<table><tr>{_each('th', display.PROGRESS_HEADS)}</tr>{rows}</table>{_each('p', notes)}"


def report_html(report: Report) -> str:
    """The first screen and figure, and where the rest is."""
    headline = ("Simulated: " if report.simulated else "") + report.headline
    cautions = f"<p>Read with care:</p><ul>{_each('li', report.cautions)}</ul>"
    tables = ", ".join(_each("code", [name]) for name in report.tables)
    return (
        f"{_each('h3', [headline])}{_each('p', report.answer)}{cautions if report.cautions else ''}"
        f"{_first_figure(report)}"
        f"<details><summary>In <code>.tables</code></summary>{tables}</details>"
    )


def _first_figure(report: Report) -> str:
    from effortlab_analysis.report import Figure, draw

    for figure in (block for block in report.blocks if isinstance(block, Figure)):
        [drawing] = draw([figure], simulated=report.simulated).values()
        image = base64.b64encode(drawing.svg.encode()).decode()
        return (
            f'<img src="data:image/svg+xml;base64,{image}" alt="{escape(figure.title)}" '
            f'style="background: white">{_each("p", [figure.how_to_read])}'
        )
    return ""
