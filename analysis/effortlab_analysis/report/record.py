"""What the store says of a run of any design: its protocol, its tasks and what they cost."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import duckdb
import pandas as pd

from effortlab_analysis.errors import AnalysisError

# A store of format 1 has sentences without kinds. These are the ones whose kind matters.
_FORMAT_1_KINDS = {
    "Filler bars": "filler_bars",
    "Days without a price inside": "missing_bars",
    "Bars whose open or close lies outside": "inconsistent_bars",
    "The price-level feature is left out": "no_price_level",
    "Jumps that look like": "jumps",
    "Opens that look misprinted": "bad_opens",
    "Large moves kept": "large_moves",
    "Dates dropped because": "shut_dates",
    "Delistings:": "delistings",
    "Stocks whose prices end early": "end_early",
    "The prices end early": "prices_end_early",
}


@dataclass(frozen=True, slots=True)
class RunRecord:
    """A run's frozen protocol, its amendments, and what it recorded about its inputs."""

    run: str
    design: str
    simulated: bool
    protocol_version: int
    started_at: datetime
    code_version: str
    settings: Mapping[str, Any]
    """The frozen manifest, with its defaults filled in."""
    facts: Mapping[str, Any]
    hashes: Mapping[str, str]
    arms: Sequence[Mapping[str, Any]]
    """In manifest order, so a model's first arm is its baseline."""
    amendments: pd.DataFrame
    repairs: pd.DataFrame
    """For each arm and rule: `tasks` and `repairs`."""
    treatment_flags: pd.DataFrame
    served_models: Mapping[tuple[str, str], Sequence[str]]
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that the latest revision read."""
    reused: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For each `earlier_run`, the `answers` that it bought before this protocol was frozen."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Each revision's digest, as `effortlab freeze` prints it, with when it was first recorded."""
    bought: Mapping[tuple[str, str], tuple[datetime, datetime]] = field(default_factory=dict)
    """When each model and effort's first and last replies came."""
    frozen: bool = False
    """Whether `effortlab freeze` fixed its protocol, which promises that no result was seen."""

    @property
    def efforts(self) -> dict[str, list[str]]:
        """Each model's efforts, the baseline first."""
        efforts: dict[str, list[str]] = {}
        for arm in self.arms:
            efforts.setdefault(arm["model"], []).append(arm["effort"])
        return efforts

    @property
    def notes(self) -> Mapping[str, str]:
        """What the run said of its inputs: each sentence, and its kind."""
        notes = self.facts.get("cautions", {})
        if isinstance(notes, Mapping):
            return notes
        return {
            note: next((k for o, k in _FORMAT_1_KINDS.items() if note.startswith(o)), "other")
            for note in notes
        }


def load_record(con: duckdb.DuckDBPyConnection, run: str) -> RunRecord:
    design, simulated, version, started_at, code_version, *documents = _of_run(
        con,
        run,
        "design, simulated, protocol_version, started_at, code_version, "
        "settings, facts, hashes, arms, coalesce(inputs, '{}')",
    )
    settings, facts, hashes, arms, files = (json.loads(document) for document in documents)

    def rows(query: str) -> pd.DataFrame:
        return con.execute(query, [run]).df()

    served = con.execute(
        """SELECT w.model, w.effort, list(DISTINCT served_model) FILTER (served_model IS NOT NULL),
            min(received_at) FILTER (outcome = 'answered'),
            max(received_at) FILTER (outcome = 'answered')
        FROM wanted AS w JOIN attempts USING (key) WHERE w.run = ? GROUP BY ALL""",
        [run],
    ).fetchall()
    served_models = {(m, effort): sorted(names) for m, effort, names, *_ in served if names}
    # Looking for reused answers takes a second a million, and most stores hold one run.
    has_neighbours = bool(
        con.execute("SELECT run FROM attempts WHERE run <> ? LIMIT 1", [run]).fetchall()
    )
    served_as = [name for names in served_models.values() for name in names]
    return RunRecord(
        run=run,
        design=design,
        simulated=bool(simulated) or any(name.startswith("simulated") for name in served_as),
        protocol_version=version,
        started_at=started_at,
        code_version=code_version,
        settings=settings,
        facts=facts,
        hashes=hashes,
        arms=arms,
        amendments=rows(
            "SELECT recorded_at, protocol_version, kind, detail, code_version FROM amendments "
            "WHERE run = ? ORDER BY ALL"
        ),
        repairs=rows(
            "SELECT model, effort, rule, count(DISTINCT (id, generation)) AS tasks, "
            "count(*) AS repairs FROM repairs WHERE run = ? "
            "AND key NOT IN (SELECT key FROM probe_tasks) GROUP BY ALL ORDER BY ALL"
        ),
        treatment_flags=rows(
            "SELECT model, effort, flag FROM treatment_flags WHERE run = ? ORDER BY ALL"
        ),
        served_models=served_models,
        files=files,
        bought={(m, effort): (first, last) for m, effort, _, first, last in served if first},
        frozen=bool(con.execute("FROM freezes WHERE run = ?", [run]).fetchall()),
        digests=dict(
            con.execute(
                "SELECT digest, strftime(min(recorded_at), '%Y-%m-%d %H:%M') FROM protocols "
                "WHERE run = ? AND (kind <> 'data' OR ?) GROUP BY 1 ORDER BY min(recorded_at)",
                [run, "forward" not in facts],
            ).fetchall()
        ),
        reused=rows(
            "SELECT earlier_run, answers, first_bought_at, last_bought_at, frozen_at, "
            "array_to_string(differences, '; ') AS differences FROM reused_answers "
            f"WHERE run = ? AND {has_neighbours} ORDER BY ALL"
        ),
    )


