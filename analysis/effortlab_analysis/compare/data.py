"""A comparison as the store holds it, with every answer scored."""

import hashlib
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from effortlab_analysis.compare.race import Race, decide
from effortlab_analysis.compare.scorers import SCORERS, Scorer
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.contrasts import arm_name
from effortlab_analysis.report.record import RunRecord, load_record
from effortlab_analysis.stats.means import Floats

LONGEST_SHOWN = 60
_BATCH_ROWS = 20_000
_NOT_SET: dict[str, Any] = {"scorer": "exact", "margin": 0.01}

ScoreFunction = Callable[[Any, Any], object]


@dataclass(frozen=True)
class Comparison:
    """The arms, rows and scored answers of one run."""

    record: RunRecord
    settings: Mapping[str, Any]
    """The `[compare]` table."""
    scorer: Scorer
    arms: pd.DataFrame
    """arm, model, effort and variant, in the manifest's order."""
    rows: pd.DataFrame
    """id, truth (as the scorer reads it) and cluster, in the input's order."""
    groups: pd.DataFrame
    """Each row's value of each `by` column."""
    answers: pd.DataFrame
    """row and arm (positions), generation, answer, score and what it took.

    `settled` is false while the answer or its grade is to come. The flags `invalid`, `rejected`
    and `unreadable` say why there is no answer, and `ungraded` that the judge gave no grade.
    """
    grades: pd.DataFrame
    """What people gave: row, arm, generation and grade."""

    @property
    def names(self) -> list[str]:
        return list(self.arms["arm"])

    @property
    def is_scored(self) -> bool:
        return bool(self.settings.get("truth") or self.scorer.name == "judge")

    @property
    def scores(self) -> pd.DataFrame:
        """Each answer with its id, arm, model, effort, variant, generation, truth and score."""
        rows = self.rows[["id", "truth"]].astype("category").take(self.answers["row"].to_numpy())
        arms = self.arms.astype("category").take(self.answers["arm"].to_numpy())
        own = self.answers[["generation", "answer", "score"]]
        return pd.concat([part.reset_index(drop=True) for part in (rows, arms, own)], axis=1)

    @cached_property
    def said(self) -> tuple[NDArray[np.intp], ExtensionArray]:
        """Each answer's place among the distinct answers (or -1), and those answers."""
        codes, distinct = self.answers["answer"].array.factorize()
        return codes, distinct

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        """The rows that can be scored."""
        return self.rows["truth"].notna().to_numpy() | (not self.settings.get("truth"))

    @cached_property
    def settled(self) -> NDArray[np.bool_]:
        """For each row and arm, whether all its answers and grades are in."""
        return np.asarray(self.grid("settled") == 1)

    def grid(self, column: str) -> Floats:
        """The mean over generations, with a row for each row and a column for each arm."""
        shape = len(self.rows), len(self.arms)
        cell = self.answers["row"].to_numpy(np.intp) * shape[1] + self.answers["arm"].to_numpy()
        sums = np.bincount(cell, self.answers[column].to_numpy(float), shape[0] * shape[1])
        with np.errstate(invalid="ignore"):
            return np.asarray(sums / np.bincount(cell, minlength=len(sums))).reshape(shape)

    @cached_property
    def used(self) -> NDArray[np.bool_]:
        """The rows and arms that count: a race's own, or else the rows that every arm finished."""
        used = np.zeros(self.settled.shape, bool)
        if self.settings.get("race"):
            for arm, rows in enumerate(self.race.history[-1].rows if self.race.history else ()):
                used[self.drawn[:rows], arm] = True
        else:
            done = ~np.isnan(self.grid("score")) if self.is_scored else self.settled
            used[done.all(axis=1)] = True
        return used

    @cached_property
    def counted(self) -> pd.DataFrame:
        """The `answers` that are `used`."""
        used = self.used[self.answers["row"], self.answers["arm"]]
        return self.answers if used.all() else self.answers[used]

    def clusters(self, rows: NDArray[Any]) -> NDArray[np.intp] | None:
        """Number the clusters of these rows. A row that names none is one of its own."""
        if not self.settings.get("cluster"):
            return None
        codes, named = pd.factorize(self.rows["cluster"].iloc[rows])
        return np.where(codes < 0, len(named) + np.arange(len(codes)), codes)

    @cached_property
    def drawn(self) -> NDArray[np.intp]:
        """The labelled rows in a race's order, which their order in the input does not affect."""
        seed = self.settings.get("seed", 0)
        lots = [hashlib.sha256(f"{seed} {name}".encode()).digest() for name in self.rows["id"]]
        order = np.argsort(np.array(lots), kind="stable")
        return order[self.labelled[order]]

    @cached_property
    def race_scores(self) -> Floats:
        """A race may skip no row, so an answer that the judge could not grade counts as wrong."""
        return np.where(self.settled, np.nan_to_num(self.grid("score")), np.nan)[self.drawn]

    @cached_property
    def race(self) -> Race:
        """The race, replayed on the answers so far."""
        costs, growth = self.grid("cost_usd")[self.drawn], self.record.facts["compare"]["growth"]
        return decide(self.race_scores, costs, self.settings["margin"], growth)


