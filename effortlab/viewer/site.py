"""What the pages share: the store, the readings of it, and the templates."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlencode

import duckdb
import jinja2
from aiohttp import web

from effortlab.output.display import dollars, duration, spend_omissions
from effortlab.viewer.readings import Reading, Readings, version_of
from effortlab.viewer.worker import in_process, open_store
from effortlab_harness.dispatch import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, Layout

T = TypeVar("T")

PATIENCE_SECONDS = 1.2
"""After this, a page is served from older readings, or says that the store is being read."""


class StillReading(Exception):
    """There is nothing to show yet."""


class Site:
    """One viewer's store and readings, for as long as it serves."""

    def __init__(self, store: Path, scratch: Path, token: str) -> None:
        self.layout, self.scratch, self.token = Layout(store), scratch, token
        # Apart, so that browsing many rows never pushes out an analysis.
        self.slow, self.quick = Readings(scratch), Readings(scratch)
        self.runs: dict[str, bool] = {}
        """Whether each is simulated, as last read. The latest is first."""
        self.last_live: dict[str, tuple[float, Progress]] = {}
        """When each run was last seen going, and how far it was."""
        self.templates = _templates(self)
        self._connecting = asyncio.Lock()

    def url(self, path: str, **query: object) -> str:
        """An address of this viewer. Each holds the token, since a cookie goes to every port."""
        given = {name: value for name, value in query.items() if value not in (None, "", False)}
        return f"{path}?{urlencode({**given, 'token': self.token}, doseq=True)}"

    async def in_thread(self, read: Callable[..., T], *args: object) -> T:
        """Call `read` with a connection, where starting a process would take longer."""

        def call() -> T:
            try:
                with open_store(self.layout.database) as con:
                    return read(con, *args)
            except duckdb.Error as error:
                raise InputError(f"The store cannot be read: {error}") from None

        async def alone() -> T:
            # Closing one connection would drop the file lock of any other in this process.
            async with self._connecting:
                return await asyncio.to_thread(call)

        return await asyncio.shield(alone())


SITE = web.AppKey("site", Site)


