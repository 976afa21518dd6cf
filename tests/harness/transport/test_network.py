"""Proxy variables, with curl as the witness, and certificates, on loopback servers."""

import asyncio
import datetime
import shutil
import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.transport.call import Route
from effortlab_harness.transport.network import proxy_for, require_usable
from effortlab_harness.transport.pool import open_session
from tests.harness.providers.arms import arm

VARIABLES = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]
HOSTS = ["api.model.invalid", "API.Model.invalid", "model.invalid", "amodel.invalid", "192.0.2.7"]
ENTRIES = [
    *("model.invalid", ".model.invalid", "MODEL.INVALID", "model.invalid.", "odel.invalid"),
    *("*.model.invalid", "*", "model.invalid:443", "api.model.invalid", "192.0.2.7", "2.7"),
    *("192.0.2.0/24", "192.0.2.9/29", "192.0.2.1/28", "192.0.0.0/8", "198.51.100.0/24"),
]


@contextmanager
def listening(greet=lambda connection: None):
    """The port of a server that greets each connection, and closes it."""
    with socketserver.TCPServer(("127.0.0.1", 0), lambda sock, *_: greet(sock)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture(scope="module")
def ports():
    """A server for each proxy variable, and one for direct calls. Each notes that it was called."""
    called = []
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(listening(lambda _, name=name: called.append(name)))
            for name in [*VARIABLES, "direct"]
        }
        yield servers, called


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@settings(max_examples=80)
@given(
    url=st.builds("{}://{}/v1".format, st.sampled_from(["http", "https"]), st.sampled_from(HOSTS)),
    proxies=st.dictionaries(
        st.sampled_from(VARIABLES), st.sampled_from(["http://", "", None]), min_size=1
    ),
    exempt=st.dictionaries(
        st.sampled_from(["no_proxy", "NO_PROXY"]),
        st.builds(
            str.join, st.sampled_from([",", ", "]), st.lists(st.sampled_from(ENTRIES), max_size=2)
        ),
    ),
)
def test_a_call_goes_through_the_proxy_that_curl_would_use(ports, url, proxies, exempt):
    servers, called = ports
    environment = exempt | {
        name: "" if scheme is None else f"{scheme}127.0.0.1:{servers[name]}"
        for name, scheme in proxies.items()
    }
    # Whatever host the URL names, a direct call goes to our own server.
    direct = ["--connect-to", f"::127.0.0.1:{servers['direct']}"]
    called.clear()
    subprocess.run([shutil.which("curl"), "-q", "-s", *direct, url], env=environment, check=False)
    expected = None if called[0] == "direct" else f"http://127.0.0.1:{servers[called[0]]}"
    assert proxy_for(url, environment) == expected


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.8.0.1", "[::1]"])
def test_loopback_is_never_proxied(host):
    assert proxy_for(f"http://{host}:8000/v1", {"ALL_PROXY": "socks5://127.0.0.1:1"}) is None


@pytest.mark.parametrize(
    "proxy", ["socks5h://me:secret@127.0.0.1:1", "http://me:secret@127.0.0.1:x"]
)
def test_a_proxy_that_cannot_be_used_is_refused_by_its_variable_and_not_quoted(proxy):
    with pytest.raises(InputError, match="ALL_PROXY") as caught:
        proxy_for("https://model.invalid/v1", {"ALL_PROXY": proxy})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(("content", "cause"), [(None, "does not exist"), (b"0\x82", "PEM")])
def test_a_bundle_that_cannot_be_used_is_named_before_any_call(
    tmp_path, monkeypatch, content, cause
):
    if content:
        (tmp_path / "ca.crt").write_bytes(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    require_usable("http://127.0.0.1:1/v1")
    with pytest.raises(InputError, match=rf"ca\.crt.*{cause}"):
        require_usable("https://127.0.0.1:1/v1")


@settings(max_examples=12)
@given(
    flaw=st.sampled_from(["expired", "not yet valid", "mismatch", "issuer", "wrong version"]),
    is_named=st.booleans(),
)
def test_a_refused_certificate_is_reported_with_its_own_cause(tmp_path_factory, flaw, is_named):
    ours, other, now = trustme.CA(), trustme.CA(), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(1)
    dates = {"expired": {"not_after": now - day}, "not yet valid": {"not_before": now + day}}
    name = "model.invalid" if flaw == "mismatch" else "127.0.0.1"
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer = other if flaw == "issuer" else ours
    issuer.issue_cert(name, **dates.get(flaw, {})).configure_cert(server)
    ours.cert_pem.write_to_path(bundle := tmp_path_factory.mktemp("ca") / "ours.pem")

    def greet(connection):
        if flaw == "wrong version":
            connection.recv(2**14)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        else:
            with pytest.raises(OSError), server.wrap_socket(connection, server_side=True) as tls:
                tls.recv(1)

    async def call(port):
        async with open_session(60) as session:
            route = Route(session, f"https://127.0.0.1:{port}/v1")
            return await route.post(b"{}", {}, arm("compatible").incoming())

    with pytest.MonkeyPatch.context() as patch, listening(greet) as port:
        patch.setenv("SSL_CERT_FILE", str(bundle) if is_named else "")
        fault = asyncio.run(call(port))
    assert fault.kind == "untrusted"
    assert (flaw if is_named or flaw == "wrong version" else "issuer") in fault.reason
    # Advice to name a bundle is given only where that could help.
    assert ("in SSL_CERT_FILE" in fault.reason) == (not is_named and flaw != "wrong version")
