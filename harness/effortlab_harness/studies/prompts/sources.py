"""Where the rows of `[prompts]` come from: tables, documents or a query."""

import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory, Input
from effortlab_harness.inputs.attachments import Attachments
from effortlab_harness.inputs.files import base_of, files_at
from effortlab_harness.inputs.readers import documents
from effortlab_harness.inputs.readers.query import Query
from effortlab_harness.inputs.rows import Row
from effortlab_harness.inputs.tables import SUFFIXES, iter_rows
from effortlab_harness.source import NOT_DATA, table_suffix
from effortlab_harness.studies.prompts.settings import Prompts

_NOTES_SHOWN = 10
_logger = logging.getLogger(__name__)


class Rows:
    """Yields a job's input rows, the same each time. `expect` names the needed columns."""

    def __init__(
        self, section: Prompts, expect: Collection[str], store: Path | None, run: str | None
    ) -> None:
        self._section, self._expect = section, expect
        self._noted: set[str] = set()
        self.name = str(section.file or "prompts.sql")
        self.files: Sequence[Input] = []
        self._documents: list[Path] = []
        self.are_documents = False
        self.query: Query | None = None
        folders = list(section.attachment_folders)
        if isinstance(section.file, InMemory):
            self.files = [section.file]
        elif section.file:
            self._base = base_of(section.file)
            files, self.are_documents = _sorted_out(section.file)
            self.files, self._documents = files, files if self.are_documents else []
            folders.append(self._base)
        elif section.sql:
            self.query = Query(section.sql, section.folder, store, run)
        self.attachments = Attachments([*folders, section.folder], folders)

    def __iter__(self) -> Iterator[Row]:
        encoding = self._section.encoding
        if self.query:
            yield from self.query.rows()
        elif self.are_documents:
            yield from documents.rows(self._documents, self._base, encoding)
        else:
            for file in self.files:
                yield from iter_rows(file, self._expect, encoding, self._left_out)

    def _left_out(self, why: str) -> None:
        if why not in self._noted and len(self._noted) <= _NOTES_SHOWN:
            self._noted.add(why)
            too_many = len(self._noted) > _NOTES_SHOWN
            _logger.warning(f"{why}, and is left out{', as more may be' * too_many}.")


def _sorted_out(location: Path) -> tuple[list[Path], bool]:
    """List the files at a location, and say whether they are documents or tables."""
    files = files_at(location)
    if location.is_file():
        return files, location.suffix.lower() in documents.MEDIA
    tables = [file for file in files if _is_table(file)]
    if not tables:
        return files, True
    if other := next(
        (f for f in files if f.stem.lower() not in NOT_DATA and not _is_table(f)), None
    ):
        raise InputError(
            f"{location}: it holds both tables ({tables[0].name}) and documents ({other.name}). "
            f'Choose with a glob, such as "*{other.suffix}".'
        )
    return tables, False


def _is_table(file: Path) -> bool:
    """Whether a file in a folder is a table. There, a .txt file is a document."""
    return (suffix := table_suffix(file)) in SUFFIXES and suffix != ".txt"
