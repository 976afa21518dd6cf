"""The verdict on a reply to a prompt: its schema first, then the user's own function."""

import hashlib
import inspect
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.repair import InvalidReply
from effortlab_harness.inputs.schema import ReplySchema
from effortlab_harness.job import VALID, Verdict
from effortlab_harness.source import read_text

_MAX_REASON_CHARACTERS = 500


class UserCheck:
    """A function of (reply) or (reply, prompt) that returns True, or else the reason why not."""

    def __init__(self, function: Callable[..., object], source: str, where: str) -> None:
        parameters = inspect.signature(function).parameters.values()
        required = [
            parameter
            for parameter in parameters
            if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
        ]
        if not parameters or len(required) > 2 or inspect.iscoroutinefunction(function):
            raise InputError(f"{where}: a check is a plain function of (reply) or (reply, prompt).")
        self._function = function
        self._takes_prompt = len(required) == 2
        self.sha256 = hashlib.sha256(source.encode()).hexdigest()

    def objection(self, reply: Any, prompt: Any) -> str | None:
        try:
            result = self._function(reply, prompt) if self._takes_prompt else self._function(reply)
            # Only a true value accepts, so that a failed `re.match` or a lost `return` cannot.
            if isinstance(result, str) and result:
                return result
            return None if result else f"the check returned {result!r}, not True"
        except Exception as error:  # One odd reply must not stop the run.
            return f"the check raised {type(error).__name__}: {error}"


def load_check(location: str) -> UserCheck:
    """The function named by `file.py:function`. Loading it runs the file."""
    file, _, name = location.rpartition(":")
    source = read_text(Path(file), 10_000_000, "a check").replace("\r\n", "\n")
    try:
        function = runpy.run_path(file).get(name)
    except Exception as error:
        raise InputError(f"{file}: cannot load it: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise InputError(f"{file}: it has no function {name!r}. Correct prompts.check.")
    return UserCheck(function, f"{name}\n{source}", location)


def wrap_check(function: Callable[..., object]) -> UserCheck:
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):  # Typed at a bare prompt, or not written in Python.
        source = getattr(function, "__qualname__", type(function).__qualname__)
    return UserCheck(function, source, "check")


def judge(schema: ReplySchema | None, check: UserCheck | None, prompt: Any, text: str) -> Verdict:
    try:
        reply, repaired, repairs = schema.read(text) if schema else (text, text, ())
    except InvalidReply as error:
        return Verdict("invalid", reason=str(error))
    if check and (objection := check.objection(reply, prompt)):
        reason = objection[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode()
        return Verdict("invalid", reason=reason)
    return Verdict("repaired", repaired, repairs=repairs) if repairs else VALID
