"""The viewer's server: its routes, and its life from the printed address to Ctrl-C."""

import secrets
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from effortlab.viewer.cache import Cache, StillReading
from effortlab.viewer.guard import HOST, add_headers, guard
from effortlab.viewer.pages import answers, request, results, runs, sql
from effortlab.viewer.site import SITE, Site
from effortlab_harness.errors import InputError
from effortlab_harness.store import Layout

USUAL_PORT = 8642
"""Tried first, so that bookmarks outlast a restart."""
LONGEST_ADDRESS = 100_000


@asynccontextmanager
async def serving(store: Path, port: int | None = None) -> AsyncIterator[str]:
    """Serve `store` on loopback, and yield the address to open, token included."""
    token, layout = secrets.token_urlsafe(24), Layout(store)
    with _listen(port) as listener, tempfile.TemporaryDirectory(prefix="effortlab-view-") as folder:
        port = listener.getsockname()[1]
        site = Site(layout, Path(folder), Cache(layout, Path(folder)))
        app = web.Application(middlewares=[guard(token, port), _explain])
        app[SITE] = site
        app.on_response_prepare.append(add_headers)
        for page in (runs, answers, request, results, sql):
            app.add_routes(page.routes)
        app.router.add_static("/static", Path(__file__).with_name("static"))
        # No access log: the first address holds the token. Leaving a page cancels its query.
        runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            max_line_size=LONGEST_ADDRESS,
            shutdown_timeout=0.2,
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield f"http://{HOST}:{port}/?token={token}"
        finally:
            await runner.cleanup()
            await site.cache.close()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise InputError(
            f"--port {port}: cannot listen there ({error.strerror}). Choose another."
        ) from None


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Whatever goes wrong, the page keeps its navigation and says what happened."""
    try:
        if any("\0" in value for value in request.query.values()):
            raise InputError("The address holds a NUL character. Remove it.")
        return await handler(request)
    except StillReading:
        status, title = 202, "Reading the store"
        text = "This page will appear by itself. A large store or a first analysis takes a moment."
    except InputError as error:
        status, title, text = 400, "This cannot be shown", str(error)
    except web.HTTPClientError as error:
        status, title, text = error.status, error.reason.capitalize(), error.text or ""
    page = request.app[SITE].page(request, "message.html", title=title, text=text, status=status)
    page.set_status(status)
    return page
