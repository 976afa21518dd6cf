"""Putting one arm's prompts to one replica, in a form that the server there takes."""

import aiohttp

from effortlab_harness.job import Prompt
from effortlab_harness.log import log
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.extras import STREAMING, Extras, refused
from effortlab_harness.transport.auth import Auth
from effortlab_harness.transport.call import Route
from effortlab_harness.transport.pool import Fault, Reply

_GATEWAY_TIMEOUTS = (502, 504, 524)


class Caller:
    def __init__(self, session: aiohttp.ClientSession, arm: Arm, replica: int, auth: Auth) -> None:
        self._arm = arm
        self._auth = auth
        self._plain = Route(session, arm.urls[replica])
        self._own_route = arm.stream_urls != arm.urls
        self._stream = Route(session, arm.stream_urls[replica]) if self._own_route else self._plain
        self._extras = arm.extras
        self._has_streamed = False
        self._traded_for_counts: Extras | None = None

    async def ask(self, prompt: Prompt) -> Reply | Fault:
        """One attempt. It takes further calls only after refusals that cannot have been billed."""
        extras = first = self._extras
        result = await self._post(prompt, extras)
        while isinstance(result, Reply) and result.status >= 400:
            unproven = self._own_route and not self._has_streamed
            unwanted = refused(extras, result.status, result.body, own_route=unproven)
            if not unwanted:
                break
            extras -= unwanted
            result = await self._post(prompt, extras)
        if isinstance(result, Fault) or result.status in _GATEWAY_TIMEOUTS:
            # An answer matters more than its counts.
            if self._traded_for_counts:
                self._extras |= self._traded_for_counts
                self._traded_for_counts = frozenset()
        elif result.status < 300:
            self._has_streamed |= "stream" in extras
            if extras is not first:
                self._drop(first - extras, "the server refuses it")
            if result.uncounted and self._traded_for_counts is None:
                self._traded_for_counts = self._extras & STREAMING
                self._drop(STREAMING, "the server's streams have no token counts")
        return result

    def _drop(self, unwanted: Extras, why: str) -> None:
        if dropped := self._extras & unwanted:
            self._extras -= dropped
            arm = self._arm
            log("sending", model=arm.model.name, effort=arm.effort, without=min(dropped), why=why)

    async def _post(self, prompt: Prompt, extras: Extras) -> Reply | Fault:
        route = self._stream if "stream" in extras else self._plain
        body = self._arm.outgoing(prompt, extras)
        headers = await self._auth.headers()
        result = await route.post(body, headers, self._arm.incoming())
        if isinstance(result, Reply) and result.status == 401 and await self._auth.renew(headers):
            result = await route.post(body, await self._auth.headers(), self._arm.incoming())
        return result
