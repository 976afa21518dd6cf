"""What a report is made of. Studies fill these in; `write` renders them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.kept import Kept
from effortlab_analysis.report.trace import Trace

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True, slots=True)
class Table:
    """A table of a report: a CSV file, and usually some of its columns on the page."""

    name: str
    """Written as `<name>.csv`, and its key in `Report.tables`."""
    title: str
    how_to_read: str
    rows: pd.DataFrame
    shown: Mapping[str, str] | None = None
    """The columns on the page, with their headings. None keeps a long table to its CSV file.

    The key "low..high" sets two columns as one interval. A `reason` column becomes footnotes.
    """
    decimals: Mapping[str, int] = field(default_factory=dict)
    """A column that is not named gets as many as the table's first interval supports."""
    percent: Collection[str] = ()
    """Columns that hold fractions, to be printed as percentages."""
    page: pd.DataFrame | None = None
    """What the page shows in place of `rows`, such as the same figures pivoted."""


@dataclass(frozen=True, slots=True)
class Figure:
    """A figure of a report, with the function that draws it."""

    name: str
    title: str
    how_to_read: str
    draw: Callable[[matplotlib.figure.Figure], None]
    """Called only when the report is written, so that asking for tables draws nothing."""
    height_inches: float = 3.5


Block = str | Table | Figure
"""A string is a paragraph of plain text."""


@dataclass(frozen=True, slots=True)
class Section:
    """A titled run of paragraphs, tables and figures."""

    title: str
    blocks: Sequence[Block]

    def followed_by(self, *blocks: Block) -> Section:
        return Section(self.title, [*self.blocks, *blocks])

    @property
    def exhibits(self) -> list[Block]:
        """The tables and figures, without the paragraphs."""
        return [block for block in self.blocks if not isinstance(block, str)]

    @property
    def on_page(self) -> list[Block]:
        """The blocks that the page shows. A section with none is left out."""
        return [
            block
            for block in self.blocks
            if not isinstance(block, Table)
            or (block.shown and len(block.rows if block.page is None else block.page))
        ]


@dataclass(frozen=True, slots=True)
class Part:
    """What one analysis adds to each place in a report."""

    sections: Sequence[Section] = ()
    answer: Sequence[str] = ()
    cautions: Sequence[str] = ()
    appendix: Sequence[Section] = ()


@dataclass(frozen=True, slots=True)
class Report:
    """The result of an analysis: a first screen in words, then its sections and tables."""

    run: str
    simulated: bool
    headline: str
    answer: Sequence[str]
    """The first screen, in plain words: did reasoning pay, how sure is that, what did it cost."""
    cautions: Sequence[str]
    sections: Sequence[Section]
    """At most five short ones, for a reader with two minutes."""
    appendix: Sequence[Section] = ()
    """All the rest, folded away."""
    trace: Callable[[], Trace] | None = field(default=None, compare=False, repr=False)
    """For a study: works out each day's holdings, which are too many to write as a table."""
    kept: Kept = field(default_factory=Kept, repr=False)
    """Where the drawings are kept. For reports whose figures follow wholly from their tables."""

    @property
    def blocks(self) -> list[Block]:
        return [block for section in (*self.sections, *self.appendix) for block in section.blocks]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return tables_of([*self.sections, *self.appendix])

    @property
    def decision(self) -> dict[str, Any]:
        """What was decided, for a program: the first main table that decides, without figures."""
        main = (block for section in self.sections for block in section.on_page)
        tables = (block.rows for block in main if isinstance(block, Table))
        rows = next(
            (rows for rows in tables if {"decision", "finding"} & set(rows)), pd.DataFrame()
        )
        labels = [name for name in rows if rows[name].dtype.kind != "f"]
        return {"contrasts": rows[labels].to_dict("records")}

    def gate(self, arm: str) -> str:
        """Say whether an arm passes, fails or is undecided. Only a comparison can."""
        raise AnalysisError(
            "--require is for a comparison of arms under [compare]. A study's findings are in "
            "the output of --json."
        )


def tables_of(sections: Sequence[Section]) -> dict[str, pd.DataFrame]:
    """Collect the sections' tables by name."""
    blocks = (block for section in sections for block in section.blocks)
    return {block.name: block.rows for block in blocks if isinstance(block, Table)}
