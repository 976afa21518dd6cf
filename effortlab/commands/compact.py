"""`effortlab compact`: shrinking the store's file."""

from effortlab.commands.options import DEFAULT_STORE, RehearseOption, StoreOption


def compact(store: StoreOption = DEFAULT_STORE, rehearse: RehearseOption = False) -> None:
    """Shrink the store's file. No row is dropped, and runs may go on meanwhile."""
    from effortlab.stores import store_at
    from effortlab_harness.store import compact_store

    store = store_at(store, rehearse)
    before, after = compact_store(store)
    print(f"{store}: {before / 1e6:,.1f} MB before, {after / 1e6:,.1f} MB now.")
