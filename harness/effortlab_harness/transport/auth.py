"""A model's credentials, as the headers of each call."""

from collections.abc import Callable, Mapping

from effortlab_harness.errors import InputError
from effortlab_harness.providers.arm import Arm


class Auth:
    def __init__(self, present: Callable[[str | None], Mapping[str, str]], key: str | None) -> None:
        self.key = key
        """Tells one account from another."""
        self.secrets = [key] if key else []
        """All that must be kept out of stores and logs."""
        self._headers = present(key)

    async def headers(self) -> Mapping[str, str]:
        """The same object for as long as they stay the same."""
        return self._headers

    async def renew(self, refused: Mapping[str, str]) -> bool:
        """After a 401: whether there are other headers to try."""
        return refused is not self._headers


def auth_for(arm: Arm, environment: Mapping[str, str], source: str) -> Auth:
    """The credentials of all the arms of this arm's model."""
    return Auth(arm.headers, _api_key(arm, environment, source))


def _api_key(arm: Arm, environment: Mapping[str, str], source: str) -> str | None:
    where = f'{source}: model "{arm.model.name}"'
    for variable in arm.key_variables:
        if key := environment.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError(
                    f"{where}: {variable} holds a line break or a character that no key has. "
                    "Copy the key again."
                )
            return key
    if arm.key_variables:
        raise InputError(
            f"{where} needs an API key. Set {' or '.join(arm.key_variables)} in the environment "
            "or in .env, or try the manifest for free with `run --rehearse`."
        )
    return None
