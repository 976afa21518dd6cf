"""A comparison of arms on labelled rows: its truth column, its judge and its race."""
