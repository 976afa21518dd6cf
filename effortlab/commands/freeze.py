"""`effortlab freeze`: storing a protocol before anything is bought."""

from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, RehearseOption, StoreOption


def freeze(
    manifest: ManifestArgument, rehearse: RehearseOption = False, store: StoreOption = DEFAULT_STORE
) -> None:
    """Store the protocol, and print a digest to publish before anything is bought."""
    import sys

    from effortlab.output.terminal import escape_controls
    from effortlab.project import Project

    project = Project(manifest, store, rehearse)
    frozen = project.freeze()
    print(frozen.digest)
    advice = (
        f"The store already holds answers to {frozen.answered:,} of them, so this digest cannot "
        "show that the protocol came first."
        if frozen.answered
        else "Nothing was bought. Publish the digest where it gets a date; the report repeats it."
    )
    said = f'Froze version {frozen.version} of "{project.name}", with {frozen.requests:,} requests.'
    print(escape_controls(f"{said} {advice}"), file=sys.stderr)
