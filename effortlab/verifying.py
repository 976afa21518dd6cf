"""`effortlab verify`: a whole store, or one manifest's run in it."""

import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from effortlab.running import as_manifest, open_run
from effortlab.stores import find_store, store_at
from effortlab_harness.job import NothingDue
from effortlab_harness.runner.carry_over import carry_over
from effortlab_harness.runner.listing import list_requests
from effortlab_harness.runner.plan import first_round
from effortlab_harness.runner.protocol import edits_since, latest_revision
from effortlab_harness.runner.run import all_arms
from effortlab_harness.runner.verify import Findings, verify_job, verify_store
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.manifest import Manifest, build_job


def findings_of(
    manifest: Path | Manifest | None, store: Path, rehearse: bool = False, *, stand_in: bool = False
) -> Findings:
    """With `stand_in`, `store` itself holds a rehearsal."""
    if manifest is None:
        with connect(store_at(store, rehearse), own_views=True) as con:
            found = verify_store(con)
        found.unchecked.append("Name a manifest to recompute its keys and verdicts too.")
        return found
    loaded = as_manifest(manifest)
    store = find_store(loaded, store, rehearse)
    with ExitStack() as stack:
        con, run = stack.enter_context(open_run(loaded, store, lean=False, verified=False))
        found = verify_store(con, run)
        job = build_job(loaded, store)
        if job.append_only:
            found.unchecked.append("A forward run's requests are checked by `verify_chain`.")
            return found
        last = latest_revision(con, run)
        if changed := [e for e in edits_since(last, loaded) if e.kind == "default"] if last else []:
            found.unchecked.append(
                f"Keys and verdicts were not recomputed. A default has changed: {changed[0]}. "
                "State the earlier value in the manifest."
            )
            return found
        with suppress(NothingDue):
            job = first_round(con, loaded, job)
        scratch = Layout(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "verify")
        scratch.prepare()
        if rehearse or stand_in:
            from effortlab_harness.simulator.rehearsal import rehearsal

            loaded = stack.enter_context(rehearsal(loaded, scratch.work / "simulator"))
        arms = all_arms(loaded)
        listing = list_requests(loaded, job, arms, scratch, copies_inputs=False)
        verify_job(con, run, job, carry_over(con, run, job, arms, listing), found)
    return found
