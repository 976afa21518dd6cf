"""Write the views' reference page from the comments in the store's SQL files.

The comment above a view describes it. What follows a bare `--` line there is for maintainers.
"""

import re
import tempfile
from pathlib import Path

from effortlab_harness.store.reader import connect
from effortlab_harness.store.schema import statements

_INTRODUCTION = """\
# Views

These are the interface of [the store](store.md). Tables named `log_*` are private, and times are
UTC. `DESCRIBE results` gives a view's types.

| view | holds | columns |
|---|---|---|"""
_INTERNAL = "Internal: "


def descriptions() -> dict[str, str]:
    """Each view's description, which is empty if it has none."""
    found = re.findall(r"(?m)^((?:--.*\n)*)CREATE OR REPLACE VIEW (\w+)", "".join(statements()))
    return {
        view: " ".join(re.sub(r"(?m)^--", "", comment.partition("--\n")[0]).split())
        for comment, view in found
    }


def page() -> str:
    lines, internal = [_INTRODUCTION], []
    with tempfile.TemporaryDirectory() as folder, connect(Path(folder, "empty.duckdb")) as con:
        for view, text in descriptions().items():
            if text.startswith(_INTERNAL):
                internal.append(f"`{view}`")
            else:
                lines.append(f"| `{view}` | {text} | {', '.join(con.table(view).columns)} |")
    return "\n".join([*lines, "", f"They are built from {', '.join(internal)}.", ""])
