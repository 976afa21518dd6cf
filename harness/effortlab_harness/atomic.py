"""Writing a file so that readers see the old one or the whole new one, and never a part."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` unless the block raises."""
    # In a folder of its own the draft can keep its name, by which writers choose a format.
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.absolute().parent) as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)
