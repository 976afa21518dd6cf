"""A passing fault pauses the night. One that stays is named, with no traceback and no loss."""

import errno
import io
import os
import random
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from effortlab_harness.dispatch import bytes_out
from effortlab_harness.dispatch.request import Request
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.errors import InputError
from effortlab_harness.job import Prompt, Task
from effortlab_harness.live.queue import MOST_WAITING_BYTES, RequestQueue
from effortlab_harness.store.disk import disk_fault, scratch_home
from effortlab_harness.store.layout import Layout
from effortlab_harness.transport import key_command
from tests.harness.providers.arms import arm
from tests.harness.run_fixture import RunFixture, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs sh and fcntl")

BROKEN_COMMANDS = [
    "exit 1",
    "true",
    "echo one; echo two",
    "exec sleep 60",
    "sleep 60",
    "kill -9 $$",
]
PRICE = {"input": 1, "output": 1}


@contextmanager
def fresh():
    with tempfile.TemporaryDirectory() as folder, RunFixture(Path(folder)) as runs:
        yield runs


def expiring(runs, broken, after, delivery="live"):
    """A manifest whose token expires after so many answers, while its command is `broken`."""
    script, answers = runs.folder / "key.sh", []

    def answer(*_):
        answers.append(None)
        if len(answers) == after:
            script.write_text(broken)
            runs.simulator.set_faults(api_key="the-second-token")

    script.write_text("echo the-first-token")
    runs.answer = answer
    settings = {"api_key_env": None, "api_key_command": ["sh", "key.sh"], "concurrency": 4}
    model = runs.model("openai", delivery=delivery, price=PRICE, **settings)
    return runs.manifest(model, prompts=20), script


@pytest.mark.slow
@settings(max_examples=3)
@example(broken="sleep 60", after=3, delivery="batch")
@given(broken=st.sampled_from(BROKEN_COMMANDS), after=st.integers(1, 12), delivery=st.just("live"))
def test_a_key_command_that_fails_or_hangs_pauses_the_run_until_it_works(broken, after, delivery):
    reasons = []

    def watch(progress):
        reasons.extend(model.reason for model in progress.models.values())

    with fresh() as runs, pytest.MonkeyPatch.context() as patch:
        patch.setattr(key_command, "COMMAND_SECONDS", 3)
        manifest, script = expiring(runs, broken, after, delivery)
        run = runs.run_aside(manifest, watch=watch)
        wait_until(lambda: reasons.count(Reason.KEY) > 1 or run.done())
        script.write_text("echo the-second-token")
        done = run.result()
        assert (done.counts["valid"], runs.bought()) == (20, 20)
        assert runs.rows("SELECT unconfirmed_usd FROM spend") == [(0,)]
        assert Reason.KEY in reasons


@pytest.mark.slow
def test_a_run_leaves_a_hanging_command_at_once_and_books_no_refused_call(runs):
    manifest, _ = expiring(runs, "touch hangs; sleep 100", after=2)
    process = runs.spawn("run", manifest)
    wait_until((runs.folder / "hangs").exists)
    process.terminate()
    assert process.wait(50) == 3
    assert runs.rows("SELECT unconfirmed_usd FROM spend") == [(0,)]


