"""A narrow copy of one run's answers, so that a million can be filtered and sorted at once.

The views join long texts, which takes seconds at that size. The copy holds only the start of each
text, in a temporary file, and is made again when the store changes.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from effortlab.viewer.worker import MEMORY_MB
from effortlab_analysis.errors import AnalysisError
from effortlab_harness.store import Connection, connect, engine, literal, records, transaction

SHOWN_CHARACTERS = 160
LISTED_FIELDS = 200
LISTED_FAILURES = 12

# Long texts that begin alike must still differ, so each ends in a hash of the whole.
_SHORTENED = f"""CREATE TEMP MACRO shortened(t) AS if(length(t) > {SHOWN_CHARACTERS},
    left(t, {SHOWN_CHARACTERS}) || '…' || chr(31) || hash(t), t)"""
_FIELDS = """CREATE TEMP MACRO fields_of(document) AS map_from_entries(list_transform(
    map_entries(try(json_transform(document, '"MAP(VARCHAR, VARCHAR)"'))),
    lambda field: {key: field.key, value: shortened(field.value)}))"""

# The view `results` in steps. Texts are shortened before they are joined, and each step holds one
# large join at most, since DuckDB cannot put several on disk at once.
_STEPS = {
    "copy.arms": """
        SELECT *, concat_ws('/', model, effort, nullif(variant, 'default')) AS arm
        FROM (SELECT DISTINCT model, effort, variant FROM wanted WHERE run = $run)""",
    "copy.lines": """
        SELECT row_number() OVER (ORDER BY min(input_row), id, generation)::INTEGER AS line,
            id, generation
        FROM wanted WHERE run = $run GROUP BY id, generation""",
    "part.wanted": """
        SELECT line, arm, key, prompt_hash, labels, input_digest, answer, truth, score
        FROM wanted JOIN copy.lines USING (id, generation)
        JOIN copy.arms USING (model, effort, variant)
        LEFT JOIN part.scored USING (id, model, effort, variant, generation) WHERE run = $run""",
    "part.states": """
        SELECT DISTINCT hash(key) AS request, state, attempt, reason,
            regexp_replace(left(reason, 200), '[0-9]+', '#', 'g') AS cause
        FROM states WHERE run = $run""",
    "part.charges": """
        SELECT hash(key) AS request, sum(cost_usd) AS cost_usd, sum(seconds) AS seconds,
            sum(COLUMNS('_tokens$'))::BIGINT
        FROM charges WHERE run = $run GROUP BY ALL""",
    "part.replies": """
        SELECT request, shortened(whole) AS text, fields_of(whole) AS reply,
            reasoning_characters
        FROM (
            SELECT hash(key) AS request, coalesce(mended.text, attempts.text) AS whole,
                length(reasoning) AS reasoning_characters
            FROM attempts LEFT JOIN (
                SELECT attempt, text FROM verdicts WHERE run = $run AND text IS NOT NULL
            ) AS mended USING (attempt)
            WHERE hash(attempt) IN (
                SELECT hash(attempt) FROM part.states WHERE state IN ('valid', 'repaired')))""",
    "part.inputs": """
        SELECT digest AS input_digest, fields_of(input) AS input FROM stored_inputs
        WHERE hash(digest) IN (SELECT hash(input_digest) FROM part.wanted)""",
    "part.outcomes": "FROM part.states LEFT JOIN part.charges USING (request)",
    "part.answers": "FROM part.outcomes LEFT JOIN part.replies USING (request)",
    "part.questions": """
        SELECT * EXCLUDE (labels, input), hash(key) AS request,
            coalesce(input, fields_of(labels)) AS input
        FROM part.wanted LEFT JOIN part.inputs USING (input_digest)""",
    # Some servers return reasoning without counting it.
    "copy.cells": """
        SELECT * EXCLUDE (request), coalesce(reasoning_tokens, reasoning_characters // 4) AS thought
        FROM part.questions JOIN part.answers USING (request)""",
}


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
        con = engine(memory_limit="128MB", threads=2, temp_directory=f"{self.file}.spill")
        con.execute(f"ATTACH {literal(self.file)} AS copy (READ_ONLY); USE copy; {_SHORTENED}")
        return con


def build_index(store: Path, run: str, folder: Path) -> Index:
    file, parts = folder / "answers.duckdb", folder / "parts.duckdb"
    with connect(store, memory_mb=MEMORY_MB) as con:
        con.execute(f"ATTACH {literal(file)} AS copy; ATTACH {literal(parts)} AS part")
        # Compressing the copy would take as long as all the rest.
        con.execute("SET force_compression = 'uncompressed'")
        con.execute(f"{_SHORTENED}; {_FIELDS}; SET preserve_insertion_order = false")
        is_scored = _load_scores(con, run)
        for table, query in _STEPS.items():
            # Only unpacking the replies gains from a second thread, and a join needs its memory.
            con.execute(f"SET threads = {2 if table == 'part.replies' else 1}")
            step = f"CREATE TABLE {table} AS {query.replace('$run', literal(run))}"
            transaction(con, partial(con.execute, step))
        con.execute("DETACH part")
        parts.unlink()
        return _describe(con, run, file, is_scored)


def _load_scores(con: Connection, run: str) -> bool:
    con.execute(
        """CREATE TABLE part.scored (id VARCHAR, model VARCHAR, effort VARCHAR, variant VARCHAR,
            generation INTEGER, answer VARCHAR, truth VARCHAR, score DOUBLE)"""
    )
    compares = "SELECT json_type(settings, 'compare') = 'OBJECT' FROM runs WHERE run = ?"
    if con.execute(compares, [run]).fetchone() != (True,):
        return False
    from effortlab_analysis.compare import load_comparison

    try:
        comparison = load_comparison(con, run)
    except AnalysisError:
        # Its scorer is the user's own code, which the viewer never runs.
        return False
    con.register("frame", comparison.scores)
    con.execute("INSERT INTO part.scored BY NAME SELECT * EXCLUDE (arm) FROM frame")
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
            f"""SELECT state, cause, shortened(min(reason)) AS example, count(*) AS requests
            FROM copy.cells WHERE cause IS NOT NULL AND state NOT IN ('valid', 'repaired')
            GROUP BY ALL ORDER BY requests DESC, cause LIMIT {LISTED_FAILURES}""",
        ),
        is_scored,
        bool(column("SELECT 1 FROM copy.lines WHERE generation > 1 LIMIT 1")),
    )
