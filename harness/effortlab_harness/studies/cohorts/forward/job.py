"""A forward run as a job: today's tasks, and the earlier ones that must be recorded as missed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

import orjson
import pyarrow as pa

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, NothingDue, Prompt, Round, Snapshot, Task
from effortlab_harness.log import log
from effortlab_harness.manifest.model import Model
from effortlab_harness.market.facts import some
from effortlab_harness.store.database import Connection
from effortlab_harness.studies.cohorts import snapshots
from effortlab_harness.studies.cohorts.forward import questions, seals
from effortlab_harness.studies.cohorts.forward.prices import morning_scope
from effortlab_harness.studies.cohorts.forward.questions import Question
from effortlab_harness.studies.cohorts.forward.returns import update_returns
from effortlab_harness.studies.cohorts.forward.sessions import Sessions, sessions_until
from effortlab_harness.studies.cohorts.inputs import Inputs
from effortlab_harness.studies.cohorts.job import change_of_kind
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Names
from effortlab_harness.studies.cohorts.wording import Wording

Arms = frozenset[tuple[str, str]]

_FIXED = ("start", "seed", "panel_size", "eligible", "panel_as_of", "eligible_as_of")
"""The keys that decided the universe and its identifiers."""
_UNASKED = Prompt([{"role": "user", "content": "No run came before this session's open."}])
_TALLIES = {
    "thin_dates": "Fewer names than `active` had a previous close, so fewer were scored",
    "dates_without_news": "The news conditions were asked with no article",
}


class ForwardJob(Job):
    """A study with no end, whose tasks are this morning's questions."""

    append_only = has_rounds = True

    def __init__(self, study: CohortStudy, models: Sequence[Model]) -> None:
        self._study, self._wording = study, Wording(study, models)
        self._arms = frozenset((m.name, e) for m in models for e in m.efforts or ("default",))
        self._due: list[tuple[Question, Arms]] = []
        self._parts: list[Snapshot] = []
        self._facts: dict[str, Any] = {}

    def next_round(self, store: Connection, round: Round) -> Job | None:
        if round.number:
            return None
        if round.redo_invalid or round.accept_revised_data:
            raise InputError(
                f"{round.source}: a forward run never buys an answer again. Leave out "
                f"{'--redo-invalid' if round.redo_invalid else '--accept-revised-data'}."
            )
        if why := self._find_due(store, round.run, planning=round.planning):
            raise NothingDue(why)
        return self

    def _find_due(self, store: Connection, run: str, *, planning: bool) -> str | None:
        """List today's work, or say why none is due. A plan lists nothing past its deadline."""
        now, study = datetime.now(UTC), self._study
        self._due, self._parts, self._facts = [], [], self._last_facts(store, run)
        sessions = sessions_until(now, study)
        today = sessions.today
        if today < study.start:
            return f"The forward run starts on {study.start}"
        if today not in sessions.opens:
            return f"{sessions.exchange} has no session on {today}"
        late = now >= sessions.opens[today]
        if planning and late:
            return f"{sessions.exchange} has already opened on {today}"

        query = "SELECT DISTINCT formation_date FROM questions WHERE run = ?"
        recorded = {day for (day,) in store.execute(query, [run]).fetchall()}
        if recorded and max(recorded) > today:
            raise InputError(
                f'The run "{run}" has already reached {max(recorded)}, but by this clock it is '
                f"{today}. Correct the clock."
            )
        if today not in recorded:
            new = self._new_morning(store, run, sessions, recorded, late)
            self._due = [(question, self._arms) for question in new]
        self._due += self._unfinished(store, run, today, late)
        if planning:
            self._due = [due for due in self._due if due[0].formation_date == today]
        # Today first: it alone has a deadline to meet.
        self._due.sort(key=lambda due: (due[0].formation_date != today, due[0].id))
        return None if self._due else f"The session of {today} is already recorded"

    def refusal(self, run: str, facts: Mapping[str, Any]) -> str | None:
        return change_of_kind(run, facts, forward=True)

    def tasks(self) -> Iterator[Task]:
        for question, arms in self._due:
            day, opens_at, condition, chunk, assets, packets = question
            prompt, contract = (
                self._wording.ask(condition, assets, packets) if assets else (_UNASKED, None)
            )
            yield Task(
                id=question.id,
                prompt=prompt,
                scope=f"{day}/{condition}" if assets else question.id,
                check=contract,
                labels={
                    "formation_date": day.isoformat(),
                    "condition": condition,
                    "chunk": chunk,
                    "opens_at": f"{opens_at:%Y-%m-%dT%H:%M:%SZ}",
                },
                arms=arms,
                deadline=opens_at,
            )

    def hashes(self) -> dict[str, str]:
        return self._wording.hashes()

    def facts(self) -> dict[str, Any]:
        return self._facts

    def snapshots(self) -> list[Snapshot]:
        return self._parts

    def closing_records(
        self, connect: Callable[[], AbstractContextManager[Connection]], run: str
    ) -> Iterator[tuple[str, Mapping[str, Any]]]:
        with connect() as store:
            number, head = seals.head(store, run)
            for link in seals.new_links(store, run, datetime.now(UTC)):
                number, head = link["number"], link["link"]
                yield "seals", link
        log("sealed", run=run, links=number, head=head)

    def why_unverifiable(self) -> str:
        return "A forward run's requests are checked by `verify_chain`."

    def _last_facts(self, store: Connection, run: str) -> dict[str, Any]:
        row = store.execute("SELECT settings, facts FROM runs WHERE run = ?", [run]).fetchone()
        settings, facts = map(orjson.loads, row or ("{}", "{}"))
        if "forward" not in facts:
            return {}
        for key, value in self._study.model_dump(mode="json", include=set(_FIXED)).items():
            if value != (was := settings["study"][key]):
                raise InputError(
                    f'study.{key} was {was or "not set"} when the forward run "{run}" fixed its '
                    "universe, and cannot change. Undo that edit, or begin a run of another `name`."
                )
        return dict(facts)

    def _unfinished(
        self, store: Connection, run: str, today: date, late: bool
    ) -> Iterator[tuple[Question, Arms]]:
        """The stored questions of today, and of earlier days as far as they are pending."""
        rows = store.execute(
            "SELECT formation_date, id, model, effort, state FROM cohort_tasks WHERE run = ? "
            "AND (state = 'pending' OR formation_date = ?)",
            [run, today],
        ).fetchall()
        arms: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
        for _, task, model, effort, state in rows:
            arms[task, state].add((model, effort))
        for question in questions.stored(store, run, list({day for day, *_ in rows})):
            due = self._arms & arms[question.id, "pending"]
            if question.formation_date == today:
                # Asked again after the open, a rejected task would turn from imputed to missed.
                due = self._arms - arms[question.id, "rejected"] if late else self._arms
            if due:
                yield question, due

    def _new_morning(
        self, store: Connection, run: str, sessions: Sessions, recorded: set[date], late: bool
    ) -> list[Question]:
        """Read the files, and freeze what they say about today."""
        study, today = self._study, sessions.today
        fixed = _fixed_names(store, run)
        scope = morning_scope(study, sessions, fixed, self._facts.get("features", ()), late)
        sessions = sessions.as_traded(scope.panel.dates.date)
        inputs, universe = Inputs(study, scope), scope.universe
        if not fixed:
            eligible = [ticker in universe.assets for ticker in universe.ranked]
            rows = pa.table({"ticker": universe.ranked, "eligible": eligible})
            self._parts.append(Snapshot("universe", "fixed", rows))
        stored = store.execute("SELECT * EXCLUDE (run) FROM returns WHERE run = ?", [run]).df()
        update = update_returns(stored, scope.panel, universe.eligible, study.start)
        self._parts += update.parts

        new: list[Question] = []
        for day, opens_at in sessions.opens.items():
            if day not in recorded:
                own = list(
                    questions.asked(study, inputs, opens_at)
                    if day == today and not late
                    else questions.unasked(study, day, opens_at)
                )
                self._parts.append(questions.snapshot(own))
                new += own
        if not late:
            [formation] = inputs.formations
            self._parts.append(snapshots.members(formation, universe, inputs.sectors))
            self._parts.append(snapshots.features(formation, inputs.features))
            self._parts += snapshots.own_values(inputs.own_values)
            self._parts += [
                replace(snapshots.rival_scores(rival, scores), part=f"{rival}/{today}")
                for rival, scores in inputs.rivals.items()
            ]
        self._tally(inputs.facts(), sessions, recorded, update.revised, late)
        return new

    def _tally(
        self,
        facts: dict[str, Any],
        sessions: Sessions,
        recorded: set[date],
        revised: int,
        late: bool,
    ) -> None:
        """Gather this morning's facts, with those that add up over mornings under `forward`."""
        before = self._facts.get("forward", {})
        # A universe that was fixed before any of its returns is not flattered by survival.
        facts["cautions"] = {s: k for s, k in facts["cautions"].items() if k != "survivors_only"}
        tally = {
            "exchange": sessions.exchange,
            "revised_returns": before.get("revised_returns", 0) + revised,
            # Asked about, and then found to be no session.
            "holidays": sorted(day.isoformat() for day in recorded - sessions.opens.keys()),
        }
        if sessions.today > sessions.listed_until and not any(
            day >= sessions.today for day in self._study.holidays
        ):
            note = (
                f"The calendar lists the holidays of {sessions.exchange} only to "
                f"{sessions.listed_until}. Put the coming ones in study.holidays, or each will be "
                "asked about in vain and will stop the next morning's run."
            )
            facts["cautions"][note] = "unlisted_holidays"
        happened = {
            "thin_dates": facts["universe"]["fewest_active"] < self._study.active,
            "dates_without_news": facts["news"] and not facts["news"]["with_news"],
        }
        for name, sentence in _TALLIES.items():
            today = [sessions.today.isoformat()] if happened[name] and not late else []
            tally[name] = [*before.get(name, ()), *today]
            if tally[name]:
                facts["cautions"][f"{sentence} on {some(tally[name][::-1])}."] = name
        self._facts = {**facts, "forward": tally}


def _fixed_names(store: Connection, run: str) -> Names | None:
    query = "SELECT ticker, eligible FROM universe WHERE run = ?"
    rows = sorted(store.execute(query, [run]).fetchall())
    return Names([t for t, _ in rows], [t for t, eligible in rows if eligible]) if rows else None