def _noise(side, seed):
    pixels = random.Random(seed).randbytes(side * side)
    Image.frombytes("L", (side, side), pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.slow
@settings(max_examples=3)
@example(sides=[300, 900, 200, 300, 300, 300, 250, 300], models=2)
@given(sides=st.lists(st.integers(200, 500), min_size=6, max_size=10), models=st.integers(1, 2))
def test_calls_in_flight_keep_within_the_bound_on_bytes_or_go_alone(sides, models):
    most = 400_000
    with fresh() as runs, pytest.MonkeyPatch.context() as patch:
        patch.setattr(bytes_out, "MOST_BYTES", most)
        (runs.folder / "scans").mkdir()
        for number, side in enumerate(sides):
            (runs.folder / "scans" / f"{number}.png").write_bytes(_noise(side, number))
        runs.simulator.set_faults(latency_seconds=0.05)
        arms = [runs.model(name=f"m{n}", model=f"m{n}") for n in range(models)]
        done = runs.run(runs.manifest(*arms, prompts={"file": "scans", "system": "Read this."}))
        assert done.counts["valid"] == len(sides) * models
        alone = max(sides) ** 2 * 4 / 3
        assert runs.ledger.peak_bytes_in_flight <= 1.05 * max(most, alone)


@given(sizes=st.lists(st.integers(1, 40), min_size=1, max_size=60))
def test_an_outage_piles_up_no_more_than_a_bound_of_large_requests(sizes):
    asking, task = arm("compatible"), Task("q", Prompt([{"role": "user", "content": "long"}]))
    requests = (Request(asking, task, size * 2**20, "key", None, 0) for size in sizes * 5)
    queue = RequestQueue(requests, concurrency=1)
    for _ in range(10 * len(sizes)):
        queue.retry(queue.take(now=0), due=0)
        assert sum(request.size for *_, request in queue.retries) <= MOST_WAITING_BYTES + 40 * 2**20


@contextmanager
def failing_disk(folder, code, after):
    """From its so-manieth use on, nothing in `folder` can be created, by Python or by DuckDB."""
    uses = []

    def failing(real, creates):
        def call(*arguments, **options):
            if str(folder) in str(arguments[:2]) and (error := creates(*arguments, **options)):
                uses.append(None)
                if len(uses) > after:
                    raise error
            return real(*arguments, **options)

        return call

    def by_python(path, mode="w", *_, **__):
        return set(str(mode)) & set("wx") and OSError(code, os.strerror(code), str(path))

    def by_duckdb(_, query, *__, **___):
        words = f'IO Error: Could not write file "{folder}": {os.strerror(code)}'
        return "COPY" in str(query) and duckdb.IOException(words)

    connection = duckdb.DuckDBPyConnection
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", failing(Path.open, by_python))
        patch.setattr(connection, "execute", failing(connection.execute, by_duckdb))
        yield


@pytest.mark.slow
@settings(max_examples=6)
@given(code=st.sampled_from([errno.ENOSPC, errno.EDQUOT, errno.EIO]), after=st.integers(0, 12))
def test_a_disk_that_fails_at_any_point_is_named_and_the_next_run_finishes(code, after):
    with fresh() as runs:
        manifest = runs.manifest(runs.model(price=PRICE), prompts=4)
        with failing_disk(runs.folder, code, after):
            try:
                assert runs.run(manifest).is_finished
            except InputError as error:
                assert os.strerror(code) in str(error)
        assert (runs.run(manifest).counts["valid"], runs.bought()) == (4, 4)


def test_an_error_that_is_not_the_disks_is_not_blamed_on_it():
    assert disk_fault(ValueError(os.strerror(errno.ENOSPC))) is None
    assert disk_fault(OSError(errno.ECONNRESET, "Connection reset by peer")) is None
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "answers.csv")
    assert "full (answers.csv" in disk_fault(ExceptionGroup("", [KeyError(), full]))


def test_an_export_keeps_its_scratch_files_off_a_full_disk(tmp_path, monkeypatch):
    layout = Layout(tmp_path / "cache.duckdb")
    layout.prepare()
    usage = shutil.disk_usage(tmp_path)
    for free, home in (2**40, layout.work), (0, Path(tempfile.gettempdir())):
        room = {layout.work: free}
        monkeypatch.setattr(
            shutil, "disk_usage", lambda path, room=room: usage._replace(free=room.get(path, 2**41))
        )
        assert scratch_home(layout) == home


@pytest.mark.parametrize("kind", ["flock", "lockf"])
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_refused_before_any_call(runs, monkeypatch, kind, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(f"fcntl.{kind}", refuse)
    with pytest.raises(InputError, match="no working file locks"):
        runs.run(runs.manifest(prompts=1))
    assert not runs.ledger.calls
