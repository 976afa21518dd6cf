"""Open a user's file, compressed or not, as bytes or text."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, TextIO

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory, Input

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
NOT_DATA = ("readme", "license", "licence")
_BLOCK_BYTES = 1 << 18
_ADVICE = (
    'Save it as UTF-8 (in Excel, "CSV UTF-8") or, for a data file, name its code page: '
    'encoding = "cp1252" if it was saved in Western Europe or the Americas, "cp1250" in Central '
    'Europe, "cp1251" for Cyrillic, "cp1254" in Turkey.'
)
_UNDECODED = "\udc00"

codecs.register_error("effortlab.mark", lambda error: (_UNDECODED, error.end))


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or one member of a zip archive."""

    path: Path
    member: str | None = None
    encoding: str | None = None
    """The code page that the manifest states, for files that are not Unicode."""

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    @property
    def name(self) -> PurePath:
        """The name of what is inside, without the suffix of its compression."""
        name = PurePath(self.member or self.path)
        return name.with_suffix("") if name.suffix.lower() in COMPRESSED else name

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with _explained(self), ExitStack() as stack:
            stream: Any
            if self.member:
                stream = stack.enter_context(zipfile.ZipFile(self.path)).open(self.member)
            elif self.path.suffix.lower() == ".zst":
                import pyarrow as pa

                stream = io.BufferedReader(pa.input_stream(str(self.path), compression="zstd"))
            else:
                openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
                stream = openers.get(self.path.suffix.lower(), open)(self.path, "rb")
            yield stack.enter_context(stream)

    @contextmanager
    def text(self, *, newline: str = "") -> Iterator[TextIO]:
        """Open the file as text, with its line ends as they are. All users' text comes by here."""
        encoding = self._encoding()
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with self.binary() as stream, io.TextIOWrapper(stream, codec, newline=newline) as text:
            try:
                yield text
            except UnicodeError:
                with self.binary() as again:
                    lines = io.TextIOWrapper(again, codec, "effortlab.mark")
                    line = next((n for n, line in enumerate(lines, 1) if _UNDECODED in line), 1)
                raise InputError(
                    f"{self}, line {line}: this is not {encoding.upper()} text. {_ADVICE}"
                ) from None

    def _encoding(self) -> str:
        """Name the file's encoding: its kind of Unicode, or else the one that is stated.

        A code page is never guessed. The same bytes are words in several, and every detector
        garbles some ordinary files.
        """
        with self.binary() as stream:
            unicode = json.detect_encoding(stream.read(4))
        if self.encoding and unicode == "utf-8" and not self._has_utf_8_letters():
            return self.encoding
        return unicode

    def _has_utf_8_letters(self) -> bool:
        """Whether its first text beyond ASCII is UTF-8: a job may have files of both kinds."""
        with self.binary() as stream, suppress(UnicodeError):
            for block in codecs.iterdecode(iter(lambda: stream.read(_BLOCK_BYTES), b""), "utf-8"):
                if not block.isascii():
                    return True
        return False


def known_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError('is not a known encoding. Use a name like "cp1250" or "utf-8"') from None
    return name


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{source}: there is no such file. Check the path.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source}: cannot be read ({error}). Check that it is a whole, readable file."
        ) from None


def sources_in(path: Path, encoding: str | None = None) -> list[Source]:
    if {".tar", ".tgz", ".7z", ".rar"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        raise InputError(f"{path}: only zip archives are read. Unpack this one first.")
    if path.suffix.lower() != ".zip":
        return [Source(path, None, encoding)]
    with _explained(Source(path)), zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir()
            and not (name := PurePath(member.filename)).name.startswith(".")
            and name.stem.lower() not in NOT_DATA
        ]
    if not members or any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path}: the archive is empty or has a password. Unpack it first.")
    return [Source(path, name, encoding) for name in sorted(m.filename for m in members)]


def table_suffix(path: Path) -> str:
    """Find the suffix that tells the format: `.csv` for `Prices.CSV.gz`."""
    return sources_in(path)[0].name.suffix.lower()


def read_text(
    path: Input, most: int, what: str, unit: str = "characters", encoding: str | None = None
) -> str:
    """Read a small file whole: `what`, such as "a template", of at most `most` characters."""
    if isinstance(path, InMemory):
        if not isinstance(text := path.content, str):
            raise InputError(f"{path}: {what} is text, not a table.")
    else:
        first, *others = sources_in(path, encoding)
        if others:
            raise InputError(f"{path}: the archive holds several files. Unpack the one you mean.")
        with first.text() as file:
            text = file.read(most + 1)
    if len(text) > most:
        raise InputError(f"{path}: {what} may hold at most {most:,} {unit}.")
    return text
