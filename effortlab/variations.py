"""Edits to a finished cohort study that only its analysis reads. They amend no protocol."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from effortlab_harness.errors import InputError
from effortlab_harness.runner.protocol import Revision, edits_since
from effortlab_harness.store.database import Connection
from effortlab_harness.studies.cohorts.settings import PERIOD_SESSIONS, PORTFOLIO_KEYS, CohortStudy
from effortlab_harness.studies.manifest import Manifest

if TYPE_CHECKING:
    from effortlab_analysis.cohorts.contrasts.variation import Variation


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


def load_variation(con: Connection, manifest: Manifest, edits: list[str]) -> Variation:
    from effortlab_analysis.cohorts.contrasts.variation import Variation
    from effortlab_harness.studies.cohorts.contrasts import declared_contrasts
    from effortlab_harness.studies.cohorts.own_values import portfolio_values

    study = manifest.study
    assert isinstance(study, CohortStudy)
    query = "SELECT formation_date AS date, ticker FROM members WHERE run = ? ORDER BY ALL"
    members = con.execute(query, [manifest.name]).df(date_as_object=True)
    return Variation(
        edits,
        study.model_dump(),
        declared_contrasts(study, manifest.models),
        portfolio_values(study, members),
    )
