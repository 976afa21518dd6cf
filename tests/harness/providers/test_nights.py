"""What reading a reply rightly does for a whole run."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.runner.options import Options
from effortlab_harness.studies.manifest import load_manifest
from tests.harness.run_fixture import RunFixture
from tests.simulated import KEY_ENV

HANDBOOK = "Follow the handbook. " * 400


@pytest.fixture
def runs(tmp_path):
    with RunFixture(tmp_path) as made:
        yield made


@contextmanager
def serving(answer):
    """A server of plain JSON, which `answer(body)` gives; a GET has no body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer(json.loads(sent or "null"))).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def completion(**usage):
    return {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}], "usage": usage}


def write(runs, rows):
    (runs.folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"file": "rows.jsonl"}


def test_a_shared_system_message_is_cached_live_and_by_batch_and_stays_out_of_the_key(runs):
    system = {"role": "system", "content": HANDBOOK}
    rows = write(runs, [{"messages": [system, {"role": "user", "content": q}]} for q in "abcd"])

    def run(**settings):
        models = (
            runs.model("openai", **settings),
            runs.model("anthropic", delivery="batch", **settings),
        )
        return runs.run(runs.manifest(*models, prompts=rows), environment=KEY_ENV)

    assert run().counts["valid"] == 8
    # One write at a quarter more, and three reads at a tenth, of 2,100 tokens.
    saved = 2100 * (3 * 0.9 - 0.25) / 1e6
    assert dict(runs.rows("SELECT model, cache_saved_usd FROM spend")) == pytest.approx(
        {"openai": saved * 0.2, "anthropic": saved * 3 / 2}
    )
    assert runs.rows("SELECT count(first_token_seconds) FROM attempts") == [(4,)]
    assert (run(prompt_cache=False, stream=False).counts["valid"], runs.bought()) == (8, 8)


def test_tokens_that_show_only_in_the_total_stop_at_the_cap(runs):
    bought = []

    def answer(body):
        bought.append(0.004)
        return completion(prompt_tokens=10, completion_tokens=10, total_tokens=4000)

    with serving(answer) as url:
        model = runs.model(base_url=url, price={"input": 1, "output": 1}, max_output_tokens=4000)
        runs.run(runs.manifest(model, prompts=100, budget_usd=0.1))
    assert 0.08 < sum(bought) <= 0.1
    assert runs.rows("SELECT cost_usd FROM spend") == [(pytest.approx(sum(bought)),)]


def test_ollama_is_asked_whether_a_round_count_is_its_whole_context(runs):
    def answer(body):
        if body is None:
            return {"models": [{"name": "simulated-local:latest", "context_length": 512}]}
        words = len(body["messages"][0]["content"].split())
        return completion(prompt_tokens=min(words, 512), completion_tokens=1)

    rows = write(runs, [{"id": n, "prompt": "word " * n} for n in (256, 511, 520, 9000)])
    with serving(answer) as url:
        runs.run(runs.manifest(runs.model(base_url=url, server="ollama"), prompts=rows))
    assert runs.rows("SELECT state, reason LIKE '%cut%context%' FROM answers ORDER BY id") == [
        *[("valid", None)] * 2,
        *[("rejected", True)] * 2,
    ]


def test_a_study_refuses_a_name_that_another_model_answers_to(runs, capsys):
    retired = runs.model("gemini", model="gemini-2.5-flash")
    manifest = load_manifest(runs.manifest(retired, prompts=1))
    job, options = Project(manifest).job(), Options(environment=KEY_ENV)
    job.guards_revisions = True
    with pytest.raises(InputError, match=r"billed, as gemini-3\.5-flash-lite"):
        Project(manifest, runs.store).run(options, job=job)
    assert not runs.ledger.calls
    assert Project(manifest, runs.store).run(options).counts["valid"] == 1
    assert "gemini-3.5-flash-lite" in capsys.readouterr().err
