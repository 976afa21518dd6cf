"""From a manifest to the job that it describes."""

from effortlab_harness.job import Job
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.studies.cohorts.settings import CohortStudy


def build_job(manifest: Manifest) -> Job:
    # Imported on demand: a study needs pandas, and a file of prompts should not wait for it.
    if manifest.prompts:
        from effortlab_harness.studies.prompts.job import PromptsJob

        return PromptsJob(manifest.prompts, manifest.models)
    if isinstance(manifest.study, CohortStudy) and manifest.study.forward:
        from effortlab_harness.studies.cohorts.forward.job import ForwardJob

        return ForwardJob(manifest.study, manifest.models)
    if isinstance(manifest.study, CohortStudy):
        from effortlab_harness.studies.cohorts.job import CohortJob
        from effortlab_harness.studies.cohorts.probes.job import ProbedJob

        job = CohortJob(manifest.study, manifest.models)
        return ProbedJob(job, manifest.study, manifest.probes) if manifest.probes else job
    from effortlab_harness.studies.walk_forward.job import WalkForwardJob

    assert manifest.study
    return WalkForwardJob(manifest.study, manifest.models)
