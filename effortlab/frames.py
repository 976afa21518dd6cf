"""A DataFrame of prompts in, a DataFrame of answers out."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from effortlab.api import STORE, RunOptions, answers, run
from effortlab_harness.errors import InputError


def run_prompts(
    prompts: pd.DataFrame | pd.Series | Sequence[str],
    models: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    store: str | Path = STORE,
    *,
    name: str = "dataframe",
    template: str | None = None,
    schema: Mapping[str, Any] | None = None,
    system: str | None = None,
    id_column: str | None = None,
    generations: int = 1,
    budget_usd: float | None = None,
    reasks: int = 1,
    **flags: Unpack[RunOptions],
) -> pd.DataFrame:
    """Ask each row of each model, and return the answers under the rows' own index.

    `models` holds the keys of a manifest's `[[models]]`. `template` is Jinja text, and without it
    the rows need a `prompt` or `messages` column.
    """
    if isinstance(prompts, str):
        raise InputError("prompts is one string. Put it in a list.")
    frame = prompts if isinstance(prompts, pd.DataFrame) else pd.DataFrame({"prompt": prompts})
    section = {"system": system, "id_column": id_column, "generations": generations}
    with tempfile.TemporaryDirectory(prefix="effortlab-") as scratch:
        folder = Path(scratch)
        section["file"] = str(folder / "prompts.parquet")
        pq.write_table(_as_arrow(frame), section["file"])
        for key, content in (
            ("template", template and template.encode()),
            ("schema", schema and orjson.dumps(dict(schema))),
        ):
            if isinstance(content, bytes):
                (folder / key).write_bytes(content)
                section[key] = str(folder / key)
        manifest = {
            "name": name,
            "budget_usd": budget_usd,
            "reasks": reasks,
            "models": [models] if isinstance(models, Mapping) else list(models),
            "prompts": section,
        }
        try:
            run(manifest, store, **flags)
            table = answers(manifest, store, rehearse=flags.get("rehearse", False))
        except InputError as error:
            message = str(error).replace(str(section["file"]), "prompts")
            raise InputError(message.replace(str(folder / "_")[:-1], "")) from None
    # Answers come in the rows' order, and each row has one for every arm and generation.
    return table.set_axis(frame.index.repeat(len(table) // len(frame)))


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    named = [level for level in frame.index.names if level and level not in frame.columns]
    flat = frame.reset_index(named) if named else frame
    columns = []
    for _, column in flat.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):  # Mixed types, such as text with some numbers.
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in flat.columns])
