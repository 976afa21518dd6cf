"""Tables as CSV and LaTeX, in which text from outside stays text."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from effortlab_analysis import spreadsheet
from effortlab_analysis.report.cells import MINUS, grid
from effortlab_analysis.report.document import Table

LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After a row's closing \\, LaTeX would read a bracket or star as that command's argument.
    | {character: "{" + character + "}" for character in "[]*"}
    | {chr(code): " " for code in range(32)}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        MINUS: "$-$",
        "\N{EN DASH}": "--",
    }
)


def write_csv(rows: pd.DataFrame, path: Path, *, simulated: bool) -> None:
    """Write a table as CSV, with its values spelt as pandas spells them."""
    rows = rows.assign(simulated=True) if simulated else rows
    cells = pa.table({f"c{i}": _spelt(column) for i, (_, column) in enumerate(rows.items())})
    spreadsheet.write_csv([str(name) for name in rows], cells, path)


def _spelt(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column)
    codes, values = column.factorize()
    texts = values.astype(str).tolist()
    return pa.array([text or None for text in texts], pa.string()).take(
        pa.array(codes, mask=codes < 0)
    )


def latex(table: Table, *, simulated: bool) -> str:
    """Typeset a table as the page shows it, for booktabs."""
    printed = grid(table)
    body = []
    for row in printed.rows:
        if row.starts_group:
            body.append(r"\addlinespace")
        mark = rf"\textsuperscript{{{row.mark}}}" if row.mark else ""
        body.append(" & ".join(map(_escaped, row.cells)) + mark + r" \\")
    notes = [rf"\textsuperscript{{{mark}}}{_escaped(note)}" for mark, note in printed.notes]
    title = table.title + (" (simulated)" if simulated else "")
    alignment = "".join("r" if numeric else "l" for numeric in printed.numeric)
    lines = [
        r"% Needs \usepackage{booktabs, graphicx}",
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{_escaped(title)}}}\label{{tab:{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(map(_escaped, printed.headings)) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\parbox{\linewidth}{\footnotesize "
        + " ".join([_escaped(table.how_to_read), *notes])
        + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return text.translate(LATEX)
