"""Send one arm's prompts to one server, leaving out the extras that it turns out to refuse."""

from contextlib import suppress

import aiohttp

from effortlab_harness.job import Prompt
from effortlab_harness.log import log
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.cut_prompts import LOADED_MODELS, context_of, may_be_a_context
from effortlab_harness.providers.extras import STREAMING, Extras, refused
from effortlab_harness.transport.auth import Auth
from effortlab_harness.transport.call import Route, Watch
from effortlab_harness.transport.network import proxy_for
from effortlab_harness.transport.pool import Fault, Reply

_GATEWAY_TIMEOUTS = (502, 504, 524)
_NO_TOKEN_YET = Fault("unreachable", "it was not sent, since it was still waiting for its token")


class Caller:
    """Calls one replica for one arm, and learns whether it takes streams and cache markers."""

    def __init__(self, session: aiohttp.ClientSession, arm: Arm, replica: int, auth: Auth) -> None:
        self._arm = arm
        self._auth = auth
        self._session = session
        self._loaded_models = None
        if arm.model.host.cuts_prompts and "/v1/" in arm.urls[replica]:
            self._loaded_models = arm.urls[replica].rpartition("/v1/")[0] + LOADED_MODELS
        self._plain = Route(session, arm.urls[replica])
        self._own_route = arm.stream_urls != arm.urls
        self._stream = Route(session, arm.stream_urls[replica]) if self._own_route else self._plain
        self._extras = arm.extras
        self._has_streamed = False
        self._traded_for_counts: Extras | None = None

    async def ask(self, prompt: Prompt, watch: Watch | None = None) -> Reply | Fault:
        """Make one attempt at `prompt`.

        One attempt. It takes further calls only after refusals that cannot have been billed.
        """
        extras = first = self._extras
        watch = watch or Watch()
        result = await self._post(prompt, extras, watch)
        while isinstance(result, Reply) and result.status >= 400:
            unproven = self._own_route and not self._has_streamed
            unwanted = refused(extras, result.status, result.body, own_route=unproven)
            if not unwanted:
                break
            extras -= unwanted
            result = await self._post(prompt, extras, watch)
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
            if self._loaded_models and may_be_a_context(result.body):
                watch.arrived = result
                await self._learn_context(self._loaded_models)
        return result

    async def _learn_context(self, url: str) -> None:
        """Ask Ollama for its context size: a prompt that was cut a little fills it exactly."""
        with suppress(aiohttp.ClientError, OSError):
            async with self._session.get(
                url,
                headers=await self._auth.headers(),
                proxy=proxy_for(url),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=5),
            ) as response:
                self._arm.context_tokens = context_of(self._arm.model.model, await response.read())

    def _drop(self, unwanted: Extras, why: str) -> None:
        if dropped := self._extras & unwanted:
            self._extras -= dropped
            arm = self._arm
            log("sending", model=arm.model.name, effort=arm.effort, without=min(dropped), why=why)

    async def _post(self, prompt: Prompt, extras: Extras, watch: Watch) -> Reply | Fault:
        route = self._stream if "stream" in extras else self._plain
        body = self._arm.outgoing(prompt, extras)
        if self._auth.has_command:
            return await self._post_with_token(route, body, watch)
        headers = await self._auth.headers()
        return await route.post(body, headers, self._arm.incoming(watch.afford), watch)

    async def _post_with_token(self, route: Route, body: bytes, watch: Watch) -> Reply | Fault:
        """Post once more if the token has expired. While no other can be had, that is an outage."""
        for is_last in (False, True):
            watch.arrived = _NO_TOKEN_YET
            headers = await self._auth.headers()
            watch.arrived = None
            result = await route.post(body, headers, self._arm.incoming(watch.afford), watch)
            if isinstance(result, Fault):
                return result
            watch.arrived = result
            if is_last or not await self._auth.renew(headers, result.status):
                break
        if isinstance(result, Reply) and result.status in (401, 403) and self._auth.outage:
            return Fault("unreachable", self._auth.outage)
        return result
