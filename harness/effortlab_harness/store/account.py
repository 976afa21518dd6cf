"""A job's one account: what it has spent under every name that a merge has given it."""

import re

from effortlab_harness.store.database import Connection

_TAGS = "(@[0-9a-f]{8})+$"

JOB = f"regexp_replace(run, '{_TAGS}', '')"
"""SQL for `job_of` the column `run`."""


def job_of(run: str) -> str:
    """A run's name without the tags that merges add to tell it from a namesake."""
    return re.sub(_TAGS, "", run)


def job_usd(con: Connection, run: str) -> float:
    """All that counts against this run's cap: what its job has paid, or may be billed."""
    query = f"SELECT sum(coalesce(cost_usd, 0) + unconfirmed_usd) FROM spend WHERE {JOB} = ?"
    return float(con.execute(query, [job_of(run)]).fetchall()[0][0] or 0)
