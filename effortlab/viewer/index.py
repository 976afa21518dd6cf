"""A narrow copy of one run's answers, so that a million can be filtered and sorted at once.

The views join long texts, which takes seconds at that size. The copy holds only the start of each
text, in a temporary file, and is made again when the store changes.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from effortlab.viewer.overview import records
from effortlab.viewer.worker import MEMORY_MB
from effortlab_analysis.errors import AnalysisError
from effortlab_harness.store import database
from effortlab_harness.store.database import Connection, literal
from effortlab_harness.store.reader import connect

SHOWN_CHARACTERS = 160
LISTED_FIELDS = 200
LISTED_FAILURES = 12

# Long texts that begin alike must still differ, so each ends in a hash of the whole.
_SHORTENED = f"""CREATE TEMP MACRO shortened(t) AS if(length(t) > {SHOWN_CHARACTERS},
    left(t, {SHOWN_CHARACTERS}) || '…' || chr(31) || hash(t), t)"""
_FIELDS = """CREATE TEMP MACRO fields_of(document) AS map_from_entries(list_transform(
    map_entries(json_transform(document, '"MAP(VARCHAR, VARCHAR)"')),
    lambda field: {key: field.key, value: shortened(field.value)}))"""


@dataclass(frozen=True, slots=True)
class Index:
    """`cells` has a row for each answer, and `lines` one for each id and generation."""

    file: Path
    arms: list[str]
    states: dict[str, int]
    fields: list[str]
    """Such as `input.language` and `reply.stars`."""
    failures: list[dict[str, Any]]
    is_scored: bool
    has_generations: bool

    @property
    def reply_fields(self) -> list[str]:
        return [name for name in self.fields if name.startswith("reply.")]

    def open(self) -> Connection:
        con = database.engine(memory_limit="128MB", threads=2, temp_directory=f"{self.file}.spill")
        con.execute(f"ATTACH {literal(self.file)} AS copy (READ_ONLY); USE copy; {_SHORTENED}")
        return con


def build_index(store: Path, run: str, folder: Path) -> Index:
    file, named = folder / "answers.duckdb", {"run": run}
    with connect(store, memory_mb=MEMORY_MB) as con:
        con.execute(f"ATTACH {literal(file)} AS copy; {_SHORTENED}; {_FIELDS}")
        con.execute("SET preserve_insertion_order = false")
        is_scored = _load_scores(con, run)
        con.execute(
            """CREATE TABLE copy.arms AS
            SELECT model, effort, variant, concat_ws('/', model, effort, nullif(variant, 'default'))
                AS arm
            FROM (SELECT DISTINCT model, effort, variant FROM wanted WHERE run = $run)""",
            named,
        )
        con.execute(
            """CREATE TABLE copy.lines AS
            SELECT row_number() OVER (ORDER BY min(input_row), id, generation)::INTEGER AS line,
                id, generation
            FROM wanted WHERE run = $run GROUP BY id, generation""",
            named,
        )
        con.execute(
            """CREATE TABLE copy.cells AS
            SELECT line, arm, key, attempt, prompt_hash, state, shortened(reason) AS reason,
                regexp_replace(left(reason, 200), '[0-9]+', '#', 'g') AS cause,
                shortened(text) AS text, fields_of(coalesce(input, labels::JSON)) AS input,
                fields_of(reply) AS reply, answer, truth, score, cost_usd, seconds,
                reasoning_tokens,
                -- Some servers return reasoning without counting it.
                coalesce(reasoning_tokens, length(reasoning) // 4) AS thought
            FROM results JOIN copy.lines USING (id, generation)
            JOIN copy.arms USING (model, effort, variant)
            LEFT JOIN scored USING (id, model, effort, variant, generation)
            WHERE run = $run""",
            named,
        )
        return _describe(con, run, file, is_scored)


def _load_scores(con: Connection, run: str) -> bool:
    con.execute(
        """CREATE TEMP TABLE scored (id VARCHAR, model VARCHAR, effort VARCHAR, variant VARCHAR,
            generation INTEGER, answer VARCHAR, truth VARCHAR, score DOUBLE)"""
    )
    compares = "SELECT json_type(settings, 'compare') = 'OBJECT' FROM runs WHERE run = ?"
    if con.execute(compares, [run]).fetchone() != (True,):
        return False
    from effortlab_analysis.compare.data import load_comparison

    try:
        comparison = load_comparison(con, run)
    except AnalysisError:
        # Its scorer is the user's own code, which the viewer never runs.
        return False
    con.register("frame", comparison.scores)
    con.execute("INSERT INTO scored BY NAME SELECT * EXCLUDE (arm) FROM frame")
    return comparison.is_scored


def _describe(con: Connection, run: str, file: Path, is_scored: bool) -> Index:
    def column(query: str, *values: object) -> list[Any]:
        return [value for (value,) in con.execute(query, values).fetchall()]

    arms = column(
        """SELECT arm FROM copy.arms, (FROM runs WHERE run = ?)
        ORDER BY starts_with(variant, 'judge:'), list_position(arms ->> '$[*].model', model),
            list_position(list_zip(arms ->> '$[*].model', arms ->> '$[*].effort'), (model, effort)),
            list_position(json_keys(settings, '$.prompts.templates'), variant), variant""",
        run,
    )
    fields = [
        f"{side}.{name}"
        for side in ("input", "reply")
        for name in column(
            f"""SELECT DISTINCT unnest(names) FROM (SELECT DISTINCT map_keys({side}) AS names
            FROM copy.cells) ORDER BY 1 LIMIT {LISTED_FIELDS}"""
        )
    ]
    states = con.execute("SELECT state, count(*) FROM copy.cells GROUP BY 1 ORDER BY 2 DESC, 1")
    return Index(
        file,
        arms,
        dict(states.fetchall()),
        fields,
        records(
            con,
            f"""SELECT state, cause, min(reason) AS example, count(*) AS requests FROM copy.cells
            WHERE cause IS NOT NULL AND state NOT IN ('valid', 'repaired')
            GROUP BY ALL ORDER BY requests DESC, cause LIMIT {LISTED_FAILURES}""",
        ),
        is_scored,
        bool(column("SELECT 1 FROM copy.lines WHERE generation > 1 LIMIT 1")),
    )
