"""What a viewer opens is sent as it is shown there, and what is damaged is refused."""

import base64
import hashlib
import io
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.attachments import Attachments
from effortlab_harness.job import Prompt
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import arms_of
from tests.prompts import pdf

load = Attachments([], []).load
[ARM] = arms_of(Model(name="m", provider="compatible", model="m", base_url="http://127.0.0.1/v1"))


def saved(picture, kind, **settings):
    picture.save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


def sent(prompt):
    [data] = re.findall(r'base64,([^"]+)', json.dumps(json.loads(ARM.outgoing(prompt))))
    return base64.b64decode(data)


# Where the stored top left corner is shown, and whether the sides swap, by the Exif standard.
SHOWN = {1: (0, 0), 2: (1, 0), 3: (1, 1), 4: (0, 1), 5: (0, 0), 6: (1, 0), 7: (1, 1), 8: (0, 1)}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", SHOWN)
def test_a_turned_photo_is_sent_upright_under_the_key_of_its_file(kind, orientation):
    picture, exif = Image.new("RGB", (64, 32), "black"), Image.Exif()
    picture.paste("white", (0, 0, 16, 16))
    exif[ExifTags.Base.Orientation] = orientation
    data = saved(picture, kind, exif=exif)
    prompt = Prompt([{"role": "user", "content": [load(data)]}])
    assert hashlib.sha256(data).hexdigest().encode() in ARM.encode(prompt)
    assert (sent(prompt) == data) == (orientation == 1)

    shown = Image.open(io.BytesIO(sent(prompt)))
    assert (shown.format, shown.size) == (kind, (32, 64) if orientation > 4 else (64, 32))
    assert shown.getexif().get(ExifTags.Base.Orientation, 1) == 1
    corner = [4 + at * (side - 9) for at, side in zip(SHOWN[orientation], shown.size, strict=True)]
    assert shown.convert("L").getpixel(tuple(corner)) > 200


def written_pdf():
    writer = PdfWriter()
    for number in range(3):
        contents = DecodedStreamObject()
        contents.set_data(b"%d 0 m 100 100 l S\n" % number * 300)
        writer.add_blank_page(200, 200).replace_contents(contents)
    writer.write(file := io.BytesIO())
    return file.getvalue()


NOISE = Image.frombytes("RGB", (96, 96), random.Random(0).randbytes(3 * 96 * 96))
WHOLE = {kind: saved(NOISE, kind) for kind in ("JPEG", "PNG", "WEBP", "GIF")} | {
    "progressive": saved(NOISE, "JPEG", progressive=True),
    "PDF": written_pdf(),
}


@given(st.sampled_from(sorted(WHOLE)), st.integers(2, 95), st.booleans())
def test_a_file_whose_copy_was_cut_short_is_refused(kind, percent, is_padded):
    whole = WHOLE[kind]
    load(whole)
    part = whole[: len(whole) * percent // 100]
    # A download may reserve the whole file first, and leave zeros where it did not get to.
    is_padded &= kind != "WEBP"  # It has no end marker, and a viewer opens it so.
    with pytest.raises(InputError, match=r"damaged|not a PDF"):
        load(part.ljust(len(whole), b"\0") if is_padded else part)


def test_a_pdf_that_lost_a_pages_contents_is_refused():
    data = WHOLE["PDF"]
    start = data.rindex(b"endobj", 0, data.index(b"1 0 m")) + len(b"endobj")
    end = data.index(b"endobj", start) + len(b"endobj")
    with pytest.raises(InputError, match="damaged"):
        load(data[:start] + bytes(end - start) + data[end:])


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_a_pdf_with_permissions_is_sent_and_one_with_a_password_is_refused(algorithm):
    def locked(password):
        writer = PdfWriter(clone_from=io.BytesIO(pdf(pages=2)))
        writer.encrypt(password, "owner", algorithm=algorithm)
        writer.write(file := io.BytesIO())
        return file.getvalue()

    assert load(locked("")).file.pages == 2
    with pytest.raises(InputError, match="needs a password"):
        load(locked("secret"))