def refuse_pending(con: duckdb.DuckDBPyConnection, run: str) -> None:
    """Refuse a run with pending tasks. An outage is not an answer, so none is imputed."""
    counts = con.execute(
        "SELECT model, count(*) FILTER (state = 'pending'), count(*) FROM states WHERE run = ? "
        "GROUP BY ALL ORDER BY ALL",
        [run],
    ).fetchall()
    if pending := sum(waiting for _, waiting, _ in counts):
        by_model = ", ".join(f"{model}: {waiting:,}" for model, waiting, _ in counts if waiting)
        raise AnalysisError(
            f'Run "{run}" has {pending:,} pending tasks of {sum(n for *_, n in counts):,} '
            f"({by_model}). Finish it with `effortlab run`; `effortlab status` says what holds it "
            "up."
        )


def load_tasks(con: duckdb.DuckDBPyConnection, run: str, view: str = "states") -> pd.DataFrame:
    """The rows of `states`, or of a view built on it, with what each took, re-asks included.

    `unpriced` counts the replies that `cost_usd` leaves out.
    """
    return con.execute(
        f"""
        WITH tasks AS (
            SELECT COLUMNS(lambda c: c NOT IN ('run', 'labels', 'prompt_hash', 'attempt'))
            FROM {view} WHERE run = ?
        ), taken AS (
            SELECT key, count(*) AS replies, count(batch) AS batch_replies,
                   count(*) - count(cost_usd) AS unpriced,
                   sum(input_tokens)::DOUBLE AS input_tokens,
                   sum(output_tokens)::DOUBLE AS output_tokens,
                   sum(reasoning_tokens)::DOUBLE AS reasoning_tokens,
                   -- A sum of decimals does not depend on the order of its terms.
                   sum(cost_usd::DECIMAL(18, 12))::DOUBLE AS cost_usd
            FROM attempts SEMI JOIN tasks USING (key)
            WHERE outcome IN ('answered', 'empty', 'truncated', 'blocked') OR cost_usd > 0
            GROUP BY key
        )
        SELECT * REPLACE (
            coalesce(replies, 0) AS replies, coalesce(batch_replies, 0) AS batch_replies,
            coalesce(unpriced, 0) AS unpriced
        )
        FROM tasks LEFT JOIN taken USING (key) ORDER BY model, effort, generation, id
        """,
        [run],
    ).df()


def _of_run(con: duckdb.DuckDBPyConnection, run: str, columns: str) -> tuple[Any, ...]:
    found = con.execute(f"SELECT {columns} FROM runs WHERE run = ?", [run]).fetchone()
    if found is None:
        known = [name for (name,) in con.execute("SELECT run FROM runs ORDER BY run").fetchall()]
        raise AnalysisError(
            f'The store has no run named "{run}" (it has: {", ".join(known) or "none"}). '
            "Start it with `effortlab run`, or name another store with --store."
        )
    return found
