"""Figures as SVG and PDF. The same figure gives the same bytes."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from effortlab_analysis.report.document import Figure
from effortlab_analysis.report.style import PALETTE, SETTINGS, WARNING, WIDTH_INCHES

if TYPE_CHECKING:
    import matplotlib.figure

LABEL_INCHES = 0.17


@dataclass(frozen=True, slots=True)
class Drawing:
    """A finished figure, in both formats."""

    svg: str
    pdf: bytes

    @property
    def inline(self) -> str:
        """The SVG as part of a page, where the groups' ids would repeat between figures."""
        return re.sub(r'<g id="[^"]*"', "<g", self.svg[self.svg.index("<svg") :])


def draw(figures: Sequence[Figure], *, simulated: bool) -> dict[str, Drawing]:
    """Render each figure as SVG and PDF.

    The PDFs are cut from one document, as embedding a font takes longer than drawing a page.
    """
    # These are slow to load, and a report whose drawings were kept needs none of them.
    import matplotlib.style
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.rcsetup import cycler
    from pypdf import PdfReader, PdfWriter

    settings = SETTINGS | {"axes.prop_cycle": cycler(color=PALETTE)}
    svgs, document = [], io.BytesIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # A browser finds its own font for a name in another script.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        with PdfPages(document) as pages:
            for figure in figures:
                canvas, svg = _laid_out(figure, simulated), io.StringIO()
                undated = dict.fromkeys(["Creator", "Date", "Format", "Type"])
                with matplotlib.rc_context({"svg.hashsalt": figure.name}):
                    canvas.savefig(svg, format="svg", metadata=undated)
                svgs.append(svg.getvalue())
                pages.savefig(canvas)
    drawings = {}
    for figure, text, page in zip(
        figures, svgs, PdfReader(document).pages if figures else (), strict=True
    ):
        single, pdf = PdfWriter(), io.BytesIO()
        single.add_page(page)
        single.add_metadata({"/Title": figure.title})
        single.write(pdf)
        drawings[figure.name] = Drawing(text, pdf.getvalue())
    return drawings


def _laid_out(figure: Figure, simulated: bool) -> matplotlib.figure.Figure:
    """Draw a figure and fix its layout, which is much of the work, once for both files."""
    import matplotlib.figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    margin = LABEL_INCHES if simulated else 0
    height = figure.height_inches + margin
    layout = ConstrainedLayoutEngine(rect=(0, 0, 1, 1 - margin / height))
    canvas = matplotlib.figure.Figure(figsize=(WIDTH_INCHES, height), layout=layout)
    figure.draw(canvas)
    layout.execute(canvas)
    canvas.set_layout_engine(None)
    if simulated:
        top = 1 - 0.03 / height
        canvas.text(0.995, top, "SIMULATED", ha="right", va="top", color=WARNING, size=7.5)
    return canvas
