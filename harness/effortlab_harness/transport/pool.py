"""HTTP: the connection pool, and what a call can come to."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import aiohttp
from aiohappyeyeballs import AddrInfoType
from yarl import URL

from effortlab_harness.transport.network import trust, why_untrusted

MAX_REPLY_BYTES = 32 * 2**20
CONNECT_SECONDS = 10.0
_KEEPALIVE_SECONDS = 60


@dataclass(slots=True)
class Reply:
    """What a server answered, whatever its status."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    """A stream has been put together as one document, which says so if the stream broke."""
    first_token_s: float | None = None
    uncounted: bool = False
    """It is a whole stream with no token counts."""


@dataclass(slots=True)
class Fault:
    """Why a call brought no reply."""

    kind: Literal["unreachable", "untrusted", "timeout", "cut"]
    """The first two happen before anything is sent, so they cannot have been billed."""
    reason: str
    begun: bool = False
    """A reply had begun to arrive."""


def open_session(timeout_seconds: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # The limiter bounds the calls, so none ever waits here and spends its timeout on that.
        connector=aiohttp.TCPConnector(
            limit=0, ttl_dns_cache=60, socket_factory=_keepalive_socket, ssl=trust()
        ),
        timeout=aiohttp.ClientTimeout(total=timeout_seconds, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "effortlab"},
    )


def _keepalive_socket(address: AddrInfoType) -> socket.socket:
    """Open a socket that is never idle: routers drop one that is silent while a model thinks."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE_SECONDS)
    return sock


def fault_of(error: Exception, url: URL, proxied: bool) -> Fault:
    """Describe a failed connection in words that are safe to store and show."""
    # aiohttp's own messages can quote headers and a proxy's password, so they are not used.
    host = f"{url.host}:{url.port}" + (" through the proxy" if proxied else "")
    match error:
        case aiohttp.ClientSSLError():
            why = why_untrusted(getattr(error, "certificate_error", None) or error.os_error)
            return Fault("untrusted", f"no trusted TLS connection to {host}: {why}")
        case aiohttp.ClientHttpProxyError():
            return Fault("unreachable", f"cannot connect to {host} (HTTP {error.status})")
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return Fault("unreachable", f"cannot connect to {host}")
        case TimeoutError():
            return Fault("timeout", f"{host} sent no whole reply within timeout_seconds")
    return Fault("cut", f"the connection to {host} broke ({type(error).__name__})")
