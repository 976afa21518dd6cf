"""The real `effortlab view` on a store, and a small labelled job to fill one."""

import html
import http.client
import json
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from PIL import Image

from tests.simulated import model, write_manifest

HOSTILE = (
    "</pre></textarea><script>document.title='run'</script>"
    "<img src=/fetched onerror=\"document.title='run'\"> ![x](/fetched) {{ 7 * 7 }} ' OR 1=1 --"
)
HOSTILE_ID = '../"><b id=planted>&x=1#'
SCHEMA = {
    "type": "object",
    "properties": {"mood": {"enum": ["good", "bad"]}, "stars": {"type": "integer"}},
    "required": ["mood", "stars"],
}


class Page(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.body.decode())).split())

    @property
    def ids(self):
        """The grid's rows."""
        found = re.findall(r'<th scope="row">\s*<a [^>]*>([^<]*)</a>', self.body.decode())
        return [html.unescape(text) for text in found]

    def link(self, pattern):
        return html.unescape(re.search(rf'href="({pattern}[^"]*)"', self.body.decode())[1])


class Viewer:
    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().strip()
        parts = urlsplit(self.address)
        self.host, self.token = parts.netloc, parts.query.removeprefix("token=")

    def url(self, target):
        return f"http://{self.host}{target}{'&' if '?' in target else '?'}token={self.token}"

    def ask(self, target, headers=None, method="GET"):
        with closing(http.client.HTTPConnection(self.host, timeout=120)) as connection:
            connection.request(method, target, headers=headers or {})
            reply = connection.getresponse()
            return Page(reply.status, reply.headers, reply.read())

    def get(self, path, **query):
        """As a browser that has the token, and waits until the page is whole and current."""
        target = self.url(f"{path}?{urlencode(query, doseq=True)}" if query else path)
        target = target.removeprefix(f"http://{self.host}")
        give_up = time.monotonic() + 300
        while b'data-renew="soon"' in (page := self.ask(target)).body:
            assert time.monotonic() < give_up
            time.sleep(0.1)
        return self.get(page.headers["Location"]) if page.status == 302 else page


@contextmanager
def viewing(store):
    command = [sys.executable, "-m", "effortlab", "view", "--no-open", "--port", "0"]
    with subprocess.Popen(
        [*command, "--store", store], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Viewer(process)
        finally:
            process.terminate()


def review_answer(question, rng):
    """Low effort calls every fifth review good. Review 3 needs a repair, and 4 cannot have one."""
    number = int(re.search(r"Review (\d+)", question.user)[1])
    right = "good" if number % 2 else "bad"
    mood = "good" if question.effort == "low" and number % 5 == 0 else right
    text = json.dumps({"mood": mood, "stars": number, **({"why": HOSTILE} if number == 1 else {})})
    return {3: f"```json\n{text}\n```", 4: f"=Sorry. {HOSTILE}"}.get(number, text)


def write_reviews(folder, simulator, count=60, *, compare=None, **settings):
    Image.new("RGB", (120, 80), "steelblue").save(folder / "photo.png")
    rows = [
        {
            "id": HOSTILE_ID if n == 1 else f"r{n}",
            "prompt": f"Review {n}: " + {1: HOSTILE, 7: "Crème brûlée, 100% (good)."}.get(n, "Hm."),
            "language": "fr" if n % 7 == 0 else "en",
            "label": "good" if n % 2 else "bad",
            "photo": "photo.png" if n == 2 else None,
        }
        for n in range(1, count + 1)
    ]
    (folder / "reviews.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    price = {"input": 1, "output": 4}
    models = [model(simulator, name="m", efforts=["low", "high"], price=price, **settings)]
    return write_manifest(
        folder,
        models,
        name="reviews",
        prompts={"file": "reviews.jsonl", "attachments": ["photo"]},
        schema=SCHEMA,
        compare={"truth": "label", "answer": "mood", **(compare or {})},
        budget_usd=50,
    )
