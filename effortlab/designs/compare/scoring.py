"""Scoring for a comparison while it runs: checking its labels, and where its race stands."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from effortlab_analysis.compare import (
    Comparison,
    ScoreFunction,
    Scorer,
    Target,
    class_of_metric,
    load_comparison,
    race_rounds,
    scored_parts,
    scorer_of,
)
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report import listed
from effortlab_harness.errors import InputError
from effortlab_harness.store import connect
from effortlab_harness.studies.compare import GIVEN_IN_PYTHON, SCORERS, Compare, Standing
from effortlab_harness.studies.prompts import load_named


class Scoring:
    """Answers a `CompareJob`'s questions about labels and scores, which the analysis knows."""

    def __init__(self, section: Compare, store: Path) -> None:
        self._store, self._metric, self._functions = store, section.metric, score_functions(section)
        self._scorers = {
            part["answer"] or "": scorer_of(part, self._functions)
            for part in scored_parts(section.model_dump())
        }

    def objections(
        self, field: str, truths: Sequence[Any], schema: Mapping[str, Any]
    ) -> Iterator[str | None]:
        scorer = self._scorers[field].fitted(truths)
        yield from (_objection(scorer, schema, truth) for truth in truths)
        try:
            class_of_metric(self._metric, Target(field, scorer, truths, np.arange(len(truths))))
        except AnalysisError as error:
            raise InputError(str(error)) from None

    def standing(self, run: str) -> Standing:
        with connect(self._store) as con:
            comparison = load_comparison(con, run, self._functions)
        race = comparison.race
        return Standing(
            race_rounds(comparison).to_dict("records"),  # type: ignore[arg-type]
            None if race.winner is None else comparison.names[race.winner],
            _missing(comparison),
            race.is_blocked,
        )


def score_functions(section: Compare) -> dict[str, ScoreFunction]:
    """Load the user's own scorers, by the field that each scores."""
    functions = {}
    for field, part in section.parts.items():
        if part.scorer not in SCORERS:
            given = part.scorer == GIVEN_IN_PYTHON
            function = part.function if given else load_named(part.scorer)[0]
            if not callable(function):
                raise InputError(f"compare.scorer: {part.scorer} names no function. Correct it.")
            functions[field] = function
    return functions


def _objection(scorer: Scorer, schema: Mapping[str, Any], truth: Any) -> str | None:
    if why := scorer.objection(truth):
        return why
    if scorer.name not in ("exact", "choice", "f1") or scorer.extract:
        return None
    if (fields := schema.get("properties")) and "{" not in str(truth):
        return (
            f"cannot match a whole reply with the fields {listed(list(fields))}. Name the one to "
            "score as compare.answer"
        )
    allowed = [True, False] if schema.get("type") == "boolean" else schema.get("enum")
    if allowed and scorer.name != "f1" and not any(scorer.score(one, truth) for one in allowed):
        return (
            f"is none of the answers that the schema allows: {listed(list(map(str, allowed)), 12)}"
            ". Correct the label or the schema, or empty the cell to leave the row unscored"
        )
    if schema.get("type") in ("integer", "number") and Scorer("number").objection(truth):
        return (
            "is not a number, and the schema allows only numbers. Correct the label or the schema"
        )
    return None


def _missing(comparison: Comparison) -> dict[str, list[str]]:
    """List the ids of the rows that the open round still lacks a score for, by arm."""
    ids = comparison.rows["id"].to_numpy()[comparison.drawn]
    unscored = np.isnan(comparison.race_scores)
    return {
        name: ids[:rows][unscored[:rows, arm]].tolist()
        for arm, (name, rows) in enumerate(zip(comparison.names, comparison.race.rows, strict=True))
    }
