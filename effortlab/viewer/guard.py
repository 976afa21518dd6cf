"""Who may ask the viewer, and what a browser may do with its pages."""

import base64
import hashlib
import hmac

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

HOST = "127.0.0.1"

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
DOCUMENT_POLICY = {
    "Content-Security-Policy": "sandbox allow-same-origin allow-downloads; default-src 'none'; "
    "style-src 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
}
"""For reports, figures and users' files, which style themselves and run nothing."""
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
_NO_TOKEN = "Open the address that `effortlab view` printed. This page will then work too."
# A bookmark has an old token or none. The pages keep the present one in the browser's storage,
# which unlike a cookie belongs to one port.
_RESUME = """
const address = new URL(location), token = localStorage.getItem("token");
if (token && token !== address.searchParams.get("token")) {
  address.searchParams.set("token", token);
  location.replace(address);
}"""
_RESUME_HASH = base64.b64encode(hashlib.sha256(_RESUME.encode()).digest()).decode()


def guard(token: str) -> Middleware:
    """Answer only requests that have the token in their address, and come from no other site."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any port, since an SSH tunnel may change it. A name that only resolves here is refused.
        host = request.headers.get("Host", "")
        if host.partition(":")[0] not in (HOST, "localhost"):
            raise web.HTTPForbidden(text=f"The viewer answers only as {HOST} or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="The viewer does not answer other sites.")
        given = request.query.get("token", "")
        if hmac.compare_digest(given.encode(errors="replace"), token.encode()):
            return await handler(request)
        if request.headers.get("Sec-Fetch-Site") not in ("none", "same-origin"):
            raise web.HTTPForbidden(text=_NO_TOKEN)
        policy = f"default-src 'none'; script-src 'sha256-{_RESUME_HASH}'; frame-ancestors 'none'"
        raise web.HTTPForbidden(
            text=f"<!doctype html><title>effortlab</title><script>{_RESUME}</script>{_NO_TOKEN}",
            content_type="text/html",
            headers={"Content-Security-Policy": policy},
        )

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
