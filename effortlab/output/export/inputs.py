"""The input rows that go beside a run's answers."""

from pathlib import Path

import orjson

from effortlab.output.export.columns import Shape, shape_of_kinds, shape_of_structure
from effortlab_harness.dispatch import prompt_hash
from effortlab_harness.errors import InputError
from effortlab_harness.inputs import TypedColumns
from effortlab_harness.runner import ROWS, InputRows, hash_files
from effortlab_harness.store import Connection, file_literal, literal, rows_in
from effortlab_harness.studies.prompts import PromptsJob


def attach_inputs(
    con: Connection, run: str, job: PromptsJob, typed: TypedColumns, scratch: Path
) -> dict[str, Shape]:
    """Define the views `input_places` (id, input_row, input_digest) and `input_rows` (digest,
    input), and return the rows' columns.

    They are the store's own copy, unless the input may have changed or the store has none.
    """
    [(hashes, files, columns)] = con.execute(
        "SELECT hashes, inputs, input_columns FROM log_revisions WHERE run = ? "
        "ORDER BY recorded_at DESC LIMIT 1",
        [run],
    ).fetchall()
    stored, now = orjson.loads(hashes), job.hashes()
    for part, words in ("schema", "its schema"), ("tools", "its file of tools"):
        if stored.get(part) != now.get(part):
            raise _changed(run, words)
    same_files = job.files() is not None and orjson.loads(files) == hash_files(job.files())
    if columns and same_files and all(stored.get(n) == now[n] for n in now.keys() - {"check"}):
        # A follow-up, such as a judge's grading, shares its row's id but carries no row.
        places = f"""(SELECT DISTINCT id, input_row, input_digest FROM wanted
            WHERE run = {literal(run)} AND input_row IS NOT NULL)"""
        rows = "log_inputs"
    else:
        places, rows, columns = _read_again(con, run, job, scratch)
    con.execute(
        f"""CREATE TEMP VIEW input_places AS SELECT id, input_row, input_digest FROM {places};
        CREATE TEMP VIEW input_rows AS
        FROM {rows} WHERE hash(digest) IN (SELECT hash(input_digest) FROM input_places)"""
    )
    ids = {"id", "Id", "ID"} if job.id_name.lower() == "id" else set()
    # The column `id` is text, so an id of another Arrow type is given once more.
    ids -= {name for name, kind in typed.types.items() if "string" not in str(kind)}
    seen = orjson.loads(columns)
    return {
        name: _shape(con, name, seen.get(name, []))
        for name in seen | typed.types
        if name not in ids
    }


def pointer(name: str) -> str:
    """SQL for the JSON pointer to a top-level key."""
    return literal("/" + name.replace("~", "~0").replace("/", "~1"))


def _shape(con: Connection, name: str, kinds: list[str]) -> Shape:
    if kinds not in (["dict"], ["list"]):
        return shape_of_kinds(kinds)
    query = f"SELECT json_group_structure(input -> {pointer(name)}) FROM input_rows"
    return shape_of_structure(orjson.loads(con.execute(query).fetchall()[0][0]))


def _read_again(con: Connection, run: str, job: PromptsJob, scratch: Path) -> tuple[str, str, str]:
    """A row that was edited or moved must never appear beside another's answer."""
    folder, listed = scratch / "inputs", scratch / "listed.jsonl"
    with InputRows(folder) as rows, listed.open("wb") as file:
        for _, task in job.rows():
            asked = prompt_hash(orjson.dumps(task.prompt.messages))
            row = {"id": task.id, "variant": task.variant, "prompt_hash": asked, **rows.add(task)}
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    con.execute(
        f"""CREATE TEMP TABLE listed AS FROM read_json({file_literal(listed)}, columns = {{
            id: 'VARCHAR', variant: 'VARCHAR', prompt_hash: 'VARCHAR', input_row: 'BIGINT',
            input_digest: 'VARCHAR'}}, hive_partitioning = false)"""
    )
    changed = con.execute(
        """SELECT id FROM (
            SELECT id, list(DISTINCT (variant, prompt_hash)) AS asked FROM wanted WHERE run = ?
            GROUP BY id
        ) FULL JOIN listed USING (id)
        WHERE NOT coalesce(list_contains(asked, (variant, prompt_hash)), false)
            OR id IN (SELECT id FROM listed GROUP BY id HAVING count(*) > 1)
        ORDER BY input_row, id LIMIT 1""",
        [run],
    ).fetchone()
    if changed:
        raise _changed(run, f"the prompt with the id {changed[0]!r}")
    parts = (f"FROM {rows_in(file)}" for file in (folder / ROWS).iterdir())
    table = f"({' UNION ALL '.join(parts) or 'FROM log_inputs LIMIT 0'})"
    _refuse_edited_settings(con, run, job, table)
    return "listed", table, (folder / "columns.json").read_text(encoding="utf-8")


def _refuse_edited_settings(con: Connection, run: str, job: PromptsJob, rows: str) -> None:
    """Compare what edited rows send beside their messages, which a prompt's hash leaves out."""
    con.execute(
        f"""SELECT id, stored.input, edited.input FROM (
            SELECT DISTINCT id, wanted.input_digest AS was, listed.input_digest AS now
            FROM wanted JOIN listed USING (id) WHERE run = ? AND was != now
        ) JOIN log_inputs AS stored ON stored.digest = was
        JOIN {rows} AS edited ON edited.digest = now""",
        [run],
    )
    while pairs := con.fetchmany(256):
        for name, was, now in pairs:
            if job.row_settings(orjson.loads(was)) != job.row_settings(orjson.loads(now)):
                raise _changed(run, f"the request with the id {name!r}")


def _changed(run: str, what: str) -> InputError:
    return InputError(
        f"{what} has changed since {run!r} was last run, so the inputs no longer match the "
        "answers. Run the manifest again, or export with --answers-only."
    )
