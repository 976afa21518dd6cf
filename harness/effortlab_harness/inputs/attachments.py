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
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, File

MAX_BYTES = 50_000_000
"""The most that any provider takes. Each has limits of its own too."""
_IMAGES = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg", "WEBP": "webp", "GIF": "gif"}


class Attachments:
    """Paths start from one of `bases`, and must end within one of the `allowed` folders."""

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
    """Many rows may name one file."""
    with path.open("rb") as stream:
        return _inspect(path.name, path, stream, detail)


def _inspect(
    name: str, content: Path | bytes, stream: io.BufferedReader | io.BytesIO, detail: str | None
) -> Attachment:
    file = File(name, content, stream.seek(0, io.SEEK_END))
    if file.size > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES // 10**6} MB. Shrink or split it.")
    stream.seek(0)
    is_pdf = b"%PDF-" in stream.read(1024)
    stream.seek(0)
    sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    if is_pdf:
        return Attachment(
            "application/pdf", sha256, None, file._replace(pages=_pages(name, stream))
        )
    kind, pixels = _image(name, stream)
    return Attachment(f"image/{kind}", sha256, detail, file._replace(pixels=pixels))


def _pages(name: str, stream: io.BufferedReader | io.BytesIO) -> int:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = len(PdfReader(stream).pages)
    except Exception as error:  # A damaged file can make the parser raise anything.
        raise InputError(f"{name} is damaged or has a password ({error}). Save it again.") from None
    if not pages:
        raise InputError(f"{name} has no pages. Leave it out.")
    return pages


def _image(name: str, stream: io.BufferedReader | io.BytesIO) -> tuple[str, tuple[int, int]]:
    """Only its header is read."""
    from PIL import Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(stream, formats=["PNG", "JPEG", "WEBP", "GIF"]) as image,
        ):
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError(f"{name} is animated. Save the frame that you mean.")
            return _IMAGES[image.format or ""], image.size
    except Image.DecompressionBombError:
        raise InputError(f"{name} has too many pixels. Shrink it.") from None
    except OSError:
        raise InputError(f"{name} is not a PDF, PNG, JPEG, WebP or GIF file. Convert it.") from None
