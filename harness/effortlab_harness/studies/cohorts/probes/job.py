"""A cohort study with probes after its own tasks, which keep their places and their keys."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.templates import load_template
from effortlab_harness.job import Job, Prompt, Snapshot, Task
from effortlab_harness.market.companies import load_companies
from effortlab_harness.shipped import PROMPTS
from effortlab_harness.studies.cohorts.job import CohortJob
from effortlab_harness.studies.cohorts.packets import json_line
from effortlab_harness.studies.cohorts.probes.contract import Contract, reply_schema
from effortlab_harness.studies.cohorts.probes.sample import probe_dates
from effortlab_harness.studies.cohorts.probes.settings import Probes
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Formation, sessions_before

_NEEDED = {"recall": ("records", "first_day"), "unmask": ("records",)}
_SUBJECTS = pa.schema(
    {
        "probe": pa.string(),
        "formation_date": pa.date32(),
        "part": pa.int32(),
        "item": pa.int32(),
        "ticker": pa.string(),
        "symbol": pa.string(),
        "names": pa.list_(pa.string()),
    }
)


class Question(NamedTuple):
    """One probe of one chunk of a date's stocks."""

    probe: str
    day: date
    part: int
    """The number of the study's chunk that holds these stocks."""
    records: dict[str, str]
    """Each ticker's line in the prompt. Their ids count from 1."""


class ProbedJob(Job):
    """A cohort study's job, with the probes' tasks after its own."""

    def __init__(self, job: CohortJob, study: CohortStudy, probes: Probes) -> None:
        self._job, self._study, self._inputs = job, study, job.inputs
        self.check_version, self.guards_revisions = job.check_version, job.guards_revisions
        self._template_files: dict[str, Path] = {
            probe: getattr(probes, f"{probe}_template") or PROMPTS / f"probe_{probe}.txt"
            for probe in probes.chosen
        }
        self._templates = {probe: load_template(f) for probe, f in self._template_files.items()}
        for probe, template in self._templates.items():
            for name in _NEEDED[probe]:
                if name not in template.variables:
                    raise InputError(
                        f"{template.name} never uses {{{{ {name} }}}}, without which the {probe} "
                        "probe cannot be answered. Add it."
                    )
        self._schemas = {probe: reply_schema(probe) for probe in probes.chosen}
        self._identities = self._identify(require_names=probes.recall)

        closed = {f.day: f for f in self._inputs.formations if self._last_day(f.day)}
        self._days = probe_dates(list(closed), study.holding_periods, probes.dates, study.seed)
        self._questions = [
            Question(probe, day, part, records)
            for day in self._days
            for probe in probes.chosen
            for part, tickers in enumerate(closed[day].chunks, start=1)
            if (records := self._records(probe, closed[day], tickers))
        ]
        self._first = job.task_count

    def refusal(self, run: str, facts: Mapping[str, Any]) -> str | None:
        return self._job.refusal(run, facts)

    def tasks(self) -> Iterator[Task]:
        return itertools.chain(self._job.tasks(), map(self._task, self._questions))

    def tasks_at(self, positions: Iterable[int]) -> Iterator[Task]:
        for probing, group in itertools.groupby(positions, key=lambda at: at >= self._first):
            if probing:
                yield from (self._task(self._questions[at - self._first]) for at in group)
            else:
                yield from self._job.tasks_at(group)

    def files(self) -> list[Input]:
        return [*self._job.files(), *self._template_files.values()]

    def hashes(self) -> dict[str, str]:
        return {
            **self._job.hashes(),
            **{f"{probe} probe": template.sha256 for probe, template in self._templates.items()},
            "probed dates": hashlib.sha256(orjson.dumps(self._days)).hexdigest(),
        }

    def facts(self) -> dict[str, Any]:
        return self._job.facts()

    def snapshots(self) -> Iterator[Snapshot]:
        yield from self._job.snapshots()
        for day, questions in itertools.groupby(self._questions, key=lambda each: each.day):
            rows = [
                (probe, day, part, item, ticker, *self._identities[ticker])
                for probe, _, part, records in questions
                for item, ticker in enumerate(records, start=1)
            ]
            yield Snapshot(
                "probe_subjects",
                day.isoformat(),
                pa.table([*zip(*rows, strict=True)], schema=_SUBJECTS),
            )

    def _identify(self, *, require_names: bool) -> dict[str, tuple[str, list[str]]]:
        """Each eligible ticker's symbol, and its name followed by its aliases."""
        known: dict[str, tuple[str, list[str]]] = {}
        if self._study.companies:
            columns = load_companies(self._study, self._inputs.panel.tickers)[
                ["ticker", "symbol", "name", "aliases"]
            ]
            known = {t: (symbol, [name, *others]) for t, symbol, name, others in columns.to_numpy()}
        eligible = self._inputs.universe.assets
        numbered = [ticker for ticker in eligible if ticker.isdigit() and ticker not in known]
        if numbered and require_names:
            raise InputError(
                f"probes.recall: {len(numbered)} of the stocks have only a number "
                f"({', '.join(numbered[:5])}), which no model would recognise. "
                "Name them in study.companies, a file of ticker and name."
            )
        return {ticker: known.get(ticker, (ticker, [])) for ticker in eligible}

    def _last_day(self, day: date) -> date | None:
        """The last session of the cohort that forms on `day`; None if the prices end sooner."""
        panel = self._inputs.panel
        last = sessions_before(panel, day) + self._study.holding_days - 1
        later = [formation.day for formation in self._inputs.formations if formation.day > day]
        if later := later[self._study.holding_periods - 1 :]:
            last = sessions_before(panel, later[0]) - 1
        return panel.dates[last].date() if last < len(panel.dates) else None

    def _records(self, probe: str, formation: Formation, tickers: Iterable[str]) -> dict[str, str]:
        shown: dict[str, dict[str, Any]] = {}
        if probe == "recall":
            for ticker in tickers:
                symbol, names = self._identities[ticker]
                shown[ticker] = {"ticker": symbol} | ({"company": names[0]} if names else {})
        else:
            # The very articles that the masked condition shows, cut to the same lengths.
            tickers = list(tickers)
            lines = self._inputs.packets["masked"].lines(formation, tickers)
            for ticker, line in zip(tickers, lines, strict=True):
                if articles := orjson.loads(line)["articles"]:
                    shown[ticker] = {"articles": articles}
        return {
            ticker: json_line({"id": number, **record})
            for number, (ticker, record) in enumerate(shown.items(), start=1)
        }

    def _task(self, question: Question) -> Task:
        probe, day, part, records = question
        values: dict[str, Any] = {"count": len(records), "records": "\n".join(records.values())}
        if probe == "recall":
            # Only here: the masked condition hides the date, so the unmasking probe does too.
            values |= {"first_day": day, "last_day": self._last_day(day)}
        schemas = {"standard": self._schemas[probe], "none": None}
        kind = self._study.reply_schema
        schema = reply_schema(probe, len(records)) if kind == "pinned" else schemas[kind]
        return Task(
            id=f"probe/{probe}/{day}/{part}",
            prompt=Prompt(
                [{"role": "user", "content": self._templates[probe].render(values)}], schema
            ),
            scope=f"{day}/{probe}",
            check=Contract(probe, len(records)),
            # No `chunk` label, which is what makes a task one of the study's own.
            labels={"probe": probe, "formation_date": day.isoformat(), "part": part},
        )
