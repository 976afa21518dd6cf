"""Servers that we did not write, each on a loopback port with its own network calls turned off."""

import json
import lzma
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import pytest

from tools.local_model.install import FOLDER, SIZE, model_file

GATEWAY_KEY = "sk-gateway-4c1d7e90a2b35f68"


def installed(name):
    path = FOLDER.parent / name
    if not path.exists():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"needs {name}: run install.py and witnesses.py in tools/local_model")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, folder, env=None):
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=os.environ | {"HOME": str(folder)} | (env or {}),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 300
        while not listens(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """The small model as `smol`, with a context of 512 tokens."""
    program, folder, port = (
        installed("ollama/bin/ollama"),
        tmp_path_factory.mktemp("ollama"),
        free_port(),
    )
    env = {
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_CONTEXT_LENGTH": "512",
    }
    (folder / "Modelfile").write_text(
        f"FROM {installed(model_file(SIZE).relative_to(FOLDER.parent))}\nPARAMETER num_thread 1\n"
    )
    with serving([program, "serve"], port, folder, env) as url:
        create = [program, "create", "smol", "-f", "Modelfile"]
        subprocess.run(create, cwd=folder, env=os.environ | env, check=True, capture_output=True)
        yield url


@pytest.fixture(scope="session")
def gateway(ollama, tmp_path_factory):
    """The LiteLLM proxy in front of Ollama, and its key."""
    folder, port = tmp_path_factory.mktemp("litellm"), free_port()
    upstream = {"model": "openai/smol", "api_base": f"{ollama}/v1", "api_key": "unused"}
    settings = {
        "model_list": [{"model_name": "smol", "litellm_params": upstream}],
        "general_settings": {"master_key": GATEWAY_KEY},
    }
    (folder / "proxy.yaml").write_text(json.dumps(settings))
    offline = {
        "LITELLM_OFFLINE_MODE": "true",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [installed("litellm/bin/litellm"), "--config", "proxy.yaml"]
    with serving([*command, "--host", "127.0.0.1", "--port", port], port, folder, offline) as url:
        urllib.request.urlopen(f"{url}/health/liveliness", timeout=120).close()
        yield url, GATEWAY_KEY


@pytest.fixture(scope="session")
def steady(shared, tmp_path_factory):
    """A mock that checks each request against OpenAI's published specification."""
    folder, port = tmp_path_factory.mktemp("steady"), free_port()
    packed = shared / "providers" / "specs" / "openai-openapi.yaml.xz"
    # As published, every message in parts is refused: it fits two of these choices, not just one.
    one, any_ = (b"\n    InputItem:\n      %b:" % word for word in (b"oneOf", b"anyOf"))
    (folder / "openapi.yaml").write_bytes(lzma.decompress(packed.read_bytes()).replace(one, any_))
    program = installed("steady/node_modules/.bin/steady")
    with serving([program, "--host", "127.0.0.1", "-p", port, "openapi.yaml"], port, folder) as url:
        yield url


@pytest.fixture(scope="session")
def previous_duckdb():
    return installed("duckdb-1")
