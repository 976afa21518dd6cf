"""What the user meets around a long run: the question, the hours, the network and the status."""

import os
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest
import trustme

from effortlab.output.display import describe_plan, describe_status
from effortlab.project import Project
from effortlab_harness.runner.status import read_status
from effortlab_harness.store.layout import Layout
from tests.harness.run_fixture import NUMBER, wait_until
from tests.simulated import KEY_ENV, prompt_of


def status_text(runs):
    return [describe_status(status) for status in read_status(Layout(runs.store))]


def test_an_off_peak_model_waits_out_the_peak_while_the_others_go_on(runs, monkeypatch):
    peak = threading.Event()
    peak.set()
    monkeypatch.setattr(
        "effortlab_harness.providers.pricing.Pricing._peak_left_s",
        lambda *_, **__: peak.is_set() * 60,
    )
    notes = set()
    run = runs.run_aside(
        runs.manifest(runs.model("deepseek", off_peak_only=True), runs.model(), prompts=5),
        watch=lambda progress: notes.add(progress.models["deepseek"].note),
    )
    wait_until(lambda: runs.bought() >= 5 and "waiting for off-peak hours" in notes)
    assert {call.provider for call in runs.ledger.calls} == {"compatible"}
    peak.clear()
    assert run.result().counts["valid"] == 10


def test_running_again_is_no_second_chance_at_the_admission_gate(runs):
    first = {prompt_of("q0"), prompt_of("q1")}
    runs.answer = lambda question, rng: "No." if question.user in first else None
    manifest = runs.manifest(prompts=20, schema=NUMBER, admission_tasks=5, reasks=0)
    for _ in range(2):
        assert "admission gate" in runs.run(manifest).models["compatible"].note
    assert runs.bought() == 5


def test_a_plan_does_not_count_what_an_open_batch_already_buys(runs):
    runs.simulator.set_faults(batch_progress=0)
    model = runs.model("openai", delivery="batch")
    runs.run(runs.manifest(model, prompts=4), detach=True)
    plan = Project(runs.manifest(model, prompts=6), runs.store).plan()
    assert (plan.requests, plan.cached, plan.to_send) == (6, 0, 2)
    assert "already in an open batch" in describe_plan(plan)


def test_live_calls_wait_with_a_reason_for_the_budget_that_a_batch_holds(runs):
    runs.simulator.set_faults(batch_progress=0)
    # A Batch line reserves $0.50 and a live call $1.
    price = {"input": 0, "output": 125}
    batched = runs.model("openai", delivery="batch", price=price)
    runs.run(runs.manifest(batched, prompts=4, budget_usd=2.5), detach=True)

    def finish_once_explained(progress):
        if "budget" in (progress.models["compatible"].note or ""):
            runs.simulator.set_faults(batch_progress=1)

    manifest = runs.manifest(batched, runs.model(price=price), prompts=4, budget_usd=2.5)
    assert runs.run_aside(manifest, watch=finish_once_explained).result(120).counts["valid"] == 8
    assert [bool(charge.batch) for charge in runs.ledger.charges] == [True] * 4 + [False] * 4


def test_status_flags_an_ignored_effort_and_a_model_that_changed(runs):
    runs.simulator.set_faults("gemini", ignores_effort=True)
    models = [runs.model(name, efforts=["low", "high"]) for name in ("gemini", "deepseek")]
    manifest = runs.manifest(*models, prompts=24)
    runs.run(manifest, limit=12)
    runs.simulator.set_faults("deepseek", revision="-0201")
    runs.run(manifest)
    [text] = status_text(runs)
    flags = [line for line in text.splitlines() if line.startswith("Check the treatment")]
    assert ["several models" in flag for flag in flags] == [True, True, False]
    assert "gemini at high" in flags[2] and "not to have been applied" in flags[2]


def test_a_run_that_was_wholly_cached_is_not_called_unpriced(runs):
    for name in ("first", "second"):
        runs.run(runs.manifest(runs.model("openai"), prompts=2, name=name))
    assert "$0.00 spent" in status_text(runs)[1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("typed", "code", "bought"), [(b"y\n", 0, 3), (b"\x04", 3, 0)])
def test_a_terminal_is_asked_before_any_call_and_then_shown_progress(runs, typed, code, bought):
    screen, terminal = os.openpty()
    manifest = runs.manifest(runs.model("openai"), prompts=3)
    with subprocess.Popen(
        [sys.executable, "-m", "effortlab", "run", manifest],
        cwd=runs.folder,
        env=os.environ | KEY_ENV | {"TERM": "xterm"},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        shown = b""
        # Linux raises at the end of a terminal's output.
        with os.fdopen(screen, "r+b", buffering=0) as keyboard, suppress(OSError):
            while chunk := keyboard.read(4096):
                shown += chunk
                if shown.rstrip().endswith(b"[y/N]:"):
                    assert not runs.ledger.calls
                    keyboard.write(typed)
    assert (process.returncode, runs.bought()) == (code, bought)
    assert b"at most" in shown and (b"3/3" in shown) == bool(bought)


@contextmanager
def behind_tls(url, certificate):
    """`url`, served through a TLS relay on loopback."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)

    def relay(client, *_):
        with (
            suppress(OSError),
            context.wrap_socket(client, server_side=True) as near,
            socket.create_connection(("127.0.0.1", urlsplit(url).port)) as far,
        ):
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    return
                (far if source is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_address[1]}/v1"
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("delivery", ["live", "batch"])
def test_a_private_ca_is_trusted_only_when_the_environment_names_it(runs, cli, delivery):
    authority, ca = trustme.CA(), runs.folder / "ca.pem"
    authority.cert_pem.write_to_path(ca)
    with behind_tls(runs.simulator.base_url("anthropic"), authority.issue_cert("127.0.0.1")) as url:
        manifest = runs.manifest(
            runs.model("anthropic", base_url=url, delivery=delivery), prompts=5
        )
        assert "SSL_CERT_FILE" in cli("run", manifest, env=KEY_ENV, code=3).stderr
        assert not runs.ledger.calls
        cli("run", manifest, env=KEY_ENV | {"SSL_CERT_FILE": str(ca)})
    assert runs.states() == {"valid": 5}
