"""`CompareJob`: a job of prompts whose truth is withheld, with a judge or a race if it has one.

The whole grid of rows and arms is always listed. Each round only says which part of it is `due`.
"""

from __future__ import annotations

import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.tables import plain
from effortlab_harness.job import FollowUp, Job, Round, Snapshot, Task
from effortlab_harness.log import log
from effortlab_harness.manifest.model import Model
from effortlab_harness.studies.compare import judge
from effortlab_harness.studies.compare.labels import (
    Labels,
    answer_schema,
    digest_of,
    is_empty,
    read_labels,
)
from effortlab_harness.studies.compare.settings import Compare
from effortlab_harness.studies.prompts.job import PromptsJob
from effortlab_harness.studies.prompts.settings import Prompts

if TYPE_CHECKING:
    from effortlab_harness.store.database import Connection

_RACE = (
    "This is a race: it stops once the choice is settled, so the figures for the whole table are "
    "its most. Arms ten points apart are told within a few hundred rows. Close arms take "
    "thousands, so they and small tables save little."
)
_JUDGE = (
    "The judge is counted as grading every answer that is still to come. It grades equal answers "
    "once, so it may take fewer calls."
)


@dataclass(frozen=True, slots=True)
class Standing:
    """Where a race stands, as the analysis finds it."""

    rounds: Sequence[Mapping[str, Any]]
    """The rows of the view `race_rounds`."""
    winner: str | None
    missing: Mapping[str, Sequence[str]]
    """For each arm, the ids of the rows that the open round still lacks a score for."""
    is_blocked: bool = False
    """More rows would not settle it, since too many answers are unreadable or ungraded."""


class Scoring(Protocol):
    """What the job needs from the analysis, which the harness does not import."""

    def objections(
        self, field: str, truths: Sequence[Any], schema: Mapping[str, Any]
    ) -> Iterator[str | None]:
        """Say of each truth why no answer that fits `schema` could match it, if none could."""

    def standing(self, run: str) -> Standing:
        """Score what the run has stored, and say where its race stands."""


