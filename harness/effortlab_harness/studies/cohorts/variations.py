"""Tell which edits to a finished cohort study only its analysis reads.

Such an edit is a variation. It amends no protocol: `run` records nothing, and the report shows its
result beside the frozen one.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.runner.protocol import (
    Revision,
    edits_since,
    hash_files,
    latest_revision,
    users_edits,
)
from effortlab_harness.store.database import Connection
from effortlab_harness.studies.cohorts.contrasts import declared_contrasts
from effortlab_harness.studies.cohorts.own_values import (
    portfolio_cautions,
    portfolio_files,
    portfolio_hashes,
    portfolio_values,
)
from effortlab_harness.studies.cohorts.requirements import require_sectors
from effortlab_harness.studies.cohorts.rules import PERIOD_SESSIONS, PORTFOLIO_KEYS
from effortlab_harness.studies.cohorts.settings import CohortStudy

if TYPE_CHECKING:
    import pandas as pd


class Varied(NamedTuple):
    """What the analysis needs to trade a study's stored answers by edited rules."""

    edits: list[str]
    """What differs from the frozen protocol, in words."""
    settings: dict[str, Any]
    """`[study]` as it now is."""
    contrasts: list[Any]
    own_values: pd.DataFrame
    """As the view of that name would hold them."""
    cautions: list[str]


def varied_keys(revision: Revision, manifest: Manifest, study: CohortStudy) -> dict[str, str]:
    """The analysis-only keys that differ from the frozen protocol, each with its edit in words."""
    if study.forward or revision.design != study.design:
        return {}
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


def why_nothing_is_due(
    con: Connection, manifest: Manifest, study: CohortStudy, job: Job
) -> str | None:
    """Say why `job` must not be run, if the study is finished and its only edits are variations.

    Running it would record them as an amendment, and the protocol would be frozen no longer.
    """
    revision = latest_revision(con, manifest.name)
    if revision is None or not (varied := varied_keys(revision, manifest, study)):
        return None
    query = "SELECT 1 FROM states WHERE run = ? AND state = 'pending' LIMIT 1"
    if con.execute(query, [manifest.name]).fetchall():
        return None
    others = [edit for edit in users_edits(revision, manifest) if edit.key not in varied]
    if any(edit.kind in ("substantive", "data") for edit in others):
        return None
    analysis_only = {file for files in portfolio_files(study).values() for file in files}
    digests = hash_files([file for file in job.files() or () if file not in analysis_only])
    if not set(digests.values()) <= set(revision.inputs.values()):
        return None
    return (
        f"The study is finished, and only its analysis was edited ({'; '.join(varied.values())}). "
        "`analyze` shows that as an unregistered variation. To record it as a study of its own, "
        "change `name`"
    )


def read_variation(con: Connection, manifest: Manifest, study: CohortStudy) -> Varied | None:
    """Read the edited rules and their files. None if the manifest is as it was frozen."""
    revision = latest_revision(con, manifest.name)
    if not (revision and (varied := varied_keys(revision, manifest, study))):
        return None
    query = "SELECT formation_date AS date, ticker, sector FROM members WHERE run = ? ORDER BY ALL"
    members = con.execute(query, [manifest.name]).df(date_as_object=True)
    sectors = dict(zip(members["ticker"], members.pop("sector"), strict=True))
    require_sectors(study, sectors, sectors, stored=True)
    contrasts, values = declared_contrasts(study, manifest.models), portfolio_values(study, members)
    return Varied(
        list(varied.values()),
        study.model_dump(),
        contrasts,
        values,
        list(portfolio_cautions(study)),
    )
