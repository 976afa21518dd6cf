"""A model's credentials, as the headers of each call."""

import asyncio
import base64
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.providers.arm import Arm
from effortlab_harness.transport.key_command import fetch_token
from effortlab_harness.transport.network import require_usable

RENEW_SECONDS = 300.0
"""Few tokens say when they expire, and a cloud's tool gives the old one until shortly before."""
_RETRY_SECONDS = 10.0
_PATIENCE_SECONDS = 2.0
"""How long calls wait for a routine renewal, before they go on with the old token."""


class Auth:
    """Keeps the headers that prove who calls, and renews a token that a command provides."""

    def __init__(
        self,
        present: Callable[[str | None], Mapping[str, str]],
        key: str | None,
        fetch: Callable[[], str] | None = None,
        *,
        patient: bool = False,
    ) -> None:
        """`present` makes headers of a key. If `fetch` gets tokens, `key` is only a name."""
        self.key = key
        """Tells one account from another."""
        self.secrets = [key] if key and not fetch else []
        """All that must be kept out of stores and logs."""
        self.has_command = fetch is not None
        self._present = present
        self._fetch = fetch
        self._headers = present(None if fetch else key)
        self._renew_at = math.inf
        self._renewal: asyncio.Task[None] | None = None
        self._began_at = 0.0
        self._failure: str | None = None
        self._is_refused = False
        try:
            if fetch:
                self._adopt(fetch())
        except InputError:
            if not patient:
                raise
            self._renew_at = 0.0

    @property
    def outage(self) -> str | None:
        """Why no call can succeed: the token is refused, and its command fails or hangs."""
        if not self._is_refused:
            return None
        hangs = self._renewal and time.monotonic() - self._began_at > _PATIENCE_SECONDS
        why = self._failure or (hangs and "api_key_command has not ended yet")
        return f"its token is refused, and no other can be had ({why})" if why else None

    async def headers(self) -> Mapping[str, str]:
        """The headers for the next call: the same object for as long as they stay the same."""
        # By the wall clock, which runs on while a machine sleeps.
        if self._fetch and time.time() >= self._renew_at:
            renewal = self._renewing(self._fetch)
            if (left := self._began_at + _PATIENCE_SECONDS - time.monotonic()) > 0:
                await asyncio.wait([renewal], timeout=left)
        return self._headers

    async def renew(self, refused: Mapping[str, str], status: int) -> bool:
        """Get a new token if this status may mean that it has expired. Whether there is another.

        All the calls that were refused share one run of the command.
        """
        if status < 400:
            self._is_refused = False
        # Some gateways say 403, which is otherwise about the request.
        has_expired = status == 401 or (status == 403 and self._failure)
        if self._fetch and has_expired and refused is self._headers:
            self._is_refused = True
            await asyncio.wait([self._renewing(self._fetch)])
        return bool(has_expired or status == 403) and refused is not self._headers

    def _renewing(self, fetch: Callable[[], str]) -> asyncio.Task[None]:
        """The run of the command that is under way, or a new one."""

        async def renew() -> None:
            try:
                self._adopt(await asyncio.to_thread(fetch))
                self._failure, self._is_refused = None, False
            except InputError as error:
                # The old token may well last until the command works again.
                self._renew_at = time.time() + _RETRY_SECONDS
                if not self._failure:
                    log("token not renewed", why=str(error))
                self._failure = str(error).rstrip(".")
            finally:
                self._renewal = None

        if self._renewal is None:
            self._renewal, self._began_at = asyncio.create_task(renew()), time.monotonic()
        return self._renewal

    def _adopt(self, token: str) -> None:
        if token not in self.secrets:
            self.secrets.append(token)
        if (headers := self._present(token)) != self._headers:
            self._headers = headers
        half_its_life = (_expiry(token) - time.time()) / 2
        self._renew_at = time.time() + max(min(RENEW_SECONDS, half_its_life), 1.0)


def _expiry(token: str) -> float:
    """When a token expires, in Unix time, if it is a JWT that says so."""
    with suppress(ValueError, LookupError, TypeError):
        return float(orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    return math.inf


def auth_for(
    arm: Arm,
    environment: Mapping[str, str],
    source: str,
    stop: threading.Event | None = None,
    *,
    patient: bool = False,
) -> Auth:
    """Find the credentials of this arm's model, or say which variable is missing.

    `stop` breaks off a key command. With `patient`, as in the middle of a night, a command that
    fails at first is an outage and no error.
    """
    model = arm.model
    for url in arm.urls:
        require_usable(url)
    where = f'{source}: model "{model.name}"'

    def variable(name: str) -> str:
        return _sendable(environment.get(name, ""), f"{where}: {name}")

    secret = {header: variable(name) for header, name in model.header_env.items()}
    for header, name in model.header_env.items():
        if not secret[header]:
            raise InputError(
                f"{where} needs {name} for its header {header}. "
                "Set it in the environment or in .env."
            )

    def present(key: str | None) -> dict[str, str]:
        headers = (*arm.headers(key).items(), *model.headers.items(), *secret.items())
        return dict({name.lower(): (name, value) for name, value in headers}.values())

    if command := model.api_key_command:
        folder = Path(source).resolve().parent
        fetch = partial(fetch_token, command, environment, folder, stop or threading.Event())
        try:
            auth = Auth(present, " ".join(command), fetch, patient=patient)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    else:
        key = next(filter(None, map(variable, arm.key_variables)), None)
        # A gateway's own header may take the key's place.
        if arm.key_variables and not key and (model.api_key_env or not secret):
            raise InputError(
                f"{where} needs an API key. Set {' or '.join(arm.key_variables)} in the "
                "environment or in .env, give an api_key_command, or try the manifest for free "
                "with `run --rehearse`."
            )
        auth = Auth(present, key)
    auth.secrets += [value.removeprefix("Bearer ") for value in secret.values()]
    return auth


def _sendable(value: str, what: str) -> str:
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(
            f"{what} holds a line break or a character that no key has. Copy the key again."
        )
    return value
