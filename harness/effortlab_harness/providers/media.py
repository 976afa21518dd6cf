"""Check images and PDFs against each wire format's limits, and estimate their tokens.

The figures are from the vendors' guides to vision and to files. Where models differ, the larger
count and the looser limit stand, so that the cap errs high and no good file is refused.
"""

import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment

PDF = "application/pdf"
PDF_NAME = "document.pdf"
"""OpenAI needs a name, and a file's own must not decide the key."""
_MB = 10**6
_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_FEW_IMAGES = 20
_SHRINKS_IMAGES = re.compile(r"gpt-4|gpt-5(\.[1-4])?(-|$)|^o\d")
_PAGE_TOKENS = 3000 + 1600
"""A dense page's text, and its picture."""


@dataclass(frozen=True, slots=True)
class Media:
    """The file types and sizes that a provider takes, and how it counts them as tokens."""

    types: Sequence[str]
    image_tokens: Callable[[Attachment, str], int]
    """Of the image and the model's name."""
    page_tokens: int = _PAGE_TOKENS
    request_bytes: int = 512 * _MB
    """This and `image_bytes` count base64."""
    image_bytes: int = 512 * _MB
    side: int = 2**31
    most: int = 1500
    """Images and pages in one request."""
    side_of_many: int = 2**31
    """The longest side once a request has over `_FEW_IMAGES`."""
    pdf_bytes: int = 512 * _MB
    """Of all its PDFs, before base64."""
    most_patches: int | None = None
    """Of an image that the provider is not told to shrink."""

    def tokens(self, files: Sequence[Attachment], model: str) -> int:
        return sum(
            each.file.pages * self.page_tokens or self.image_tokens(each, model) for each in files
        )

    def check(self, files: Sequence[Attachment], who: str) -> None:
        """Raise `InputError` if the model `who` would refuse these files in one request."""
        is_many = sum(each.media_type != PDF for each in files) > _FEW_IMAGES
        side = min(self.side, self.side_of_many) if is_many else self.side
        for each in files:
            name = each.file.name
            if each.media_type not in self.types:
                takes = ", ".join(kind.partition("/")[2].upper() for kind in self.types) or "text"
                raise InputError(
                    f"{name} is {each.media_type}, and {who} takes {takes}. Convert it."
                )
            if each.media_type != PDF and _encoded(each) > self.image_bytes:
                raise InputError(
                    f"{name} is over the {_size(self.image_bytes)} that {who} takes. Shrink it."
                )
            if max(each.file.pixels) > side:
                among = f" among over {_FEW_IMAGES} images" * (side < self.side)
                raise InputError(f"{name} is over {side:,} pixels on a side{among}. Shrink it.")
            is_shrunk = each.detail in ("low", "high") or _SHRINKS_IMAGES.search(who)
            if self.most_patches and not is_shrunk and _patches(each, 32) > self.most_patches:
                raise InputError(
                    f"{name} is over the {self.most_patches * 32**2 // _MB} megapixels that {who} "
                    "takes. Shrink it."
                )
        if sum(each.file.size for each in files if each.media_type == PDF) > self.pdf_bytes:
            raise InputError(
                f"its PDFs are over the {self.pdf_bytes // _MB} MB that {who} takes. Split them."
            )
        if sum(map(_encoded, files)) > self.request_bytes:
            raise InputError(
                f"its files are over the {_size(self.request_bytes)} that {who} takes in one "
                "request. Shrink or split them."
            )
        if sum(each.file.pages or 1 for each in files) > self.most:
            raise InputError(
                f"it has over the {self.most:,} images and pages that {who} takes. Split it."
            )


def as_shown(attachment: Attachment) -> bytes:
    """Read a file to send it. A turned photo is set upright, since many servers would not."""
    data = attachment.read()
    if not attachment.file.is_turned:
        return data
    from PIL import Image, ImageOps

    with Image.open(io.BytesIO(data)) as image:
        kept = {"icc_profile": image.info.get("icc_profile")}
        # With a JPEG's own tables, its quality and size stay about the same.
        kept |= (
            {"qtables": tables}
            if (tables := getattr(image, "quantization", None))
            else {"quality": 95}
        )
        kind = attachment.media_type.removeprefix("image/")
        ImageOps.exif_transpose(image).save(upright := io.BytesIO(), kind, **kept)
    return upright.getvalue()


def _encoded(attachment: Attachment) -> int:
    return 4 * math.ceil(attachment.file.size / 3)


def _size(encoded: int) -> str:
    return f"{encoded * 0.75 / _MB:.3g} MB"


def _patches(image: Attachment, side: int) -> int:
    width, height = image.file.pixels
    return math.ceil(width / side) * math.ceil(height / side)


def _openai_tokens(image: Attachment, model: str) -> int:
    if "gpt-4o-mini" in model:
        # It counts up to 8 tiles, in so many tokens that an image costs what it does on gpt-4o.
        return 2833 + (0 if image.detail == "low" else 5667 * min(_patches(image, 512), 8))
    return math.ceil(1.2 * min(_patches(image, 32), 256 if image.detail == "low" else 30_000)) + 255


OPENAI = Media((*_IMAGES, PDF), _openai_tokens)
ANTHROPIC = Media(
    (*_IMAGES, PDF),
    lambda image, _: min(_patches(image, 28), 4784),
    request_bytes=32 * _MB,
    image_bytes=10 * _MB,
    side=8000,
    side_of_many=2000,
    most=600,
)
GEMINI = Media(
    (*_IMAGES[:3], PDF),
    lambda *_: 1120,
    560,
    request_bytes=100 * _MB,
    most=1000,
    pdf_bytes=50 * _MB,
)
IMAGES_ONLY = Media(_IMAGES, _openai_tokens)
TEXT_ONLY = Media((), _openai_tokens)
