"""`effortlab.compare`: from a labelled table to the arm to pay for, in one call."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import orjson

from effortlab.api.frames import ModelLike, as_inputs
from effortlab.api.question import PromptSettings, Question
from effortlab.api.results import analyze
from effortlab.api.runs import STORE, RunOptions, run
from effortlab.project import as_manifest
from effortlab_analysis.compare import ComparisonReport, ScoreFunction
from effortlab_harness import InMemory, Input


def compare(
    table: Any,
    models: ModelLike | Sequence[ModelLike],
    store: str | Path = STORE,
    *,
    truth: str | None = None,
    answer: str | None = None,
    scorer: str | ScoreFunction | None = None,
    extract: str | None = None,
    fields: Mapping[str, Mapping[str, Any]] | None = None,
    metric: str = "score",
    unreadable: str = "doubtful",
    margin: float = 0.01,
    tolerance: float = 0.0,
    relative_tolerance: float = 0.0,
    cluster: str | None = None,
    by: str | Sequence[str] = (),
    race: bool = False,
    seed: int = 0,
    growth: float | None = None,
    judge: Mapping[str, Any] | None = None,
    templates: Mapping[str, str] | None = None,
    out: str | Path | None = None,
    **settings: Unpack[PromptSettings],
) -> ComparisonReport:
    """Ask every arm the rows of `table`, score the answers, and say which arm to pay for.

    It takes the tables, models and keywords that `run_prompts` does. `truth` to `judge` are the
    keys of `[compare]`, where any `scorer` may be a function of (answer, truth). With `out`, the
    report is written to that folder too.

    `templates` gives several Jinja texts by name, and `system` and `examples` may be dicts with
    those names as keys. Without `templates`, each of their keys is a variant of the one
    `template`, as in `examples={"zero_shot": None, "few_shot": table}`.

    The report has `chosen`, the tables `arm_scores` and `contrasts`, and `gate(arm)`, which is
    "pass", "fail" or "undecided" as for `analyze --require`.
    """
    system, examples = settings.get("system"), {}
    if isinstance(settings.get("examples"), Mapping):
        examples = settings.pop("examples")
    if not templates and (names := [*(system if isinstance(system, Mapping) else ()), *examples]):
        templates = dict.fromkeys(names, settings.pop("template", None) or "{{ prompt }}")
    question = Question.of(table, models, store, settings)
    variants = {f"template {name}": text for name, text in (templates or {}).items()}
    inputs, digest = as_inputs(question.inputs | variants)

    document = question.manifest()
    # Neither the arms nor the scoring is in the name, so trying others keeps the same cap.
    asked = hashlib.sha256(orjson.dumps([digest, system], default=dict)).hexdigest()[:8]
    document["name"] = settings.get("name") or f"compare-{asked}"
    prompts = document["prompts"]
    prompts["templates"] = {name: inputs[f"template {name}"] for name in templates or ()}
    if given := {name: rows for name, rows in examples.items() if rows is not None}:
        prompts["examples"] = {name: _examples_of(name, rows) for name, rows in given.items()}
    document["compare"] = {
        "truth": truth,
        "answer": answer,
        "scorer": scorer or ("judge" if judge else "exact"),
        "extract": extract,
        "fields": fields or {},
        "metric": metric,
        "unreadable": unreadable,
        "tolerance": tolerance,
        "relative_tolerance": relative_tolerance,
        "margin": margin,
        "cluster": cluster,
        "by": by,
        "race": race,
        "seed": seed,
        "growth": growth,
        "judge": judge,
    }
    manifest = as_manifest(document)
    flags: Any = {
        key: value for key, value in settings.items() if key in RunOptions.__annotations__
    }
    run(manifest, store, **flags | {"check": question.check})
    report = analyze(manifest, store, out=out, rehearse=settings.get("rehearse", False))
    assert isinstance(report, ComparisonReport)
    return report


def _examples_of(variant: str, rows: Any) -> Input:
    given = as_inputs({"examples": rows})[0]["examples"]
    if isinstance(given, Path):
        return given
    return InMemory(f"examples of {variant}", given.content, f"examples {variant}.parquet")
