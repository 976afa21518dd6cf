"""Reading a run back in Python: its answers, its report and its power."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from effortlab.api.runs import STORE
from effortlab.designs.base import PowerQuestion
from effortlab.project import ManifestLike, Project
from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, Layout
from effortlab_harness.store import connect as connect_store

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from effortlab_analysis.cohorts import Power
    from effortlab_analysis.compare import Power as ComparisonPower
    from effortlab_analysis.report import Report


def answers(
    manifest: ManifestLike,
    store: str | Path = STORE,
    *,
    details: bool = False,
    wide: bool = False,
    rehearse: bool = False,
) -> pd.DataFrame:
    """Return the table that `effortlab export` writes."""
    import pandas as pd
    import pyarrow as pa

    frames, inputs = [], []
    for part in answers_in_arrow(manifest, store, rehearse, details=details, wide=wide):
        # Each part is converted while the next ones are made. The input's own columns are
        # converted whole, since their dtype can depend on their values, as categories do.
        own = [column.name for column in part.schema if column.metadata]
        inputs.append(part.select(own))
        frames.append(to_pandas(part.drop_columns(own)))
    whole = [pd.concat(frames, ignore_index=True), to_pandas(pa.concat_tables(inputs))]
    return pd.concat(whole, axis="columns").reindex(columns=part.column_names)


def answers_in_arrow(
    manifest: ManifestLike, store: str | Path, rehearse: bool, **shape: bool
) -> Iterator[pa.Table]:
    with Project(manifest, store, rehearse).answer_table(**shape) as table:
        yield from table.typed_parts()


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Convert a table without changing a value. A type that pandas lacks stays as Arrow's."""
    import pandas as pd
    import pyarrow as pa

    def nullable(kind: pa.DataType) -> object:
        # Otherwise one pending answer would turn a column of integers into floats.
        if pa.types.is_integer(kind):
            unsigned = "U" * pa.types.is_unsigned_integer(kind)
            return pd.api.types.pandas_dtype(f"{unsigned}Int{kind.bit_width}")
        return pd.BooleanDtype() if kind == pa.bool_() else None

    def converted(column: pa.ChunkedArray) -> object:
        try:
            return column.to_pandas(types_mapper=nullable, integer_object_nulls=True)
        except (pa.ArrowException, ValueError, OverflowError):
            return pd.Series(pd.arrays.ArrowExtensionArray(column))

    columns = dict(zip(table.column_names, map(converted, table.columns), strict=True))
    return pd.DataFrame(columns, copy=False)


def connect(store: str | Path = STORE) -> Connection:
    """Open a read-only DuckDB connection to all that the store holds now, during a run too."""
    Layout(store).require()
    return connect_store(store)


def analyze(
    manifest: ManifestLike,
    store: str | Path = STORE,
    *,
    out: str | Path | None = None,
    draws: bool = False,
    rehearse: bool = False,
) -> Report:
    """Build a run's report, whose `tables` are DataFrames. With `out`, it is saved too.

    `manifest` may also be the path of a bundle.
    """
    if isinstance(manifest, str | Path) and Path(manifest).suffix.lower() == ".zip":
        from effortlab.bundle import analyze_bundle

        report: Report = analyze_bundle(Path(manifest), draws=draws)
    else:
        report = Project(manifest, store, rehearse).report(draws=draws)
    if out is not None:
        from effortlab_analysis.report import write_report

        write_report(report, out)
    return report


def power(
    manifest: ManifestLike,
    store: str | Path = STORE,
    *,
    target_bps: float | None = None,
    target: float | None = None,
    budget_usd: float | None = None,
    rehearse: bool = False,
) -> Power | ComparisonPower:
    """Project from a pilot what more dates or rows could detect, and their cost.

    `target_bps` is for a study, and `target`, a difference in score, for a comparison.
    """
    project = Project(manifest, store, rehearse)
    targets = {"target_bps": target_bps, "target": target}
    question = PowerQuestion(targets.pop(project.design.target_name), budget_usd)
    if any(other is not None for other in targets.values()):
        raise InputError("A study's target is target_bps, and a comparison's is target.")
    found: Power | ComparisonPower = project.power(question)
    return found
