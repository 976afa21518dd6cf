import asyncio
import base64
import json
import sys
import time

import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.transport.auth import RENEW_SECONDS, Auth, auth_for
from tests.harness.providers.arms import arm
from tests.harness.run_fixture import RunFixture
from tests.simulated import KEY_ENV

PYTHON = [sys.executable, "-S", "-c"]
NEXT_TOKEN = "f = open('runs', 'ab'); f.write(b'.'); print(f'expiring-token-{f.tell():04}')"
GATEWAY = "gateway-secret-0123456789"


@pytest.mark.parametrize("delivery", ["live", "batch"])
def test_a_token_is_renewed_once_after_a_401_and_no_secret_is_stored(tmp_path, delivery):
    with RunFixture(tmp_path) as runs:
        runs.simulator.set_faults(api_key="expiring-token-0002")
        runs.answer = lambda *_: f"I was sent {GATEWAY} and expiring-token-0002."
        model = runs.model(
            "openai",
            delivery=delivery,
            api_key_env=None,
            api_key_command=[*PYTHON, NEXT_TOKEN],
            headers={"X-Team": "risk", "user-agent": "mine"},
            header_env={"X-Gateway-Key": "GATEWAY_KEY"},
        )
        done = runs.run(runs.manifest(model, prompts=6), environment={"GATEWAY_KEY": GATEWAY})
        assert (done.counts["valid"], runs.bought()) == (6, 6)
        assert (tmp_path / "runs").read_text() == ".." and runs.ledger.statuses[401]
        for call in runs.ledger.calls:
            sent = [call.headers[name] for name in ("x-team", "user-agent", "x-gateway-key")]
            assert sent == ["risk", "mine", GATEWAY]
        stored = str(runs.rows("FROM attempts") + runs.rows("SELECT manifest FROM log_revisions"))
    assert "I was sent" in stored and GATEWAY not in stored and "token-0002" not in stored


def jwt(expires):
    return f"eyJ.{base64.urlsafe_b64encode(json.dumps({'exp': expires}).encode()).decode()}.x"


@pytest.mark.parametrize(("first", "due"), [("opaque", RENEW_SECONDS), (jwt(1060), 30)])
def test_a_token_is_renewed_before_it_expires_and_outlives_a_failing_command(
    monkeypatch, first, due
):
    tokens = ["third", None, first]

    def fetch():
        if token := tokens.pop():
            return token
        raise InputError("it failed")

    async def at(now):
        monkeypatch.setattr(time, "time", lambda: 1000 + now)
        return {headers["key"] for headers in await asyncio.gather(auth.headers(), auth.headers())}

    async def night():
        return [await at(due + later) for later in (-1, 0, 1, 11)]

    monkeypatch.setattr(time, "time", lambda: 1000)
    auth = Auth(lambda key: {"key": key}, "name", fetch)
    assert asyncio.run(night()) == [{first}] * 3 + [{"third"}]
    assert (auth.key, auth.secrets) == ("name", [first, "third"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key_command": ["no-such-command"]}, "cannot be started"),
        ({"api_key_command": [*PYTHON, "print('SEC' 'RET'); raise SystemExit(3)"]}, "status 3"),
        ({"api_key_command": [*PYTHON, "print('SEC' 'RET\\nmore')"]}, "one line"),
        ({"header_env": {"X-Key": "UNSET"}}, "needs UNSET"),
    ],
)
def test_missing_credentials_are_bad_input(tmp_path, settings, message):
    with pytest.raises(InputError, match=message) as caught:
        auth_for(arm("compatible", **settings), {}, str(tmp_path / "run.toml"))
    assert "SECRET" not in str(caught.value)


def test_a_gateways_header_can_stand_in_for_the_key():
    gateway = arm("openai", header_env={"authorization": "SIMULATOR_API_KEY"})
    for more in ({}, {"OPENAI_API_KEY": "own"}):
        headers = asyncio.run(auth_for(gateway, KEY_ENV | more, "run.toml").headers())
        assert list(headers.values()) == ["application/json", *KEY_ENV.values()]