class CompareJob(PromptsJob):
    """Asks every arm each row. Without `buys`, a run only records the labels and settings."""

    def __init__(
        self,
        prompts: Prompts,
        section: Compare,
        models: Sequence[Model],
        scoring: Scoring,
        check: Any = None,
        *,
        store: Path | None = None,
        run: str | None = None,
        buys: bool = True,
    ) -> None:
        withheld = list(section.truths.values())
        super().__init__(prompts, models, check, withheld=withheld, store=store, run=run)
        self._compare, self._models = section, models
        self._scoring, self.buys = scoring, buys
        for truth in withheld:
            self._refuse_sending(truth)
        schema = self.reply_schema()
        self._answer_schemas = {
            field: answer_schema(schema.document, field) if schema else {}
            for field in section.parts
        }
        asked = [
            (model.name, effort) for model in models for effort in model.efforts or ["default"]
        ]
        self._grader = None
        if section.judge:
            [grading] = [pair for pair in asked if pair[0] == section.judge.model]
            asked.remove(grading)
            self._grader = judge.Grader(section.judge, grading[1])
        self._asked = frozenset(asked)
        self._arms = {
            "/".join([*pair, variant] if self.variants[1:] else pair): (*pair, variant)
            for pair in asked
            for variant in self.variants
        }
        self.has_rounds = bool(section.race or section.judge)
        self._race: Mapping[str, Any] = {}
        self._to_grade: Path | None = None
        self._last_round: object = None
        self._due: Mapping[str, Sequence[str]] | None = None

    @cached_property
    def labels(self) -> Labels:
        def named() -> Iterator[Any]:
            for index, raw in enumerate(self._rows):
                try:
                    yield self._id(index, raw.cells), raw
                except InputError as error:
                    raise InputError(f"{raw.place}: {error}") from None

        def objections(field: str, truths: Sequence[Any]) -> Iterator[str | None]:
            return self._scoring.objections(field, truths, self._answer_schemas[field])

        return read_labels(named(), self._compare, self._rows.name, objections)

    @cached_property
    def input_digest(self) -> str | None:
        """A hash that changes with any label or grade. A query's rows have none."""
        grades = self._compare.judge and self._compare.judge.grades
        if self._section.sql:
            return None
        return digest_of([*self._rows.files, *([grades] if grades and grades.is_file() else [])])

    def next_round(self, store: Connection, round: Round) -> Job | None:
        answers = self._find_answers(store, round.run)
        if round.number == 0:
            # Scores mean nothing until the store has today's rows and settings.
            stored = store.execute("SELECT facts FROM runs WHERE run = ?", [round.run]).fetchone()
            self._race = orjson.loads(stored[0]).get("race", {}) if stored else {}
            self._due = {"variant": [] if self._compare.race else self.variants}
            return self
        if not self._compare.race:
            self._due = None
            return self if round.number == 1 else None
        standing, before = self._scoring.standing(round.run), self._race
        self._race = {"rounds": list(standing.rounds), "winner": standing.winner}
        this_round = (standing.missing, answers)
        if self._race == before and (standing.winner or this_round == self._last_round):
            return None
        if self._race != before:
            self._announce(standing)
        self._last_round, self._due = this_round, self._requests_for(standing.missing)
        return self

    def due(self) -> Mapping[str, Sequence[str]] | str | None:
        return self._due if self.buys else {"id": []}

    def tasks_at(self, positions: Iterable[int]) -> Iterator[Task]:
        return (
            self._with_grading(self._grader, positions)
            if self._grader
            else super().tasks_at(positions)
        )

    def follow_ups_from(self) -> int | None:
        if not self._grader:
            return None
        return len(self.labels.ids) * len(self.variants) * self._section.generations

    def follow_up(self) -> FollowUp | None:
        grader = self._grader
        return FollowUp(*grader.arm, grader.instruction_bytes) if grader else None

    def files(self) -> Sequence[Input] | None:
        return None if self._grader else super().files()

    def facts(self) -> Mapping[str, Any]:
        section, labels = self._compare, self.labels
        cautions = [_RACE] * section.race + [_JUDGE] * bool(section.judge)
        if labels.unlabelled:
            cautions.append(
                f"{labels.unlabelled:,} of {len(labels.ids):,} rows have no truth (the first is "
                f"{labels.first_unlabelled}). They are "
                f"{'neither asked nor' if section.race else 'asked, but not'} scored."
            )
        by_batch = any(model.delivery == "batch" for model in self._models)
        own: dict[str, Any] = {
            "truth": labels.columns.get(section.truth or ""),
            "cluster": labels.columns.get(section.cluster or ""),
            "by": [labels.columns[name] for name in section.by],
            "growth": section.growth or (2 if by_batch else 1.25),
            "input": self.input_digest,
        }
        if section.fields:
            own["fields"] = {field: labels.columns[name] for field, name in section.truths.items()}
        finished = bool(self._race.get("winner"))
        race = {"race": self._race, "rest_skipped": finished} if section.race else {}
        return {**super().facts(), "cautions": cautions, "compare": own, **race}

    def snapshots(self) -> Iterable[Snapshot]:
        return self._grades

    @cached_property
    def _grades(self) -> list[Snapshot]:
        if not (settings := self._compare.judge) or not settings.grades:
            return []
        import pyarrow as pa

        known = set(self.labels.ids), list(self._arms), self._section.generations
        rows = list(judge.read_grades(settings.grades, settings.scale, *known))
        # Without keys the table is as in format 2, whose runs would otherwise see new inputs.
        table = pa.Table.from_pylist(rows)
        if rows and table["key"].null_count == len(rows):
            table = table.drop_columns("key")
        return [Snapshot("grades", "all", table)] if rows else []

    def _refuse_sending(self, truth: str) -> None:
        """Refuse a template that names a truth. A use that is not caught here finds nothing."""
        by_name = rf"(?i)\brow\s*(?:\.get\s*\(|\.|\[)\s*['\"]?{re.escape(truth)}\b"
        wording = self._wording
        for template in [*wording.templates.values(), *wording.system_templates.values()]:
            if plain(truth) in map(plain, template.variables) or re.search(
                by_name, template.source
            ):
                raise InputError(
                    f'{template.name}: it uses "{truth}", which holds the truth, so it would give '
                    "the answer away. Remove it, or name another column as the truth."
                )

    def _requests_for(self, missing: Mapping[str, Sequence[str]]) -> Mapping[str, Sequence[str]]:
        rows = [(name, *self._arms[arm]) for arm, ids in missing.items() for name in ids]
        if self._grader:
            grading = self._grader.arm
            rows += [
                (name, *grading, judge.PREFIX + arm) for arm in missing for name in missing[arm]
            ]
        columns = ("id", "model", "effort", "variant")
        return {column: [row[at] for row in rows] for at, column in enumerate(columns)}

    def _announce(self, standing: Standing) -> None:
        latest = standing.rounds[-len(self._arms) :]
        if standing.winner:
            log("race", rounds=latest[0]["round"], winner=standing.winner)
        elif standing.is_blocked:
            log(
                "race",
                stopped="too many answers are unreadable or ungraded",
                see="effortlab analyze",
            )
        elif latest:
            racing = [row for row in latest if row["status"] == "racing"]
            rows, arms = min(row["rows"] for row in racing), ", ".join(r["arm"] for r in racing)
            log("race", round=latest[0]["round"], rows=rows, racing=arms)

    def _find_answers(self, store: Connection, run: str) -> int:
        """Set aside the answers to grade, in the input's order, and count them."""
        if not self._grader:
            return 0
        names = {arm: name for name, arm in self._arms.items()}
        found = store.execute(
            """SELECT position, model, effort, variant, generation, key, final_text FROM arm_answers
            JOIN (SELECT unnest($ids) AS id, unnest(range(len($ids))) AS position) USING (id)
            WHERE run = $run AND final_text IS NOT NULL AND NOT starts_with(variant, $prefix)
            ORDER BY position, model, effort, variant, generation""",
            {"run": run, "ids": self.labels.ids, "prefix": judge.PREFIX},
        )
        path, count = Path(self._scratch.name) / "answers.jsonl", 0
        with path.open("wb") as file:
            for position, *arm, generation, key, text in iter(found.fetchone, None):
                if (name := names.get(tuple(arm))) and (reply := self._graded_part(text)):
                    file.write(orjson.dumps([position, name, generation, key, reply]) + b"\n")
                    count += 1
        self._to_grade = path if count else None
        return count

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="effortlab-")

    def _graded_part(self, text: str) -> str | None:
        if not self._compare.answer:
            return text
        try:
            value = orjson.loads(text)
            for name in self._compare.answer.split("."):
                value = value[name]
        except (orjson.JSONDecodeError, LookupError, TypeError):
            return None
        return None if value is None else orjson.dumps(value).decode()

    def _with_grading(self, grader: judge.Grader, positions: Iterable[int]) -> Iterator[Task]:
        first = self.follow_ups_from() or 0
        for is_grading, run in itertools.groupby(positions, key=lambda position: position >= first):
            if not is_grading:
                yield from (task._replace(arms=self._asked) for task in super().tasks_at(run))
                continue
            listed = enumerate(self._grading(grader), first)
            for wanted in run:
                if not (task := next((task for at, task in listed if at == wanted), None)):
                    return
                yield task

    def _grading(self, grader: judge.Grader) -> Iterator[Task]:
        if not self._to_grade:
            return
        column = self.labels.columns.get(self._compare.truth or "")
        rows = enumerate(self.rows())
        with self._to_grade.open("rb") as file:
            for position, answers in itertools.groupby(map(orjson.loads, file), lambda a: a[0]):
                row, asked = next(found for at, found in rows if at == position)
                truth = row.get(column) if column else None
                if not (column and is_empty(truth)):
                    yield from (grader.task(asked, truth, *answer[1:]) for answer in answers)