class Visit:
    """One request for a page. It notes the readings that it uses, so the page can give its age."""

    def __init__(self, request: web.Request) -> None:
        self.request, self.query, self.site = request, request.query, request.app[SITE]
        self.store = self.site.layout.database
        self.version, self.live = version_of(self.site.layout)
        self.site.last_live |= {run: (time.time(), now) for run, now in self.live.items()}
        self.used: list[Reading] = []
        self.is_complete = True
        self._deadline = time.monotonic() + PATIENCE_SECONDS

    async def look_up(self, read: Callable[..., T], *args: Hashable) -> T:
        """Read a few rows, as `read(con, *args)`."""
        site = self.site
        return await self.read(site.quick, (read, args), lambda _: site.in_thread(read, *args))

    async def work_out(self, read: Callable[..., T], *args: Hashable, wait: bool = True) -> T:
        """Do long work in another process, as `read(store, *args, folder)`."""

        def work(folder: Path) -> Awaitable[T]:
            return in_process(read, self.store, *args, folder)

        return await self.read(self.site.slow, (read, args), work, wait)

    async def read(
        self,
        readings: Readings,
        name: Hashable,
        take: Callable[[Path], Awaitable[T]],
        wait: bool = True,
    ) -> T:
        """The latest reading of this name. Raises `StillReading`, or the error that it met."""
        patience = max(self._deadline - time.monotonic(), 0) if wait else 0
        if (reading := await readings.get(name, take, self.version, patience)) is None:
            self.is_complete = False
            raise StillReading
        self.used.append(reading)
        if isinstance(reading.value, InputError):
            raise InputError(str(reading.value))
        return cast("T", reading.value)

    async def all_runs(self) -> dict[str, bool]:
        self.site.runs = await self.look_up(_runs) if self.site.layout.exists() else {}
        return self.site.runs

    async def chosen_run(self) -> str:
        """The run in the address, or else the latest."""
        runs = await self.all_runs()
        name = self.query.get("run", next(iter(runs), ""))
        if name in runs:
            return name
        if self.as_of:
            raise StillReading
        if not runs:
            raise web.HTTPFound(self.site.url("/"))
        raise web.HTTPNotFound(text=f'This store has no run named "{name}".')

    def number(self, name: str) -> int:
        """A whole number from the address, 1 by default."""
        text = self.query.get(name, "1")
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise InputError(f'In the address, {name} must be a whole number, not "{text}".')
        return int(text)

    @property
    def as_of(self) -> float | None:
        """When the oldest reading was taken that the store has changed since."""
        old = (r.taken_at for r in self.used if r.version != self.version or r.is_wanted_anew)
        return min(old, default=None)

    def page(
        self, template: str, run: str | None = None, status: int = 200, **values: Any
    ) -> web.Response:
        """Render a page, of one `run` or of the whole store."""
        runs = self.site.runs
        query: dict[str, Any] = {name: self.query[name] for name in self.query if name != "token"}
        if "arm" in query:
            query["arm"] = self.query.getall("arm")
        simulated = [name for name in runs if runs[name]]
        simulated += [name for name, now in self.live.items() if now.simulated]
        text = self.site.templates.get_template(template).render(
            store=self.store,
            runs=runs,
            run=run,
            simulated=[name for name in dict.fromkeys(simulated) if run in (None, name)],
            path=self.request.path,
            query=query,
            status=status,
            as_of=self.as_of,
            is_complete=self.is_complete and status != 202,
            is_live=bool(self.live),
            version=self.version.tag,
            **values,
        )
        body = text.encode(errors="replace")
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")

    async def download(self, file: Path) -> web.StreamResponse:
        """Send a CSV file, and return once it is sent, so that the caller can delete it."""
        saved = f'attachment; filename="{file.name}"'
        response = web.StreamResponse(
            headers={"Content-Type": "text/csv", "Content-Disposition": saved}
        )
        await response.prepare(self.request)
        with file.open("rb") as source:
            while chunk := source.read(2**20):
                await response.write(chunk)
        await response.write_eof()
        return response


VISIT = "visit"
"""Where a request keeps its `Visit`."""


def visit_of(request: web.Request) -> Visit:
    return cast("Visit", request[VISIT])


async def if_ready(reading: Awaitable[T]) -> T | None:
    """For a part that a page can do without for now. It is added when it has been read."""
    with suppress(StillReading):
        return await reading
    return None


async def when_current(request: web.Request, read: Callable[[Visit], Awaitable[T]]) -> T:
    """For a file, which can show no age: wait until what `read` gives is of the store as it is.

    During a run that never happens, so it gives what the page that links to the file showed.
    """
    while True:
        visit = Visit(request)
        with suppress(StillReading):
            value = await read(visit)
            if visit.live or not visit.as_of:
                return value
        await asyncio.sleep(0.2)


def _runs(con: Connection) -> dict[str, bool]:
    return dict(con.execute("SELECT run, simulated FROM runs ORDER BY started_at DESC").fetchall())


def _figure(value: float | None, decimals: int = 0, sign: str = "") -> str:
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:{sign}z,.{decimals}f}"


def _price(usd: float | None) -> str:
    """Dollars to two digits, since one answer often costs less than `dollars` shows."""
    return f"${usd:.{1 - math.floor(math.log10(usd))}f}" if usd and 0 < usd < 0.1 else dollars(usd)


def _templates(site: Site) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"url": site.url, "token": site.token}
    templates.filters |= {
        "figure": _figure,
        "dollars": _price,
        "duration": duration,
        "spend": spend_omissions,
        "unix": lambda moment: moment.replace(tzinfo=UTC).timestamp(),
        "utc": lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%d %b %H:%M:%S} UTC",
    }
    return templates
