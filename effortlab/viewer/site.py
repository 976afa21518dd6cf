"""What the pages share: the store, the readings of it, and the templates."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

import jinja2
from aiohttp import web

from effortlab.output.display import dollars, duration
from effortlab.viewer.cache import Cache
from effortlab.viewer.overview import Overview, read_overview
from effortlab.viewer.worker import MEMORY_MB, in_process
from effortlab_harness.dispatch import live_runs
from effortlab_harness.runner import RunStatus
from effortlab_harness.store import Connection, Layout, connect

T = TypeVar("T")


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", False)}
    return f"{path}?{urlencode(given)}" if given else path


def _figure(value: float | None, decimals: int = 0) -> str:
    return "\N{EN DASH}" if value is None else f"{value:,.{decimals}f}"


def _price(usd: float | None) -> str:
    """One answer often costs less than the cent that `dollars` rounds to."""
    return f"${usd:.{1 - math.floor(math.log10(usd))}f}" if usd and 0 < usd < 0.1 else dollars(usd)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["url"] = url
_TEMPLATES.filters |= {"figure": _figure, "dollars": _price, "duration": duration}


@dataclass(slots=True)
class Site:
    layout: Layout
    scratch: Path
    cache: Cache
    overview: Overview = field(default_factory=lambda: Overview({}, [], [], []))
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def renew_overview(self) -> Overview:
        """The last reading, with the progress that each running process publishes."""
        live = live_runs(self.layout)
        stored = await self.cache.get(
            "overview",
            lambda _: in_process(read_overview, self.layout.database),
            renew=live.keys() != {name for name, run in self.overview.runs.items() if run.running},
        )
        runs = {
            name: replace(run, progress=live.get(name, run.progress), running=name in live)
            for name, run in stored.value.runs.items()
        }
        self.overview = replace(stored.value, runs=runs)
        return self.overview

    async def chosen_run(self, request: web.Request) -> RunStatus:
        """The run in the address, or else the latest."""
        runs = (await self.renew_overview()).runs
        if not runs:
            raise web.HTTPFound("/")
        if (name := request.query.get("run", next(iter(runs)))) not in runs:
            raise web.HTTPNotFound(text=f'This store has no run named "{name}".')
        return runs[name]

    async def look_up(self, read: Callable[[Connection], T]) -> T:
        """For a few rows, where starting a process would take longer than the query."""

        def call() -> T:
            with connect(self.layout.database, memory_mb=MEMORY_MB) as con:
                return read(con)

        async def alone() -> T:
            # Closing one connection would drop the file lock of any other in this process.
            async with self._reading:
                return await asyncio.to_thread(call)

        return await asyncio.shield(alone())

    def page(
        self, request: web.Request, template: str, run: RunStatus | None = None, **values: Any
    ) -> web.Response:
        run = run or self.overview.runs.get(request.query.get("run", ""))
        shown = [run] if run else self.overview.runs.values()
        text = _TEMPLATES.get_template(template).render(
            store=self.layout.database,
            runs=self.overview.runs,
            run=run.progress.run if run else None,
            simulated=[one.progress.run for one in shown if one.simulated],
            path=request.path,
            query={name: value for name, value in request.query.items() if name != "token"},
            **values,
        )
        return web.Response(
            body=text.encode(errors="replace"), content_type="text/html", charset="utf-8"
        )


SITE = web.AppKey("site", Site)


def whole_number(request: web.Request, name: str, default: int = 1) -> int:
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(
            text=f'In the address, {name} must be a whole number, not "{text}".'
        )
    return int(text)


async def download(request: web.Request, file: Path, name: str) -> web.StreamResponse:
    """Returns once the file is sent, so that the caller can delete it."""
    headers = {"Content-Type": "text/csv", "Content-Disposition": f'attachment; filename="{name}"'}
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    with file.open("rb") as source:
        while chunk := source.read(2**20):
            await response.write(chunk)
    await response.write_eof()
    return response
