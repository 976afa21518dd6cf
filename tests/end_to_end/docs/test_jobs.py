"""Three jobs as the docs give them, with only a loopback model added."""

import json
import os
import random
import re
import shutil
import sys
import time
from pathlib import Path

import nbclient
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from nbformat import v4

from effortlab_harness.simulator.question import file_words
from tests.end_to_end.docs.test_examples import ROOT, blocks
from tests.harness.run_fixture import RunFixture, wait_until
from tests.prompts import image, pdf

pytestmark = pytest.mark.slow

PIPELINES = ROOT / "docs/pipelines.md"
STEPS = ("extract", "verify", "summarise")


class Office(RunFixture):
    def __init__(self, folder, **model):
        super().__init__(folder)
        self.invoices, self.answer = {}, self.read
        (folder / "scans").mkdir(parents=True)
        (folder / "models.py").write_text(blocks(PIPELINES, "python")[0])
        table = "".join(f"{k} = {json.dumps(v)}\n" for k, v in self.model(**model).items())
        for step, text in zip(STEPS, blocks(PIPELINES, "toml"), strict=True):
            (folder / f"{step}.toml").write_text(f"{text}\n[[models]]\n{table}")

    def scan(self, number, total=None, size=10):
        total = total or number + 0.5
        noise = random.Random(total).randbytes(size)
        content = pdf(noise.hex()[:size]) if number % 2 else image() + noise
        (self.folder / f"scans/{number:04}.{'pdf' if number % 2 else 'png'}").write_bytes(content)
        invoice = {"vendor": f"v{number // 2}", "total": total, "bought": ["ink"]}
        self.invoices[file_words(content)] = invoice

    def read(self, question, rng):
        if question.schema:
            return json.dumps(self.invoices[question.user])
        if shown := re.match(r"\[file \w+\]", question.user):
            return (
                "Yes"
                if "{vendor} for {total}?".format(**self.invoices[shown[0]]) in question.user
                else "No"
            )
        return question.user

    def finish(self, *arguments):
        """The peak memory of the command and its children."""
        process, peak = self.spawn(*arguments), 0

        def has_ended():
            nonlocal peak
            time.sleep(0.2)
            try:
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.Error:
                pass
            return process.poll() is not None

        wait_until(has_ended, 900)
        assert process.returncode == 0, process.stderr.read()
        return peak


def test_typed_fields_come_from_2000_documents_in_flat_memory(tmp_path):
    peaks = {}
    for count in 500, 2000:
        with Office(tmp_path / str(count)) as office:
            for number in range(count):
                office.scan(number, size=250_000)
            peaks[count] = office.finish("run", "extract.toml")
            office.finish("export", "extract.toml", "--out", "invoices.parquet")
            table = pq.read_table(office.folder / "invoices.parquet")
            assert table["total"].to_pylist() == [number + 0.5 for number in range(count)]
            assert pa.types.is_list(table["bought"].type)
            assert office.bought() == count
        shutil.rmtree(office.folder)
    print(peaks)
    # The larger job has 375 MB more in its files.
    assert peaks[2000] - peaks[500] < 100e6


def test_a_pipeline_killed_in_each_step_finishes_and_then_buys_only_what_changed(tmp_path):
    with Office(tmp_path, concurrency=1) as office:
        for number in range(40):
            office.scan(number)

        def read_or_kill(*asked):
            if office.bought() >= stop_at:
                process.kill()
            return office.read(*asked)

        for step in STEPS:
            office.answer, stop_at = read_or_kill, office.bought() + 5
            process = office.spawn("run", f"{step}.toml")
            assert process.wait(300) not in (0, 2, 3), process.stderr.read()
            office.answer = office.read
            office.finish("run", f"{step}.toml")
        # Each kill can lose only the one call that was in flight.
        assert 100 <= (bought := office.bought()) <= 103
        office.scan(7, total=99.5)
        for step in STEPS:
            office.finish("run", f"{step}.toml")
        assert office.bought() == bought + 3
        summaries = dict(office.rows("SELECT id, text FROM results WHERE run = 'summarise'"))
        assert (len(summaries), summaries["v3"]) == (
            20,
            "Summarise these invoice totals: 6.5, 99.5",
        )


def test_a_polars_frame_is_classified_in_a_notebook_with_live_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copytree(ROOT / "manifests", tmp_path / "manifests")
    shutil.copytree(ROOT / "prompts", tmp_path / "prompts")
    classify, *others = blocks(ROOT / "docs/python.md", "python")
    [plan] = [block for block in others if block.startswith("effortlab.plan(")]
    cells = [
        "import sys; sys.modules['ipywidgets'] = None",
        classify,
        "assert type(answers) is pl.DataFrame and answers['stars'].is_between(1, 5).sum() == 12",
        plan,
        "effortlab.run('manifests/reviews.toml', rehearse=True)",
    ]
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *place):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"].get("text/html", ""))
            return super().process_message(message, *place)

    notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, cells)))
    Client(notebook, timeout=900).execute(cwd=tmp_path)
    assert any("<progress" in update for update in updates)
    planned, finished = (cell.outputs[-1].data for cell in notebook.cells[-2:])
    assert "tokens in/out" in planned["text/plain"]
    assert "(simulated)" in finished["text/html"]
