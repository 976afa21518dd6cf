"""Putting one arm's prompts to one replica."""

import aiohttp

from effortlab_harness.job import Prompt
from effortlab_harness.providers.arm import Arm
from effortlab_harness.transport.auth import Auth
from effortlab_harness.transport.call import Route
from effortlab_harness.transport.pool import Fault, Reply


class Caller:
    def __init__(self, session: aiohttp.ClientSession, arm: Arm, replica: int, auth: Auth) -> None:
        self._arm = arm
        self._auth = auth
        self._route = Route(session, arm.urls[replica])

    async def ask(self, prompt: Prompt) -> Reply | Fault:
        return await self._route.post(self._arm.outgoing(prompt), await self._auth.headers())
