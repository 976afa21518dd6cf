"""`CascadeJob`: a job of prompts in rounds, each of which asks only what the rule needs next.

As in a race, the whole grid of rows and arms is listed, and a round says which part of it is due.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, Round
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import arms_of
from effortlab_harness.store.database import Connection, literal
from effortlab_harness.studies.cascade.settings import Cascade
from effortlab_harness.studies.cascade.steps import could_give_logprobs, list_steps
from effortlab_harness.studies.compare.job import CompareJob
from effortlab_harness.studies.compare.labels import answer_schema
from effortlab_harness.studies.prompts.job import PromptsJob

_NOTHING: Mapping[str, Sequence[str]] = {"id": []}


class Routing(Protocol):
    """What the analysis decides for a cascade."""

    def advance(self, round: Round) -> tuple[bool, bool]:
        """Record the next stage. Returns whether there was one, and whether all is finished."""

    def fewest_rows(self) -> int: ...

    def pilot_rows(self) -> int: ...


class CascadeJob(PromptsJob):
    """Takes the arguments of the job that it extends, after its own."""

    def __init__(
        self,
        cascade: Cascade,
        routing: Routing,
        all_models: Sequence[Model],
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self.has_rounds = True
        self._cascade, self._routing, self._all_models = cascade, routing, all_models
        self._steps, self._reference = list_steps(
            all_models, self.variants, self._section.generations, cascade.reference
        )
        self._levels = self._check_fields()
        self._is_finished = False
        self._now_due: Mapping[str, Sequence[str]] | str | None = _NOTHING

    def next_round(self, store: Connection, round: Round) -> Job | None:
        if (round.limit or 0) > (most := self._routing.pilot_rows()):
            raise InputError(
                f"{round.source}: a trial asks every arm, and a cascade draws its own pilot. Give "
                f"--limit or --sample at most {most}, or bound a first night with budget_usd."
            )
        if round.number == 0:
            # Nothing can be decided until the store has today's rows and settings.
            settled = store.execute("FROM settled_runs WHERE run = ?", [round.run]).fetchall()
            self._is_finished = bool(settled)
            self._now_due = None if round.limit and not settled else _NOTHING
            return self
        has_advanced, self._is_finished = self._routing.advance(round)
        self._now_due = f"FROM cascade_due WHERE run = {literal(round.run)}"
        return self if has_advanced or round.number == 1 else None

    def due(self) -> Mapping[str, Sequence[str]] | str | None:
        return self._now_due

    def facts(self) -> Mapping[str, Any]:
        cascade = self._cascade
        own = {
            "steps": [step._asdict() for step in self._steps],
            "reference": self._steps.index(self._reference),
            "fields": cascade.fields,
            "confidence": cascade.confidence,
            "levels": self._levels,
            "seed": cascade.seed,
        }
        # A rule stands while these do. Another `agreement` needs only another threshold.
        basis = hashlib.sha256(orjson.dumps(own)).hexdigest()[:16]
        own |= {"basis": basis, "agreement": cascade.agreement}
        return {**super().facts(), "cascade": own, "rest_skipped": self._is_finished}

    def likely_purchases(self, model: str, effort: str, unanswered: int) -> int:
        if (model, effort) == (self._reference.model, self._reference.effort):
            return -(-unanswered // (len(self.variants) * self._section.generations))
        return min(unanswered, self._routing.pilot_rows() * len(self.variants))

    def plan_notes(self, tasks: int) -> list[str]:
        rows, reference = tasks // (len(self.variants) * self._section.generations), self._reference
        notes = [
            f"This is a cascade. The likely cost is that of a pilot and of {reference.arm} on "
            "every row, which it should stay well under. The worst case asks every arm."
        ]
        if rows < (fewest := self._routing.fewest_rows()):
            notes.append(
                f"{rows:,} rows are too few to gain from a cascade at this agreement, so "
                f"{reference.arm} will answer them all. It takes {fewest:,}."
            )
        elif rows < 10 * fewest:
            notes.append(
                f"On {rows:,} rows, the pilot and the audit will take much of what a cascade saves."
            )
        silent = [
            f"{model.name}/{arm.effort}"
            for model in self._all_models
            for arm in arms_of(model)
            if could_give_logprobs(arm) and (model.name, arm.effort) != reference[1:3]
        ]
        if silent:
            notes.append(
                f"{', '.join(silent)} could give log-probabilities, which are the best sign of a "
                "doubtful answer. Ask for them with fields = { logprobs = true }, in a [[models]] "
                "table whose efforts do not reason."
            )
        return notes

    def _check_fields(self) -> list[str]:
        """Refuse a field that the schema lacks, and list the confidence's words in order."""
        if not (schema := self.reply_schema()):
            return []
        for field in self._cascade.fields:
            answer_schema(schema.document, field, "cascade.answer names")
        if not self._cascade.confidence:
            return []
        stated = answer_schema(
            schema.document, self._cascade.confidence, "cascade.confidence names"
        )
        if stated.get("type") in ("string", "object", "array") and "enum" not in stated:
            raise InputError(
                f'cascade.confidence: "{self._cascade.confidence}" has no order. Make it a number, '
                "a boolean, or an enum from the least sure to the surest."
            )
        return [level for level in stated.get("enum", ()) if isinstance(level, str)]


class ScoredCascadeJob(CascadeJob, CompareJob):
    """A cascade whose rows have a truth, which is withheld and checked as a comparison's is."""
