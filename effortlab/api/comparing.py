"""`effortlab.compare`: from a labelled table to the arm to pay for, in one call."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import orjson

from effortlab.api.frames import ModelLike, SchemaLike, as_check, as_inputs
from effortlab.api.results import analyze
from effortlab.api.runs import STORE, RunOptions, run
from effortlab.project import as_manifest
from effortlab_analysis.compare import ComparisonReport, ScoreFunction
from effortlab_harness.studies.compare import GIVEN_IN_PYTHON


def compare(
    table: Any,
    models: ModelLike | Sequence[ModelLike],
    store: str | Path = STORE,
    *,
    truth: str | None = None,
    answer: str | None = None,
    scorer: str | ScoreFunction | None = None,
    template: str | None = None,
    templates: Mapping[str, str] | None = None,
    schema: SchemaLike | None = None,
    system: str | None = None,
    attachments: Sequence[str] = (),
    id_column: str | None = None,
    generations: int = 1,
    margin: float = 0.01,
    tolerance: float = 0.0,
    relative_tolerance: float = 0.0,
    cluster: str | None = None,
    by: str | Sequence[str] = (),
    race: bool = False,
    seed: int = 0,
    judge: Mapping[str, Any] | None = None,
    name: str | None = None,
    budget_usd: float | None = None,
    reasks: int = 1,
    out: str | Path | None = None,
    **flags: Unpack[RunOptions],
) -> ComparisonReport:
    """Ask every arm the rows of `table`, score the answers, and say which arm to pay for.

    `table` and `models` are as in `run_prompts`, and templates are Jinja text. `scorer` may be a
    function of (answer, truth). The other keywords are the keys of `[prompts]` and `[compare]`.
    With `out`, the report is written to that folder too.
    """
    flags["check"], schema = as_check(flags.get("check"), schema)
    variants = {f"template {variant}": text for variant, text in (templates or {}).items()}
    files = {"file": table, "template": template, "schema": schema}
    inputs, digest = as_inputs(files | variants)
    prompts = {key: inputs[key] for key in files.keys() & inputs.keys()} | {
        "templates": {variant: inputs[f"template {variant}"] for variant in templates or ()},
        "system": system,
        "attachments": [attachments] if isinstance(attachments, str) else attachments,
        "attachment_folders": ["."],
        "id_column": id_column,
        "generations": generations,
    }
    scoring = {
        "truth": truth,
        "answer": answer,
        "scorer": GIVEN_IN_PYTHON if callable(scorer) else scorer or "exact",
        "tolerance": tolerance,
        "relative_tolerance": relative_tolerance,
        "margin": margin,
        "cluster": cluster,
        "by": by,
        "race": race,
        "seed": seed,
        "judge": judge,
    }
    if judge and not scorer:
        scoring["scorer"] = "judge"
    # Neither the arms nor the scoring is in the name, so trying others keeps the same cap.
    asked = hashlib.sha256(orjson.dumps([digest, system])).hexdigest()[:8]
    manifest = as_manifest(
        {
            "name": name or f"compare-{asked}",
            "budget_usd": budget_usd,
            "reasks": reasks,
            "models": [models] if isinstance(models, str | Mapping) else list(models),
            "prompts": prompts,
            "compare": scoring,
        }
    )
    if callable(scorer) and manifest.compare:
        manifest.compare.score_with(scorer)
    run(manifest, store, **flags)
    report = analyze(manifest, store, out=out, rehearse=flags.get("rehearse", False))
    assert isinstance(report, ComparisonReport)
    return report
