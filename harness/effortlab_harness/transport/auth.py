"""A model's credentials, as the headers of each call."""

import asyncio
import base64
import math
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.providers.arm import Arm

RENEW_SECONDS = 300.0
"""Few tokens say when they expire, and a cloud's tool gives the old one until shortly before."""
COMMAND_SECONDS = 60.0
_RETRY_SECONDS = 10.0


class Auth:
    """Keeps the headers that prove who calls, and renews a token that a command provides."""

    def __init__(
        self,
        present: Callable[[str | None], Mapping[str, str]],
        key: str | None,
        fetch: Callable[[], str] | None = None,
    ) -> None:
        """`present` makes headers of a key. If `fetch` gets tokens, `key` is only a name."""
        self.key = key
        """Tells one account from another."""
        self.secrets = [key] if key and not fetch else []
        """All that must be kept out of stores and logs."""
        self._present = present
        self._fetch = fetch
        self._headers = present(None if fetch else key)
        self._renew_at = math.inf
        self._renewals = 0
        self._renewing = asyncio.Lock()
        if fetch:
            self._adopt(fetch())

    async def headers(self) -> Mapping[str, str]:
        """The headers for the next call: the same object for as long as they stay the same."""
        # By the wall clock, which runs on while a machine sleeps.
        if self._fetch and time.time() >= self._renew_at:
            await self.renew(self._headers)
        return self._headers

    async def renew(self, stale: Mapping[str, str]) -> bool:
        """Get a new token, once for all the calls that wait. Whether there is another to try."""
        renewals = self._renewals
        async with self._renewing:
            if self._fetch and stale is self._headers and renewals == self._renewals:
                try:
                    self._adopt(await asyncio.to_thread(self._fetch))
                except InputError as error:
                    # The old token may well last until the command works again.
                    self._renew_at = time.time() + _RETRY_SECONDS
                    log("token not renewed", why=str(error))
                self._renewals += 1
        return stale is not self._headers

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


def auth_for(arm: Arm, environment: Mapping[str, str], source: str) -> Auth:
    """Find the credentials of this arm's model, or say which variable is missing."""
    model = arm.model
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
        auth = Auth(present, " ".join(command), partial(_run, command, environment, folder, where))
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


def _run(command: Sequence[str], environment: Mapping[str, str], folder: Path, where: str) -> str:
    """The token that a command prints. Nothing that it prints is repeated in a message."""
    what = f"{where}: api_key_command ({command[0]})"
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=folder,
            env=environment,
            timeout=COMMAND_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        fault = f"did not end within {COMMAND_SECONDS:.0f} seconds"
    except (OSError, ValueError) as error:
        fault = f"cannot be started ({getattr(error, 'strerror', None) or error})"
    else:
        token = done.stdout.decode(errors="replace").strip()
        if done.returncode:
            fault = f"exited with status {done.returncode}"
        elif token and token.isascii() and token.isprintable():
            return token
        else:
            fault = "did not print one line with a token"
    raise InputError(f"{what} {fault}. Run it yourself to see why.")
