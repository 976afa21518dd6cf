"""The viewer's server: its routes, and its life from the printed address to Ctrl-C."""

import secrets
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from effortlab.viewer.guard import HOST, add_headers, guard
from effortlab.viewer.pages import answers, request, results, runs, sql
from effortlab.viewer.readings import as_input_error
from effortlab.viewer.site import SITE, VISIT, Site, StillReading, Visit
from effortlab.viewer.worker import open_store
from effortlab_harness.errors import InputError

USUAL_PORT = 8642
"""Tried first, so that bookmarks outlast a restart."""
LONGEST_ADDRESS = 100_000


@asynccontextmanager
async def serving(store: Path, port: int | None = None) -> AsyncIterator[str]:
    """Serve `store` on loopback, and yield the address to open, token included."""
    open_store(store, lean=True).close()  # A file that is no store is refused at once.
    token = secrets.token_urlsafe(24)
    with _listen(port) as listener, tempfile.TemporaryDirectory(prefix="effortlab-view-") as folder:
        port = listener.getsockname()[1]
        site = Site(store, Path(folder), token)
        app = web.Application(middlewares=[guard(token), _explain])
        app[SITE] = site
        app.on_response_prepare.append(add_headers)
        for page in (runs, answers, request, results, sql):
            app.add_routes(page.routes)
        app.router.add_static("/static", Path(__file__).with_name("static"))
        # No access log: each address holds the token. Leaving a page cancels its query.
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
            await site.slow.close()
            await site.quick.close()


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
    """Serve a page if it has changed. Whatever goes wrong, it says what happened."""
    visit = request[VISIT] = Visit(request)
    if request.headers.get("If-None-Match") == visit.version.tag:
        return web.Response(status=304)
    if "renew" in request.query:
        visit.site.slow.hurry()
        visit.site.quick.hurry()
        raise web.HTTPFound(request.url.without_query_params("renew"))
    try:
        if any("\0" in value for value in request.query.values()):
            raise InputError("The address holds a NUL character. Remove it.")
        return await handler(request)
    except (web.HTTPRedirection, ConnectionError):
        raise
    except StillReading:
        status, title = 202, "Reading the store"
        text = "This page will appear by itself. A large store or a first analysis takes a moment."
    except web.HTTPClientError as error:
        status, title, text = error.status, error.reason.capitalize(), error.text or ""
        if text.startswith(f"{status}:"):
            text = "The viewer has no such page. Choose one above."
    except Exception as error:
        status = 400 if isinstance(error, InputError) else 500
        title, text = "This cannot be shown", str(as_input_error(error))
    run = request.query.get("run")
    run = run if run in visit.site.runs else None
    return visit.page("message.html", run, status, title=title, text=text)