def scorer_of(settings: Mapping[str, Any], function: ScoreFunction | None = None) -> Scorer:
    """Build the scorer that the `[compare]` table describes."""
    name = settings["scorer"]
    if name not in SCORERS and function is None:
        raise AnalysisError(
            f"The answers are scored by your own function, {name}, which the store does not "
            "hold. Use `effortlab analyze` with the manifest."
        )
    absolute, relative = (settings.get(key, 0.0) for key in ("tolerance", "relative_tolerance"))
    return Scorer(name, absolute, relative, function)


def load_comparison(
    con: duckdb.DuckDBPyConnection, run: str, function: ScoreFunction | None = None
) -> Comparison:
    """Read a run and score its answers. `function` is the user's scorer, if it names one."""
    record = load_record(con, run)
    settings = record.settings.get("compare") or _NOT_SET
    scorer, arms = scorer_of(settings, function), _arms(record, settings)
    if len(arms) < 2 and not (settings.get("truth") or settings.get("judge")):
        raise AnalysisError(
            f'Run "{run}" is a file of prompts with one arm and no truth, so there is nothing to '
            "analyse. Read its answers with `effortlab export`, or name a truth under [compare]."
        )
    table = _rows(con, run, record.facts.get("compare", {}))
    ids = pd.Index(table["id"])
    codes, written = pd.factorize(table.pop("truth"))
    truths = [json.loads(text) for text in written]
    shown = np.array([*(_shortened(scorer.read(truth)) for truth in truths), None], object)
    rows = table[["id", "cluster"]].assign(truth=shown[codes])
    groups = table.drop(columns=["id", "cluster"])
    groups.columns = pd.Index(settings.get("by", ()))

    def scored(batch: pd.DataFrame) -> pd.DataFrame:
        batch["row"] = ids.get_indexer(pd.Index(batch.pop("id"))).astype(np.int32)
        own = codes[batch["row"]]
        return _score(batch, scorer, bool(settings.get("answer")), own, truths)

    query, values = _answers_query(run, arms, settings)
    parts = [
        scored(b.to_pandas()) for b in con.sql(query, params=values).to_arrow_reader(_BATCH_ROWS)
    ]
    answers = pd.concat(parts, ignore_index=True)
    if settings.get("truth"):
        answers.loc[codes[answers["row"]] < 0, "score"] = np.nan
    grades = con.execute("FROM compare_grades WHERE run = ?", [run]).df()
    grades["row"] = ids.get_indexer(pd.Index(grades["id"]))
    grades["arm"] = pd.Index(arms["arm"]).get_indexer(pd.Index(grades["arm"]))
    return Comparison(record, settings, scorer, arms, rows, groups, answers, grades)


def _arms(record: RunRecord, settings: Mapping[str, Any]) -> pd.DataFrame:
    variants = list(record.settings["prompts"].get("templates") or ["default"])
    judge = (settings.get("judge") or {}).get("model")
    return pd.DataFrame(
        [
            (arm_name(model, effort, variant if variants[1:] else None), model, effort, variant)
            for model, efforts in record.efforts.items()
            if model != judge
            for effort in efforts
            for variant in variants
        ],
        columns=["arm", "model", "effort", "variant"],
    )


def _pointer(*names: str) -> str:
    return "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names)


