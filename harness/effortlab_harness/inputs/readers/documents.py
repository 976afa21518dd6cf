"""Documents: a row for each file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.rows import Origin, Row
from effortlab_harness.source import Source, read_text

MEDIA = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".bmp", ".heic")
"""These are attached. Every other document is read as text."""
MAX_CHARACTERS = 16_000_000
_PACKED = (".doc", ".docx", ".odt", ".ppt", ".pptx", ".mp3", ".mp4", ".wav")


class Document(Row):
    """A row that is a whole file, which is read only if its cells are wanted."""

    __slots__ = ()

    @property
    def source(self) -> Source:
        assert isinstance(self.origin.source, Source)
        return self.origin.source

    @property
    def cells(self) -> dict[str, Any]:
        source, text = self.source, None
        if source.path.suffix.lower() not in MEDIA:
            if source.path.suffix.lower() not in _PACKED:
                text = read_text(
                    source.path, MAX_CHARACTERS, "a document", encoding=source.encoding
                )
            if text is None or "\0" in text:
                raise InputError(
                    f"{source}: this is not text, an image or a PDF. Convert it, or leave it out "
                    'with a glob such as "*.pdf".'
                )
            text = text.replace("\r\n", "\n")
        return {"id": self.content, "path": self.content, "text": text}

    @property
    def place(self) -> str:
        return self.origin.label


def rows(files: Sequence[Path], base: Path, encoding: str | None) -> Iterator[Row]:
    """Yield a row for each file, named by its path from `base`, so that the folder may move."""
    for file in files:
        origin = Origin(Source(file, None, encoding), "file")
        yield Document(origin, 1, file.relative_to(base).as_posix())
