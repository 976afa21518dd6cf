"""Open a user's file, compressed or not, as bytes or text."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, TextIO

from charset_normalizer import from_bytes

from effortlab_harness.errors import InputError

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
NOT_DATA = ("readme", "license", "licence")
_SAMPLE_BYTES = 1 << 18
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# Almost any bytes decode as Windows-1252, but no Western word is a run of accented letters.
_NOT_WESTERN = re.compile(rb"([\xb0-\xff])(?!\1)[\xb0-\xff]{3}|(?:[\x82\x83][\x40-\xf1]){3}")


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or one member of a zip archive."""

    path: Path
    member: str | None = None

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
    def text(self) -> Iterator[TextIO]:
        """Line ends are left as they are."""
        encoding = self._encoding()
        with self.binary() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            yield text

    def _encoding(self) -> str:
        with self.binary() as stream:
            while sample := stream.read(_SAMPLE_BYTES):
                if not sample.isascii() or b"\0" in sample:
                    # Ending on a line, with an even length, cuts no character in two.
                    rest = stream.readline()
                    sample += rest[: len(rest) // 2 * 2] if rest.endswith(b"\n") else rest
                    break
        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0)
        if b"\0" not in sample and any("utf_8" in m.could_be_from_charset for m in matches):
            return "utf-8-sig"
        best = matches.best()
        if best is None or (best.encoding == "cp1252" and _NOT_WESTERN.search(sample)):
            raise InputError(
                f"{self}: this is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 "
                '(in Excel, as "CSV UTF-8").'
            )
        return best.encoding


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{source}: there is no such file. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{source}: the text mixes encodings. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source}: cannot be read ({error}). Check that it is a whole, readable file."
        ) from None


def sources_in(path: Path) -> list[Source]:
    if {".tar", ".tgz", ".7z", ".rar"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        raise InputError(f"{path}: only zip archives are read. Unpack this one first.")
    if path.suffix.lower() != ".zip":
        return [Source(path)]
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
    return [Source(path, name) for name in sorted(member.filename for member in members)]


def table_suffix(path: Path) -> str:
    """The suffix that tells the format: `.csv` for `Prices.CSV.gz`."""
    return sources_in(path)[0].name.suffix.lower()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Stream one text file, decompressed and decoded, with its line ends as they are."""
    first, *others = sources_in(path)
    if others:
        raise InputError(f"{path}: the archive holds several files. Unpack the one you mean.")
    with first.text() as text:
        yield text
