"""From a chunk's packets to its prompt: the templates, the reply schema and the contract."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.templates import load_template
from effortlab_harness.job import Prompt
from effortlab_harness.manifest.model import Model
from effortlab_harness.market.masking import masker as masking
from effortlab_harness.shipped import PROMPTS
from effortlab_harness.studies.cohorts.conditions import shown_in
from effortlab_harness.studies.cohorts.contract import STANDARD_SCHEMA, Contract, pinned_schema
from effortlab_harness.studies.cohorts.settings import CohortStudy


class Wording:
    """Makes each task's prompt, and the check of its reply."""

    def __init__(self, study: CohortStudy, models: Sequence[Model]) -> None:
        _check_chain(study, models)
        self._study = study
        self.variants = list(study.templates.variants) or ["default"]
        self.files = _template_files(study)
        self._templates = {use: load_template(path) for use, path in self.files.items()}
        for (_, role), template in self._templates.items():
            if role != "system" and "packets" not in template.variables:
                raise InputError(
                    f"{template.name} never uses {{{{ packets }}}}, so the model would see no "
                    "asset. Put it where the assets belong."
                )

    def hashes(self) -> dict[str, str]:
        several = self._study.templates.variants
        hashes = {
            f"{role} prompt{f' of {variant}' if several else ''}": template.sha256
            for (variant, role), template in self._templates.items()
        }
        if schema := self._schema(["A"]):
            hashes["reply schema"] = _sha256(schema)
        if self._study.shows("masked"):
            hashes["masking rules"] = _sha256(masking.VERSION)
        return hashes

    def ask(
        self, condition: str, assets: list[str], packets: str, variant: str = "default"
    ) -> tuple[Prompt, Contract]:
        shown = shown_in(condition, own_features=self._study.features is not None)
        values = {
            "condition": condition,
            "holding_days": self._study.holding_days,
            "count": len(assets),
            "assets": assets,
            "packets": packets,
            "shown": shown,
        }
        messages = [
            {"role": "system", "content": self._templates[variant, "system"].render(values)},
            {"role": "user", "content": self._templates[variant, shown.role].render(values)},
        ]
        return Prompt(messages, self._schema(assets)), Contract(assets, self._study.omitted_share)

    def _schema(self, assets: Sequence[str]) -> dict[str, Any] | None:
        if self._study.reply_schema == "pinned":
            return pinned_schema(assets)
        return STANDARD_SCHEMA if self._study.reply_schema == "standard" else None


def _template_files(study: CohortStudy) -> dict[tuple[str, str], Path]:
    """Find the template of each variant and role."""
    roles = ["system", *(shown.role for shown in study.shown.values())]
    # The paper's prompts explain only the paper's inputs.
    beyond = {"numerical": study.features, "news": study.news_sessions > 1}
    return {
        (variant, role): getattr(files, role)
        or getattr(study.templates, role)
        or PROMPTS / f"cohort_{'combined' if beyond.get(role) else role}.txt"
        for variant, files in (study.templates.variants or {"default": study.templates}).items()
        for role in roles
    }


def _check_chain(study: CohortStudy, models: Sequence[Model]) -> None:
    """Refuse a slip in `confirmatory_chain` now, before anything is paid."""
    efforts = {model.name: model.efforts for model in models}
    for name, pairs in study.confirmatory_chain.items():
        key = f"study.confirmatory_chain.{name}"
        if name not in efforts:
            raise InputError(f"{key}: no model has that name. Use one of: {', '.join(efforts)}.")
        for pair in pairs:
            if len(set(pair) & set(efforts[name])) < 2:
                raise InputError(
                    f"{key}: {' to '.join(pair)} is not a step between two of this model's "
                    f"efforts, which are: {', '.join(efforts[name]) or 'none given'}."
                )


def _sha256(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()
