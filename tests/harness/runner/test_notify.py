import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from effortlab_harness.errors import InputError
from tests.harness.run_fixture import wait_until


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/the-secret"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_hears_once_of_a_long_pause_the_cap_and_the_end(runs, hook, monkeypatch):
    monkeypatch.setattr("effortlab_harness.runner.notify.PAUSED_SECONDS", 0.3)
    runs.simulator.set_faults(outage="overloaded")
    model = runs.model(price={"input": 0, "output": 1000}, max_output_tokens=50)
    notify = {"webhook": hook.url}
    run = runs.run_aside(runs.manifest(model, prompts=99, budget_usd=0.5, notify=notify))
    wait_until(lambda: hook.messages)
    assert "the provider is down" in hook.messages[0]["text"]
    monkeypatch.setattr("effortlab_harness.runner.notify.PAUSED_SECONDS", 600)
    runs.simulator.set_faults(outage=None)
    pending = run.result().pending
    assert sorted(message["event"] for message in hook.messages) == ["ended", "near_cap", "paused"]
    [end] = [message for message in hook.messages if message["event"] == "ended"]
    assert (end["finished"], end["pending"]) == (False, pending) and "budget" in end["text"]


def test_a_command_reads_the_message_and_adding_it_amends_nothing(runs):
    runs.run(runs.manifest(prompts=2))
    file = runs.folder / "heard.json"
    script = "import sys; open(sys.argv[1], 'wb').write(sys.stdin.buffer.read())"
    runs.run(runs.manifest(prompts=2, notify={"command": [sys.executable, "-c", script, file]}))
    assert json.loads(file.read_text()).items() >= {"finished": True, "valid": 2}.items()
    assert runs.rows("FROM amendments") == []


def test_a_failure_to_notify_harms_nothing_and_shows_no_address(runs, hook, monkeypatch, capsys):
    hook.status = 500
    monkeypatch.setenv("HOOK", hook.url)
    for notify in ({"webhook_env": "HOOK"}, {"command": [runs.folder / "missing"]}):
        assert runs.run(runs.manifest(prompts=2, notify=notify)).is_finished
    shown = capsys.readouterr().err
    assert shown.count("notify_failed") == 2 and "the-secret" not in shown


def test_a_run_that_cannot_start_says_so_too(runs, hook):
    manifest = runs.manifest(runs.model("openai"), prompts=1, notify={"webhook": hook.url})
    with pytest.raises(InputError):
        runs.run(manifest, environment={})
    assert [(m["event"], m["finished"]) for m in hook.messages] == [("ended", False)]
