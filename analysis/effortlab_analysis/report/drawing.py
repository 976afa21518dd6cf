"""Figures as SVG and PDF. The same figure gives the same bytes."""

import io
import re
import warnings
from dataclasses import dataclass

import matplotlib.figure
import matplotlib.style
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler

from effortlab_analysis.report.document import Figure
from effortlab_analysis.report.style import PALETTE, SETTINGS, WARNING, WIDTH_INCHES

LABEL_INCHES = 0.17


@dataclass(frozen=True, slots=True)
class Drawing:
    svg: str
    pdf: bytes

    @property
    def inline(self) -> str:
        """The SVG as part of a page, where the groups' ids would repeat between figures."""
        return re.sub(r'<g id="[^"]*"', "<g", self.svg[self.svg.index("<svg") :])


def draw(figure: Figure, *, simulated: bool) -> Drawing:
    settings = SETTINGS | {"axes.prop_cycle": cycler(color=PALETTE), "svg.hashsalt": figure.name}
    margin = LABEL_INCHES if simulated else 0
    height = figure.height_inches + margin
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # A browser finds its own font for a name in another script.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        layout = ConstrainedLayoutEngine(rect=(0, 0, 1, 1 - margin / height))
        canvas = matplotlib.figure.Figure(figsize=(WIDTH_INCHES, height), layout=layout)
        figure.draw(canvas)
        # Laying out is most of the work, so it is done once for both files.
        layout.execute(canvas)
        canvas.set_layout_engine(None)
        if simulated:
            top = 1 - 0.03 / height
            canvas.text(0.995, top, "SIMULATED", ha="right", va="top", color=WARNING, size=7.5)
        svg, pdf = io.StringIO(), io.BytesIO()
        undated = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        canvas.savefig(svg, format="svg", metadata=undated)
        canvas.savefig(pdf, format="pdf", metadata={"Title": figure.title, "CreationDate": None})
    return Drawing(svg.getvalue(), pdf.getvalue())
