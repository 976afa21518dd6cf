"""How a job's new listing relates to what its run recorded before."""

from dataclasses import dataclass

from effortlab_harness.job import Job


@dataclass(frozen=True, slots=True)
class RevisionRules:
    """What a listing may revise, and which stored verdicts still settle its requests."""

    revisable: str
    """SQL for whether a listed request `l` may replace or withdraw the wanted one `w`."""
    verdicts: str
    """SQL that joins a listing to the verdicts `v` that stand for the run `$run`."""
    new_prompt_is: str
    """The kind of amendment that a changed prompt makes."""
    withdraws_parts: bool
    """Whether stored input parts that the job no longer names leave the run."""


_WHOLE = RevisionRules(
    revisable="true",
    verdicts="(FROM verdicts WHERE run = $run) AS v USING (key)",
    new_prompt_is="substantive",
    withdraws_parts=True,
)
# It lists only what is new. What is settled stands, even if revised data would give another key.
_APPEND_ONLY = RevisionRules(
    revisable="w.id IS NULL OR (l.id IS NOT NULL AND state IN ('pending', 'rejected'))",
    verdicts="(SELECT id, model, effort, generation, state, decided_at FROM states "
    "WHERE run = $run) AS v USING (id, model, effort, generation)",
    new_prompt_is="data",
    withdraws_parts=False,
)


def rules_of(job: Job) -> RevisionRules:
    return _APPEND_ONLY if job.append_only else _WHOLE
