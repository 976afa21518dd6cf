"""Images and PDFs as users name them: by path, as bytes, or as a data URI."""

import base64
import binascii
import hashlib
import io
import logging
import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, File

MAX_BYTES = 50_000_000
"""The most that any provider takes. Each has limits of its own too."""
_IMAGES = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg", "WEBP": "webp", "GIF": "gif"}
_MOST_REMEMBERED = 100_000

Stream = io.BufferedReader | io.BytesIO


class _Found(NamedTuple):
    media_type: str
    pixels: tuple[int, int] = (0, 0)
    pages: int = 0
    is_turned: bool = False


_checked: dict[str, _Found] = {}
"""By SHA-256. A file is met again when its request is sent, and decoding it would delay others."""


class Attachments:
    """Loads the files that rows name. A path starts from a base, and ends in an allowed folder."""

    def __init__(self, bases: Sequence[Path], allowed: Sequence[Path]) -> None:
        self._bases = bases
        self._allowed = [folder.resolve() for folder in allowed]
        self.has_read_paths = False

    def in_cell(self, cell: Any) -> list[Attachment]:
        if isinstance(cell, list):
            return [found for item in cell for found in self.in_cell(item)]
        if isinstance(cell, dict):  # As Hugging Face keeps images.
            cell = cell.get("bytes") or cell.get("path")
        return [] if cell is None or cell == "" else [self.load(cell)]

    def load(self, written: Any, detail: str | None = None) -> Attachment:
        if isinstance(written, str) and written.startswith("data:"):
            written = from_base64(written.partition(",")[2])
        if isinstance(written, bytes):
            return _inspect("an embedded file", written, io.BytesIO(written), detail)
        if not isinstance(written, str):
            raise InputError(f"an attachment is a path or bytes, not {type(written).__name__}.")
        if "://" in written:
            raise InputError(
                f"{written[:80]!r} is an address, whose content may change. Download the file, "
                "and give its path."
            )
        self.has_read_paths = True
        return from_path(self._find(written.strip()), detail)

    def _find(self, written: str) -> Path:
        try:
            places = {(base / written.replace("\\", "/")).resolve() for base in self._bases}
            # Judged before the disk is asked, so that a refusal tells nothing of other folders.
            inside = [p for p in places if any(map(p.is_relative_to, self._allowed))]
            found = sorted(path for path in inside if path.is_file())
        except (OSError, ValueError, RuntimeError):
            raise InputError(f"{written[:80]!r} is not a usable path.") from None
        if len(found) > 1:
            raise InputError(f"{written!r} could be {found[0]} or {found[1]}. Remove one.")
        if not found:
            folders = " or ".join(map(str, self._allowed)) or "a folder that the manifest names"
            raise InputError(
                f"there is no file {written[:200]!r} within {folders}. Correct the path, or add "
                "its folder to attachment_folders."
            )
        return found[0]


def from_base64(text: Any) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, AttributeError, ValueError):
        raise InputError("an embedded file is not valid base64.") from None


def from_path(path: Path, detail: str | None = None) -> Attachment:
    try:
        stat = path.stat()
        return _from_path(path, detail, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


@lru_cache(maxsize=1024)
def _from_path(path: Path, detail: str | None, version: object) -> Attachment:
    """Inspect a file once for each `version` of it, since many rows may name one."""
    with path.open("rb") as stream:
        return _inspect(path.name, path, stream, detail)


def _inspect(name: str, content: Path | bytes, stream: Stream, detail: str | None) -> Attachment:
    if (size := stream.seek(0, io.SEEK_END)) > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES // 10**6} MB. Shrink or split it.")
    stream.seek(0)
    sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    if (found := _checked.get(sha256)) is None:
        stream.seek(0)
        found = _pdf(name, stream) if b"%PDF-" in stream.read(1024) else _image(name, stream)
        if len(_checked) < _MOST_REMEMBERED:
            _checked[sha256] = found
    file = File(name, content, size, found.pixels, found.pages, found.is_turned)
    return Attachment(found.media_type, sha256, None if file.pages else detail, file)


def _pdf(name: str, stream: Stream) -> _Found:
    """Count a PDF's pages, and refuse it unless each one's contents can be found."""
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError
    from pypdf.generic import NullObject, StreamObject

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = PdfReader(stream).pages
        for number, page in enumerate(pages, 1):
            written = page.get("/Contents", NullObject()).get_object()
            for part in written if isinstance(written, list) else [written]:
                if not isinstance(part.get_object(), StreamObject | NullObject):
                    raise ValueError(f"page {number} has lost its contents")
    except FileNotDecryptedError:
        raise InputError(f"{name} needs a password. Save a copy without one.") from None
    except Exception as error:  # A damaged file can make the parser raise anything.
        raise InputError(f"{name} is damaged ({error}). Copy or save it again.") from None
    if not pages:
        raise InputError(f"{name} has no pages. Leave it out.")
    return _Found("application/pdf", pages=len(pages))


def _image(name: str, stream: Stream) -> _Found:
    """Measure an image, and refuse it unless it can be decoded to its end."""
    from PIL import ExifTags, Image, UnidentifiedImageError

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(stream, formats=["PNG", "JPEG", "WEBP", "GIF"]) as image,
        ):
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError(f"{name} is animated. Save the frame that you mean.")
            kind, pixels = _IMAGES[image.format or ""], image.size
            # Zeros in place of its end would decode as grey, so its end marker must be there.
            if kind == "jpeg" and b"\xff\xd9" not in stream.read():
                raise ValueError("its end is missing")
            image.draft(None, (1, 1))  # A JPEG decodes far faster at an eighth of its size.
            image.load()
            is_turned = image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)
    except Image.DecompressionBombError:
        raise InputError(f"{name} has too many pixels. Shrink it.") from None
    except UnidentifiedImageError:
        raise InputError(f"{name} is not a PDF, PNG, JPEG, WebP or GIF file. Convert it.") from None
    except InputError:
        raise
    except Exception as error:  # As for a PDF.
        raise InputError(f"{name} is damaged ({error}). Copy or save it again.") from None
    return _Found(f"image/{kind}", pixels, is_turned=is_turned)
