"""Finding a model's API key."""

from collections.abc import Mapping

from effortlab_harness.errors import InputError
from effortlab_harness.providers.arm import Arm


def api_key(arm: Arm, environment: Mapping[str, str], source: str) -> str | None:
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
