"""A cohort study in Python: loading its parts, and the analyses that take them."""

from pathlib import Path

from effortlab.api.runs import STORE
from effortlab.designs.cohorts import CohortsDesign
from effortlab.project import ManifestLike, Project
from effortlab_analysis.cohorts import (
    Chain,
    Forward,
    Portfolios,
    ProbeAnswers,
    load_study,
    look,
    read_chain,
    require_forward,
)
from effortlab_analysis.cohorts import cutoff_effects as cutoff_effects
from effortlab_analysis.cohorts import cutoff_skill as cutoff_skill
from effortlab_analysis.cohorts import explained_effects as explained_effects
from effortlab_analysis.cohorts import feature_tilts as feature_tilts
from effortlab_analysis.cohorts import leak_flags as leak_flags
from effortlab_analysis.cohorts import load_probes as read_probes
from effortlab_analysis.cohorts import placebo_effects as placebo_effects
from effortlab_analysis.cohorts import rank_ic_effects as rank_ic_effects
from effortlab_analysis.cohorts import recall_test as recall_test
from effortlab_analysis.cohorts import rival_effects as rival_effects
from effortlab_analysis.cohorts import sharp_effects as sharp_effects
from effortlab_analysis.cohorts import skill_by_day as skill_by_day
from effortlab_analysis.cohorts import (
    skill_concentration as skill_concentration,
)
from effortlab_analysis.cohorts import unmasking_test as unmasking_test
from effortlab_analysis.cohorts import variance_split as variance_split
from effortlab_analysis.cohorts import worth_calling as worth_calling
from effortlab_analysis.report import refuse_pending
from effortlab_harness.errors import InputError


def load_books(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> Portfolios:
    """Load a finished cohort study, as `sharp_effects` and the functions like it take one."""
    project = Project(manifest, store, rehearse)
    if not isinstance(project.design, CohortsDesign):
        raise InputError(
            f'{project.manifest.source}: only a study with design = "cohorts" has books.'
        )
    with project.open() as con:
        return Portfolios(load_study(con, project.name))


def load_probes(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> ProbeAnswers:
    """Load a finished study's probes, as `recall_test` and the functions like it take them."""
    project = Project(manifest, store, rehearse)
    with project.open() as con:
        refuse_pending(con, project.name)
        found = read_probes(con, project.name)
    if found is None:
        raise InputError(
            f"{project.manifest.source}: no probe was asked. Add [probes] with recall = true, "
            "and run it."
        )
    return found


def forward_results(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> Forward:
    """Load a forward run so far: its mornings, its confidence sequences, and `safe_to_stop`."""
    project = Project(manifest, store, rehearse)
    with project.open() as con:
        require_forward(con, project.name)
        return look(load_study(con, project.name))


def verify_chain(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> Chain:
    """Hash a forward run's record again: its `head`, whether it is `intact`, and what counts."""
    project = Project(manifest, store, rehearse)
    with project.open() as con:
        return read_chain(con, project.name)
