"""A narrow copy of one run's answers, so that a million can be filtered and sorted at once.

The views join long texts, which takes seconds at that size. The copy is only for choosing rows,
so it keeps a hash in place of each long text. What a page shows is read from the store.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from effortlab.viewer.rows import ARM, RowId, in_input_order
from effortlab.viewer.values import MACROS, canonical
from effortlab.viewer.worker import open_store
from effortlab_analysis.errors import AnalysisError
from effortlab_harness.store import (
    Connection,
    Record,
    among,
    cause_of,
    engine,
    literal,
    records,
    transaction,
)

LISTED_FIELDS = 200

_FIELDS = """CREATE TEMP MACRO fields_of(document) AS map_from_entries(list_transform(
    map_entries(try(json_transform(document, '"MAP(VARCHAR, VARCHAR)"'))),
    lambda field: {key: field.key, value: comparable(field.value)}))"""

# The view `results` in steps. Texts are shortened before they are joined, and each step holds one
# large join at most, since DuckDB cannot put several on disk at once.
_STEPS = {
    "part.wanted": f"""
        SELECT line, {ARM} AS arm, model, effort, variant, key, labels, input_digest, answer, score
        FROM wanted JOIN copy.lines USING (id, generation)
        LEFT JOIN part.scored USING (id, model, effort, variant, generation) WHERE run = $run""",
    "part.states": f"""
        SELECT DISTINCT hash(key) AS request, state, attempt, reason, CASE
            WHEN state IN ('invalid', 'rejected') THEN {cause_of("coalesce(reason, state)")}
            END AS cause
        FROM states WHERE run = $run""",
    "part.charges": """
        SELECT hash(key) AS request, sum(cost_usd) AS cost_usd, sum(seconds) AS seconds,
            sum(COLUMNS('_tokens$'))::BIGINT
        FROM charges WHERE run = $run GROUP BY ALL""",
    "part.replies": """
        SELECT request, hash(whole) AS meaning, fields_of(whole) AS reply, reasoning_characters
        FROM (
            SELECT hash(key) AS request, canonical(coalesce(mended.text, attempts.text)) AS whole,
                length(reasoning) AS reasoning_characters
            FROM attempts LEFT JOIN (
                SELECT attempt, coalesce(tool_calls, text) AS text FROM verdicts
                WHERE run = $run AND coalesce(tool_calls, text) IS NOT NULL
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
    """The copy's file. `cells` has a row for each answer, and `lines` for each row of the grid."""

    file: Path
    fields: tuple[str, ...]
    """Such as `input.language` and `reply.stars`."""
    is_scored: bool

    @property
    def reply_fields(self) -> list[str]:
        return [name for name in self.fields if name.startswith("reply.")]

    def open(self) -> Connection:
        con = engine(memory_limit="128MB", threads=2, temp_directory=f"{self.file}.spill")
        con.execute(f"ATTACH {literal(self.file)} AS copy (READ_ONLY); USE copy; {MACROS}")
        return con

    def scores(self, rows: Sequence[RowId]) -> list[Record]:
        """The score of each arm on these rows, with the attempt that it is for."""
        if not self.is_scored:
            return []
        lines = f"FROM lines WHERE {among('id', (id for id, _ in rows))}"
        with self.open() as con:
            query = "SELECT id, generation, arm, attempt, score, answer FROM cells"
            return records(con, f"{query} JOIN ({lines}) USING (line)")


def build_index(store: Path, run: str, folder: Path) -> Index:
    file, parts = folder / "answers.duckdb", folder / "parts.duckdb"
    with open_store(store) as con:
        con.execute(f"ATTACH {literal(file)} AS copy; ATTACH {literal(parts)} AS part")
        # Compressing the copy would take as long as all the rest.
        con.execute("SET force_compression = 'uncompressed'")
        con.execute(f"{MACROS}; {_FIELDS}; SET preserve_insertion_order = false")
        con.create_function("canonical", canonical)
        is_scored = _load_scores(con, run)
        steps = {table: query.replace("$run", literal(run)) for table, query in _STEPS.items()}
        for table, query in {"copy.lines": in_input_order(run), **steps}.items():
            # Only unpacking the replies gains from a second thread, and a join needs its memory.
            con.execute(f"SET threads = {2 if table == 'part.replies' else 1}")
            transaction(con, partial(con.execute, f"CREATE TABLE {table} AS {query}"))
        con.execute("DETACH part")
        parts.unlink()
        fields = tuple(
            f"{side}.{name}"
            for side in ("input", "reply")
            for (name,) in con.execute(
                f"""SELECT DISTINCT unnest(names) FROM (SELECT DISTINCT map_keys({side}) AS names
                FROM copy.cells) ORDER BY 1 LIMIT {LISTED_FIELDS}"""
            ).fetchall()
        )
    return Index(file, fields, is_scored)


def _load_scores(con: Connection, run: str) -> bool:
    """Fill `part.scored` if the run is a comparison, and say whether it has scores."""
    con.execute(
        """CREATE TABLE part.scored (id VARCHAR, model VARCHAR, effort VARCHAR, variant VARCHAR,
            generation INTEGER, answer VARCHAR, score DOUBLE)"""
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
    con.execute(
        """INSERT INTO part.scored
        SELECT id, model, effort, variant, generation, answer, score FROM frame"""
    )
    return comparison.is_scored
