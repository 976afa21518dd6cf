"""Reads what the environment says of the network: the proxy, and the certificates to trust."""

import functools
import ipaddress
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from effortlab_harness.errors import InputError

_PROXY_PORTS = {"http": 1080, "https": 443}
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)
_OUT_OF_DATE = (9, 10)
_OTHER_NAME = (62, 64)
"""These three are OpenSSL's codes for a certificate that fails."""
_LOOPBACK = "localhost 127.0.0.0/8 ::1"


def proxy_for(url: str, environment: Mapping[str, str] = os.environ) -> str | None:
    """The proxy that curl would use for this URL, except that loopback is never proxied."""

    def first(*names: str) -> tuple[str, str]:
        return next(((n, environment[n]) for n in names if environment.get(n)), ("", ""))

    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".")
    # A web server may set HTTP_PROXY from a request's header, so curl never reads that one.
    own = ("https_proxy", "HTTPS_PROXY") if parts.scheme == "https" else ("http_proxy",)
    name, proxy = first(*own, "all_proxy", "ALL_PROXY")
    if not proxy or _is_exempt(host, _LOOPBACK):
        return None
    return None if _is_exempt(host, first("no_proxy", "NO_PROXY")[1]) else _address(name, proxy)


def _is_exempt(host: str, listed: str) -> bool:
    """Whether a `no_proxy` list has this name, a domain above it, or a network that holds it."""
    if listed == "*":
        return True
    entries = re.findall(r"[^,\s]+", listed.lower())
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domains = (entry.removeprefix(".").removesuffix(".") for entry in entries)
        return any(f".{host}".endswith(f".{domain}") for domain in domains)
    for entry in entries:
        with suppress(ValueError):
            if address in ipaddress.ip_network(entry, strict=False):
                return True
    return False


def _address(name: str, proxy: str) -> str:
    """The proxy with its scheme and port. No message quotes it, as it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme not in _PROXY_PORTS:
            raise InputError(
                f"{name} names a {parts.scheme} proxy, and effortlab can use only http and https "
                "ones. Name such a proxy, or list the provider's host in no_proxy."
            )
        if parts.hostname:
            port = "" if parts.port else f":{_PROXY_PORTS[parts.scheme]}"
            return f"{parts.scheme}://{parts.netloc.removesuffix(':')}{port}"
    raise InputError(f"{name} is not a proxy's address. Write it as http://host:port.")


def require_usable(url: str) -> None:
    """Refuse, before any call, a proxy or a CA bundle through which none could succeed."""
    if "https:" in (url[:6].lower(), (proxy_for(url) or "")[:6]):
        for name, exists in ("SSL_CERT_FILE", os.path.isfile), ("SSL_CERT_DIR", os.path.isdir):
            paths = os.environ.get(name, "").split(os.pathsep) if "DIR" in name else None
            if (value := os.environ.get(name)) and not any(map(exists, paths or [value])):
                raise InputError(
                    f"{name} names {value}, which does not exist. Correct or unset it."
                )
        if bundle := os.environ.get("SSL_CERT_FILE"):
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(bundle)
            except OSError as error:
                why = (
                    "it has no certificate in PEM form" if isinstance(error, ssl.SSLError) else None
                )
                raise InputError(
                    f"SSL_CERT_FILE names {bundle}, which cannot be used ({why or error.strerror})."
                ) from None


def trust() -> ssl.SSLContext | bool:
    """The TLS settings for a CA that the user has named, or True for the system's own."""
    named = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    return _context(*named) if any(named) else True


@functools.lru_cache(maxsize=1)
def _context(*_: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 would refuse the many company roots that lack an extension. curl takes them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    return context


def why_untrusted(error: BaseException) -> str:
    """OpenSSL's own reason for a failed handshake, with the advice that fits it."""
    if not isinstance(error, ssl.SSLCertVerificationError):
        reason = (
            (getattr(error, "reason", None) or "the handshake failed").lower().replace("_", " ")
        )
        return f"{reason}. Check that base_url has the right scheme and port"
    bundle = os.environ.get("SSL_CERT_FILE")
    if error.verify_code in _OUT_OF_DATE:
        advice = "Check this machine's clock, or have the server's certificate renewed"
    elif error.verify_code in _OTHER_NAME:
        advice = "Use in base_url the name that the certificate is for"
    elif not bundle:
        advice = "If it is your organisation's own, name its CA bundle in SSL_CERT_FILE"
    elif error.verify_code in _UNKNOWN_ISSUER:
        advice = (
            f"SSL_CERT_FILE names {bundle}, which lacks the CA that signed it, or the server "
            "omits an intermediate one"
        )
    else:
        advice = f"Have that certificate, or its CA in {bundle}, issued again"
    return f"{error.verify_message.rstrip('.')}. {advice}"
