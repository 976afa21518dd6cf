"""Edits to a finished cohort study that only its analysis reads. They amend no protocol."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, NothingDue, Round, Task
from effortlab_harness.runner.protocol import Edit, Revision, edits_since, latest_revision
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.cohorts.rules import PERIOD_SESSIONS, PORTFOLIO_KEYS
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.manifest import Manifest, build_job

if TYPE_CHECKING:
    from effortlab_analysis.cohorts.report.variation import Variation


def varied_keys(revision: Revision, manifest: Manifest) -> dict[str, str]:
    """Each such key that differs from the frozen protocol, with the edit in words."""
    study = manifest.study
    if not isinstance(study, CohortStudy) or study.forward or revision.design != manifest.design:
        return {}
    from effortlab_harness.studies.cohorts.own_values import portfolio_hashes

    keys = set(PORTFOLIO_KEYS)
    # Fewer dates can be picked from those that were bought. More cannot.
    frozen = revision.settings["study"].get("formation", "daily")
    if PERIOD_SESSIONS[study.formation] > PERIOD_SESSIONS[frozen]:
        keys |= {"formation", "holding_days"}
    edits = {
        edit.key: str(edit).removeprefix("study.")
        for edit in edits_since(revision, manifest)
        if edit.key.removeprefix("study.") in keys
    }
    # The frozen result needs no file, so one that is gone is no edit.
    with suppress(InputError):
        for name, digest in portfolio_hashes(study).items():
            if digest != revision.hashes.get(name):
                edits.setdefault(f"study.{name.split()[0]}", f"the {name} has changed")
    return edits


class _Idle(Job):
    has_rounds = True

    def __init__(self, why: str) -> None:
        self._why = why

    def next_round(self, store: Connection, round: Round) -> Job | None:
        raise NothingDue(self._why)

    def tasks(self) -> Iterator[Task]:
        return iter(())


def idle_job(manifest: Manifest, store: str | Path) -> Job | None:
    """For a finished study with no other edit, so that running it again keeps it frozen."""
    if not isinstance(manifest.study, CohortStudy) or not Layout(store).exists():
        return None
    with connect(store, lean=True) as con:
        revision = latest_revision(con, manifest.name)
        if revision is None or not (varied := varied_keys(revision, manifest)):
            return None
        query = "SELECT 1 FROM states WHERE run = ? AND state = 'pending' LIMIT 1"
        if con.execute(query, [manifest.name]).fetchall():
            return None
    others = [edit for edit in users_edits(revision, manifest) if edit.key not in varied]
    if any(edit.kind in ("substantive", "data") for edit in others):
        return None
    from effortlab_harness.studies.cohorts.own_values import portfolio_files

    ours = {file for files in portfolio_files(manifest.study).values() for file in files}
    for path in set(build_job(manifest, store).files() or ()) - ours:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() not in revision.inputs.values():
                return None
    return _Idle(
        f"The study is finished, and only its analysis was edited ({'; '.join(varied.values())}). "
        "`analyze` shows that as an unregistered variation. To record it as a study of its own, "
        "change `name`"
    )


def users_edits(revision: Revision, manifest: Manifest) -> list[Edit]:
    """Those that a rehearsal made itself do not count."""
    return [
        edit
        for edit in edits_since(revision, manifest)
        if not (revision.simulated and edit.key.rpartition(".")[2] in ("identity", "server"))
    ]


def load_variation(con: Connection, manifest: Manifest) -> dict[str, Variation]:
    """The argument that the analysis takes for it, if there is one."""
    revision, study = latest_revision(con, manifest.name), manifest.study
    if not (revision and (varied := varied_keys(revision, manifest))):
        return {}
    from effortlab_analysis.cohorts.report.variation import Variation
    from effortlab_harness.studies.cohorts.contrasts import declared_contrasts
    from effortlab_harness.studies.cohorts.own_values import portfolio_values

    assert isinstance(study, CohortStudy)
    query = "SELECT formation_date AS date, ticker FROM members WHERE run = ? ORDER BY ALL"
    members = con.execute(query, [manifest.name]).df(date_as_object=True)
    contrasts, values = declared_contrasts(study, manifest.models), portfolio_values(study, members)
    return {"variation": Variation(list(varied.values()), study.model_dump(), contrasts, values)}
