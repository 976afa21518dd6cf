from effortlab.commands.options import DEFAULT_STORE, StoreOption


def compact(store: StoreOption = DEFAULT_STORE) -> None:
    """Shrink the store's file. No row is dropped, and runs may go on meanwhile."""
    import effortlab_harness.store.compact

    before, after = effortlab_harness.store.compact.compact(store)
    print(f"{store}: {before / 1e6:,.1f} MB before, {after / 1e6:,.1f} MB now.")
