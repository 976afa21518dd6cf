"""Serve every simulated provider on a loopback port of its own, from a background thread."""

import asyncio
import socket
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from effortlab_harness.simulator.account import Account, refusing_malformed
from effortlab_harness.simulator.batches.anthropic import AnthropicQueue
from effortlab_harness.simulator.batches.gemini import GeminiQueue
from effortlab_harness.simulator.batches.openai import CompatibleQueue, OpenAIQueue
from effortlab_harness.simulator.batches.queue import Queue
from effortlab_harness.simulator.dialects.anthropic import Anthropic, AnthropicOnVertex
from effortlab_harness.simulator.dialects.base import Dialect
from effortlab_harness.simulator.dialects.chat import Chat, DeepSeekChat, OpenAIChat
from effortlab_harness.simulator.dialects.gemini import Gemini
from effortlab_harness.simulator.dialects.openai import Responses
from effortlab_harness.simulator.faults import Mishap
from effortlab_harness.simulator.ledger import Ledger
from effortlab_harness.simulator.question import Refusal
from effortlab_harness.simulator.responders import Responder
from effortlab_harness.simulator.service import Service, json_body, json_response

_LIVE_ROUTES: dict[str, dict[str, Dialect]] = {
    "openai": {"/v1/responses": Responses(), "/v1/chat/completions": OpenAIChat()},
    "deepseek": {"/v1/chat/completions": DeepSeekChat(), "/chat/completions": DeepSeekChat()},
    "compatible": {"/v1/chat/completions": Chat()},
    "gemini": {"/{version:v1|v1beta}/models/{model}:{verb:(streamG|g)enerateContent}": Gemini()},
    "anthropic": {
        "/v1/messages": Anthropic(),
        "/v1/models/{model}:{verb:(streamR|r)awPredict}": AnthropicOnVertex(),
    },
}
_QUEUES: dict[str, type[Queue]] = {
    "openai": OpenAIQueue,
    "compatible": CompatibleQueue,
    "gemini": GeminiQueue,
    "anthropic": AnthropicQueue,
}
PROVIDERS = tuple(_LIVE_ROUTES)
_LARGEST_BODY = 256_000_000


class Simulator:
    """Stands in for the providers while it is entered, and keeps a ledger of what it billed.

    A context manager. Keyword arguments beyond the named ones are every provider's `Faults`.

    `answer` is tried before the built-in responders. Batches are kept in `folder`, if one is given,
    and outlive the simulator. Without `keep_calls` the ledger lists charges but not calls.
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        answer: Responder | None = None,
        folder: Path | None = None,
        keep_calls: bool = True,
        **faults: Any,
    ) -> None:
        self.ledger = Ledger()
        self._accounts = {name: Account(name, seed, self.ledger, answer) for name in PROVIDERS}
        self._folder = folder
        self._keep_calls = keep_calls
        self._ports: dict[str, int] = {}
        self.set_faults(**faults)

    def base_url(self, provider: str) -> str:
        """What a manifest's `base_url` should be for this provider."""
        version = "v1beta" if provider == "gemini" else "v1"
        return f"http://127.0.0.1:{self._ports[provider]}/{version}"

    def set_faults(self, provider: str | None = None, **changes: Any) -> None:
        """Change some of one provider's `Faults`, or every provider's. It works while serving."""
        for name in [provider] if provider else PROVIDERS:
            self._accounts[name].luck.change(changes)

    def script(self, provider: str, mishaps: Iterable[Mishap]) -> None:
        """Queue mishaps to strike once each, in order, at the first chance."""
        self._accounts[provider].luck.extend(mishaps)

    def __enter__(self) -> Self:
        ready: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, args=(ready,), daemon=True)
        self._thread.start()
        ready.result()
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self, ready: Future[None]) -> None:
        with tempfile.TemporaryDirectory(prefix="effortlab-simulator-") as scratch:
            try:
                asyncio.run(self._serve(self._folder or Path(scratch), ready))
            except Exception as error:
                ready.set_exception(error)

    async def _serve(self, folder: Path, ready: Future[None]) -> None:
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        async with AsyncExitStack() as stack:
            for provider in PROVIDERS:
                runner = web.AppRunner(
                    self._application(provider, folder / provider),
                    access_log=None,
                    handler_cancellation=True,
                    shutdown_timeout=0.01,
                )
                await runner.setup()
                stack.push_async_callback(runner.cleanup)
                listener = socket.create_server(("127.0.0.1", 0))
                await web.SockSite(runner, listener, backlog=4096).start()
                self._ports[provider] = listener.getsockname()[1]
            ready.set_result(None)
            await self._stop.wait()

    def _application(self, provider: str, folder: Path) -> web.Application:
        account, live = self._accounts[provider], _LIVE_ROUTES[provider]
        main_dialect = next(iter(live.values()))
        service = Service(account, main_dialect, keep_calls=self._keep_calls)
        routes = [web.post(path, service.live(dialect)) for path, dialect in live.items()]
        if provider in _QUEUES:
            routes += _QUEUES[provider](account, main_dialect, folder).routes()
        application = web.Application(client_max_size=_LARGEST_BODY)
        for route in routes:
            application.router.add_route(route.method, route.path, service.front(route.handler))
        application.add_routes(_control_routes(account))
        return application


def _control_routes(account: Account) -> list[web.RouteDef]:
    """`set_faults`, `script` and the ledger, for callers in another process."""

    async def change(request: web.Request) -> web.Response:
        try:
            changes = await json_body(request)
            with refusing_malformed():
                account.luck.extend(changes.pop("script", ()))
                account.luck.change(changes)
        except Refusal as refusal:
            return json_response({"error": refusal.message}, 400)
        return json_response(account.luck.faults.model_dump(mode="json"))

    async def charges(request: web.Request) -> web.Response:
        return json_response([c for c in account.ledger.charges if c.provider == account.provider])

    return [web.post("/simulator/faults", change), web.get("/simulator/charges", charges)]
