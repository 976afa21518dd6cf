from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, RehearseOption, StoreOption


def freeze(
    manifest: ManifestArgument, rehearse: RehearseOption = False, store: StoreOption = DEFAULT_STORE
) -> None:
    """Store the protocol, and print a digest to publish before anything is bought."""
    import sys
    from contextlib import ExitStack

    import effortlab_harness.runner.freeze
    from effortlab.output.terminal import escape_controls
    from effortlab.stores import find_store, note_store
    from effortlab_harness.store.layout import Layout
    from effortlab_harness.store.reader import connect
    from effortlab_harness.studies.manifest import build_job, load_manifest

    loaded = load_manifest(manifest)
    found = find_store(loaded, store, rehearse)
    job = build_job(loaded, found)
    if store == DEFAULT_STORE and not rehearse:
        note_store(loaded, found)
    with ExitStack() as stack:
        if rehearse:
            from effortlab_harness.simulator.rehearsal import rehearsal

            loaded = stack.enter_context(rehearsal(loaded, Layout(found).work / "simulator"))
        effortlab_harness.runner.freeze.freeze(loaded, job, found)
    with connect(found, lean=True) as con:
        [(digest, version, requests, answered)] = con.execute(
            """SELECT arg_max(digest, recorded_at), max(protocol_version),
                (SELECT count(*) FROM wanted WHERE run = $run),
                (SELECT count(DISTINCT key) FROM attempts
                 SEMI JOIN (FROM wanted WHERE run = $run) USING (key) WHERE outcome = 'answered')
            FROM protocols WHERE run = $run""",
            {"run": loaded.name},
        ).fetchall()
    print(digest)
    advice = (
        f"The store already holds answers to {answered:,} of them, so this digest cannot show that "
        "the protocol came first."
        if answered
        else "Nothing was bought. Publish the digest where it gets a date; the report repeats it."
    )
    said = f'Froze version {version} of "{loaded.name}", with {requests:,} requests. {advice}'
    print(escape_controls(said), file=sys.stderr)
