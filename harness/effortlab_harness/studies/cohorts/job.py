"""A cohort study as a job: one task for each formation date, condition, chunk and generation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from effortlab_harness.in_memory import Input
from effortlab_harness.job import Job, Prompt, Snapshot, Task
from effortlab_harness.manifest.model import Model
from effortlab_harness.studies.cohorts import snapshots
from effortlab_harness.studies.cohorts.contract import Contract
from effortlab_harness.studies.cohorts.contrasts import declared_contrasts
from effortlab_harness.studies.cohorts.inputs import Inputs
from effortlab_harness.studies.cohorts.own_values import portfolio_hashes
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Formation
from effortlab_harness.studies.cohorts.wording import Wording


class Question(NamedTuple):
    """One chunk of one date's stocks under one condition and prompt, whatever the generation."""

    formation: Formation
    condition: str
    chunk: int
    """From 1."""
    variant: str


def change_of_kind(run: str, facts: Mapping[str, Any], *, forward: bool) -> str | None:
    if ("forward" in facts) == forward:
        return None
    return (
        f'"{run}" began {"with" if forward else "without"} an `end`, and a study cannot become a '
        "forward run or cease to be one. Undo that edit, or change `name`. To end a forward run, "
        "stop running it."
    )


class CohortJob(Job):
    """A study of the past, as the tasks to buy and the inputs to freeze beside them."""

    guards_revisions = True

    def __init__(self, study: CohortStudy, models: Sequence[Model]) -> None:
        self._study, self._wording = study, Wording(study, models)
        self._contrasts = declared_contrasts(study, models)
        self.inputs = Inputs(study)
        audited = set(self.inputs.audit_dates)
        repeats = study.audit.generations if study.audit else 1
        # Date by date, so that a pilot or a stopped run leaves whole dates to compare.
        self._order = [
            (Question(formation, condition, chunk, variant), generation)
            for formation in self.inputs.formations
            for condition in study.conditions
            for chunk in range(1, len(formation.chunks) + 1)
            for variant in self._wording.variants
            for generation in range(1, (repeats if formation.day in audited else 1) + 1)
        ]

    @property
    def task_count(self) -> int:
        return len(self._order)

    def refusal(self, run: str, facts: Mapping[str, Any]) -> str | None:
        return change_of_kind(run, facts, forward=False)

    def tasks(self) -> Iterator[Task]:
        return self.tasks_at(range(len(self._order)))

    def tasks_at(self, positions: Iterable[int]) -> Iterator[Task]:
        built = None
        for position in positions:
            question, generation = self._order[position]
            if question != built:
                built, (prompt, contract) = question, self._ask(question)
            formation, condition, chunk, variant = question
            day = formation.day.isoformat()
            yield Task(
                id=f"{day}/{condition}/{chunk}",
                prompt=prompt,
                generation=generation,
                variant=variant,
                # Two dates without news can have the same prompt, yet each needs its own sample.
                scope=f"{day}/{condition}",
                check=contract,
                labels={"formation_date": day, "condition": condition, "chunk": chunk},
            )

    def files(self) -> list[Input]:
        return [*self.inputs.files, *self._wording.files.values()]

    def hashes(self) -> dict[str, str]:
        return self._wording.hashes() | portfolio_hashes(self._study)

    def facts(self) -> dict[str, Any]:
        return self.inputs.facts() | ({"contrasts": self._contrasts} if self._contrasts else {})

    def snapshots(self) -> Iterator[Snapshot]:
        inputs = self.inputs
        for formation in inputs.formations:
            yield snapshots.members(formation, inputs.universe, inputs.sectors)
            yield snapshots.features(formation, inputs.features)
        eligible = inputs.universe.eligible
        yield from snapshots.returns(inputs.panel, eligible, inputs.formations, self._study)
        for rival, scores in inputs.rivals.items():
            yield snapshots.rival_scores(rival, scores)
        yield from snapshots.own_values(inputs.own_values)

    def _ask(self, question: Question) -> tuple[Prompt, Contract]:
        formation, condition, chunk, variant = question
        tickers = formation.chunks[chunk - 1]
        assets = [self.inputs.universe.assets[ticker] for ticker in tickers]
        packets = "\n".join(self.inputs.packets[condition].lines(formation, tickers))
        return self._wording.ask(condition, assets, packets, variant)