def _rows(con: duckdb.DuckDBPyConnection, run: str, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Read the input rows. Truths stay JSON, so that a user's scorer gets a list as one."""
    by: Sequence[str] = columns.get("by", ())
    names = [columns.get("truth"), columns.get("cluster"), *by]
    groups = "".join(f", trim(cells[{n + 3}] ->> '$') AS by_{n}" for n in range(len(by)))
    return con.execute(
        f"""SELECT id, nullif(trim(cells[2] ->> '$'), '') AS cluster,
            CASE WHEN regexp_matches(cells[1] ->> '$', '[^\\s\\pZ]') THEN cells[1]::VARCHAR END
                AS truth {groups}
        FROM (
            SELECT id, input_row, json_extract(input, $paths::VARCHAR[]) AS cells FROM input_rows
            WHERE run = $run
        ) ORDER BY input_row, id""",
        # No column has an empty name, so "/" finds nothing.
        {"run": run, "paths": [_pointer(name or "") for name in names]},
    ).df()


def _answers_query(
    run: str, arms: pd.DataFrame, settings: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    values: dict[str, Any] = {"run": run} | {key: list(arms[key]) for key in arms.columns}
    answer = "text"
    if field := settings.get("answer"):
        answer = "nullif(json_extract(reply, $field)::VARCHAR, 'null')"
        values["field"] = _pointer(*field.split("."))
    graded, join = "", ""
    if judge := settings.get("judge"):
        values["scale"] = judge["scale"]
        graded = ", j.grade / $scale AS grade, j.state NOT IN ('pending', 'skipped') AS judged"
        join = """LEFT JOIN (
            SELECT id, generation, variant, state, labels ->> 'of' AS answer_key,
                (text::JSON ->> 'grade')::DOUBLE AS grade
            FROM answers WHERE run = $run AND starts_with(variant, 'judge:')
        ) AS j ON (j.id, j.generation, j.variant, j.answer_key)
            = (r.id, r.generation, 'judge:' || arms.name, r.key)"""
    query = f"""
        WITH arms AS (
            SELECT unnest($arm) AS name, unnest($model) AS model, unnest($effort) AS effort,
                unnest($variant) AS variant, unnest(range(len($arm)))::SMALLINT AS arm
        )
        SELECT r.id, arms.arm, r.generation::SMALLINT AS generation, {answer} AS answer,
            r.state NOT IN ('pending', 'skipped') AS settled, r.state = 'invalid' AS invalid,
            r.state IN ('rejected', 'missed') AS rejected,
            -- Rounded, since the order in which re-asks are summed must not decide a race.
            round(coalesce(cost_usd, CASE WHEN r.state = 'rejected' THEN 0 END), 12) AS cost_usd,
            output_tokens::FLOAT AS output_tokens, reasoning_tokens::FLOAT AS reasoning_tokens,
            seconds::FLOAT AS seconds {graded}
        FROM results AS r JOIN arms USING (model, effort, variant) {join}
        WHERE r.run = $run"""
    return query, values


def _score(
    batch: pd.DataFrame,
    scorer: Scorer,
    is_json: bool,
    truth_codes: NDArray[np.intp],
    truths: Sequence[Any],
) -> pd.DataFrame:
    """Score a batch of answers, reading each distinct one once."""
    codes, written = pd.factorize(batch["answer"])
    values = [json.loads(text) if is_json else text for text in written.tolist()]
    read = [scorer.read(value) for value in values]
    shown, distinct = pd.factorize(np.array([*map(_shortened, read), None], object))
    # Not categories, which would keep a Python string for each distinct answer.
    batch["answer"] = pd.array(distinct, "string[pyarrow]").take(shown[codes], allow_fill=True)
    has_answer = batch["answer"].notna().to_numpy()
    batch["unreadable"] = batch["settled"] & ~(has_answer | batch["invalid"] | batch["rejected"])
    score = np.where(batch["settled"] & (truth_codes >= 0), 0.0, np.nan)
    batch["ungraded"] = False
    if scorer.name == "judge":
        judged = batch.pop("judged").eq(True).to_numpy()
        score = np.where(has_answer | ~batch["settled"], batch.pop("grade"), 0.0)
        batch["ungraded"] = has_answer & judged & np.isnan(score)
        batch["settled"] &= judged | ~has_answer
    elif (due := has_answer & (truth_codes >= 0)).any():
        if scorer.name in ("choice", "number"):
            # Long replies that end in the same answer score the same.
            codes, values, read = shown[codes], list(distinct), [None] * len(distinct)
        pairs, inverse = np.unique(codes[due] * len(truths) + truth_codes[due], return_inverse=True)
        places = zip(*(part.tolist() for part in np.divmod(pairs, len(truths))), strict=True)
        found = [scorer.score(values[said], truths[meant], read[said]) for said, meant in places]
        score[due] = np.array(found)[inverse]
    return batch.assign(score=score)


def _shortened(text: str | None) -> str | None:
    """Cut a long answer, and add a checksum so that answers still differ where they did."""
    if text is None or len(text) <= LONGEST_SHOWN:
        return text
    return f"{text[:LONGEST_SHOWN]}\N{HORIZONTAL ELLIPSIS} {zlib.crc32(text.encode()):08x}"
