"""Open a user's file, compressed or not, as bytes or text."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, TextIO

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory, Input

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
NOT_DATA = ("readme", "license", "licence")
_SAMPLE_BYTES = 1 << 18
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_READ = (*_UNICODE, "cp1252")
# Almost any bytes decode as Windows-1252, so these are looked for in order to be refused. A few
# Western words score under 0.02 as one of them, and a few of their own words 0.05 or more.
_REFUSED = ("cp1251", "gb18030", "cp932", "cp949", "cp950")
_REFUSED_FROM = 0.04
_ADVICE = 'Save it as UTF-8 or, for a data file, name it in the manifest: encoding = "{}".'
_UNDECODED = "\udc00"

codecs.register_error("effortlab.mark", lambda error: (_UNDECODED, error.end))


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or one member of a zip archive."""

    path: Path
    member: str | None = None
    encoding: str | None = None
    """As the manifest states it."""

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
    def text(self, *, unicode_only: bool = False, newline: str = "") -> Iterator[TextIO]:
        """The one place where users' bytes become text. Line ends are left as they are."""
        encoding = self.encoding or self._detect(unicode_only)
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with self.binary() as stream, io.TextIOWrapper(stream, codec, newline=newline) as text:
            try:
                yield text
            except UnicodeError:
                with self.binary() as again:
                    lines = io.TextIOWrapper(again, codec, "effortlab.mark")
                    line = next((n for n, line in enumerate(lines, 1) if _UNDECODED in line), 1)
                raise InputError(
                    f"{self}, line {line}: this is not {encoding.upper()} text. "
                    + _ADVICE.format("cp1250")
                ) from None

    def _detect(self, unicode_only: bool) -> str:
        with self.binary() as stream:
            # Plain ASCII reads alike in all but UTF-16, so only the other lines are evidence.
            while block := stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES):
                if unicode_only or not _is_plain(block):
                    break
        if _is_plain(block):
            return "utf-8"
        import chardet  # Slow to import.

        guesses = chardet.detect_all(
            b"".join(line for line in block.splitlines(True) if not _is_plain(line)) + b"\n",
            include_encodings=_UNICODE if unicode_only else _READ + _REFUSED,
            no_match_encoding="utf-8",
            ignore_threshold=True,
            compat_names=False,
        )
        for guess in guesses:
            if (name := guess["encoding"]) in _READ:
                return str(name)
            if name and guess["confidence"] >= _REFUSED_FROM:
                raise InputError(f"{self}: this looks like {name} text. " + _ADVICE.format(name))
        return "utf-8"


def known_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError('is not a known encoding. Use a name like "cp1250" or "utf-8"') from None
    return name


def _is_plain(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data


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
    """The suffix that tells the format: `.csv` for `Prices.CSV.gz`."""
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
