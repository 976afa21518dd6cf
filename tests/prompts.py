"""Rows, images and PDFs for the tests of a prompts job."""

import io
import json

from PIL import Image
from pypdf import PdfWriter


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def asked(job):
    return [(task.id, task.prompt.messages[-1]["content"]) for task in job.tasks()]


def image(colour="red", size=(64, 32), kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, kind)
    return file.getvalue()


def pdf(title="", pages=1):
    writer, file = PdfWriter(), io.BytesIO()
    writer.add_metadata({"/Title": title})
    for _ in range(pages):
        writer.add_blank_page(200, 200)
    writer.write(file)
    return file.getvalue()
