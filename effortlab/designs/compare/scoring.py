"""Scoring for a comparison while it runs: checking its labels, and where its race stands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from effortlab_analysis.compare import (
    Comparison,
    ScoreFunction,
    Scorer,
    load_comparison,
    race_rounds,
    scorer_of,
)
from effortlab_analysis.report import listed
from effortlab_harness.errors import InputError
from effortlab_harness.store import connect
from effortlab_harness.studies.compare import GIVEN_IN_PYTHON, SCORERS, Compare, Standing
from effortlab_harness.studies.prompts import load_named


class Scoring:
    """Answers a `CompareJob`'s questions about labels and scores, which the analysis knows."""

    def __init__(self, section: Compare, store: Path) -> None:
        self._store, self._function = store, score_function(section)
        self._scorer = scorer_of(section.model_dump(), self._function)

    def objection(self, truth: Any, schema: Mapping[str, Any]) -> str | None:
        return _objection(self._scorer, schema, truth)

    def standing(self, run: str) -> Standing:
        with connect(self._store) as con:
            comparison = load_comparison(con, run, self._function)
        winner = comparison.race.winner
        return Standing(
            race_rounds(comparison).to_dict("records"),  # type: ignore[arg-type]
            None if winner is None else comparison.names[winner],
            _missing(comparison),
        )


def score_function(section: Compare) -> ScoreFunction | None:
    """Load the user's own scorer, if the section names one."""
    if section.scorer in SCORERS:
        return None
    function = section.function
    if section.scorer != GIVEN_IN_PYTHON:
        function = load_named(section.scorer)[0]
    if not callable(function):
        raise InputError(f"compare.scorer: {section.scorer} names no function. Correct it.")
    return function


def _objection(scorer: Scorer, schema: Mapping[str, Any], truth: Any) -> str | None:
    if why := scorer.objection(truth):
        return why
    if scorer.name not in ("exact", "choice", "f1"):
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
    ids, unscored = (
        comparison.rows["id"].to_numpy()[comparison.drawn],
        np.isnan(comparison.race_scores),
    )
    return {
        name: ids[:rows][unscored[:rows, arm]].tolist()
        for arm, (name, rows) in enumerate(zip(comparison.names, comparison.race.rows, strict=True))
    }
