"""Who may ask the viewer, and what a browser may do with its pages."""

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

HOST = "127.0.0.1"

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
DOCUMENT_POLICY = {
    "Content-Security-Policy": "sandbox allow-same-origin; default-src 'none'; "
    "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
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


def guard(token: str, port: int) -> Middleware:
    """The token is given once in the address and then kept in a cookie, so bookmarks hold none."""
    cookie = f"effortlab-{port}"

    def matches(given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), token.encode())

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any port, since an SSH tunnel may change it. A name that only resolves here is refused.
        host = request.headers.get("Host", "")
        if host.partition(":")[0] not in (HOST, "localhost"):
            raise web.HTTPForbidden(text=f"The viewer answers only as {HOST} or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="The viewer does not answer other sites.")
        if matches(request.query.get("token", "")):
            response = await handler(request)
            response.set_cookie(cookie, token, httponly=True, samesite="Strict")
            return response
        # A page on another local port would be sent the cookie too.
        is_ours = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if is_ours and matches(request.cookies.get(cookie, "")):
            return await handler(request)
        raise web.HTTPForbidden(
            text="Open the address that `effortlab view` printed, with its token. "
            "This page will then work too."
        )

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
