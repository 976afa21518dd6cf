"""A report's words without its figures, for snapshot tests.

After changing a report's wording, run its test with `--snapshot-update` and read the diff.
"""

import re

from effortlab_analysis.report.document import Figure, Table

# The last digits of a figure differ between library versions, so none is kept.
_FIGURE = re.compile(r"\b[0-9a-f]{12,}\b|(?:(?<!\w)[-+\N{MINUS SIGN}])?\d+(?:[-:.,]\d+)*")


def wording(report):
    lines = [f"# {report.headline}", *report.answer, *(f"! {text}" for text in report.cautions)]
    for level, sections in (("##", report.sections), ("###", report.appendix)):
        for section in (section for section in sections if section.blocks):
            lines += ["", f"{level} {section.title}", *map(_block, section.blocks)]
    return _FIGURE.sub("N", "\n".join(lines))


def _block(block):
    if isinstance(block, Figure):
        return f"[figure {block.name}] {block.title}. {block.how_to_read}"
    if isinstance(block, Table):
        headings = "\n    " + " | ".join(block.shown.values()) if block.shown else ""
        return f"[table {block.name}] {block.title}. {block.how_to_read}{headings}"
    return block
