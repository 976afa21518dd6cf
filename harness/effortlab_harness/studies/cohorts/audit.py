"""The frozen audit dates (section 3.2). They follow from the calendar, never from returns."""

from collections.abc import Sequence
from datetime import date

from effortlab_harness.errors import InputError
from effortlab_harness.studies.cohorts.settings import Audit


def audit_dates(days: Sequence[date], audit: Audit, held: int) -> list[date]:
    """Choose clusters of consecutive formation dates, spread evenly over `days`.

    A cohort is `held` over that many formation dates. As many lie between two clusters, so each is
    entered from a flat book.
    """
    gaps = (audit.clusters - 1) * held
    spare = len(days) - audit.dates - gaps
    if spare < 0:
        clusters = min(audit.clusters, max(len(days) // (2 * held), 1))
        dates = min(audit.dates, len(days) - (clusters - 1) * held)
        raise InputError(
            f"study.audit: {audit.dates} dates in {audit.clusters} clusters that do not overlap "
            f"need {audit.dates + gaps} formation dates, and the study has {len(days)}. "
            f"Set dates = {dates} and clusters = {clusters}, or lengthen the study."
        )
    chosen: list[date] = []
    for cluster in range(audit.clusters):
        size = (cluster + 1) * audit.dates // audit.clusters - len(chosen)
        skipped = cluster * held + spare * (2 * cluster + 1) // (2 * audit.clusters)
        first = len(chosen) + skipped
        chosen += days[first : first + size]
    return chosen
