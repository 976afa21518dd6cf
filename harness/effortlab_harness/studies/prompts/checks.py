"""The verdict on a reply: its schema, a pydantic model's validators, and the user's function."""

import hashlib
import inspect
import runpy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.repair import InvalidReply, recover_json
from effortlab_harness.inputs.schema import ReplySchema
from effortlab_harness.inputs.time_limit import Overtime, call_within
from effortlab_harness.job import VALID, Verdict
from effortlab_harness.source import read_text

CHECK_SECONDS = 20.0
_MAX_REASON_CHARACTERS = 500


@dataclass(frozen=True, slots=True)
class UserCheck:
    """The user's own code. `function` returns True, or else the reason why not."""

    source: str = ""
    model: type[BaseModel] | None = None
    function: Callable[..., object] | None = None
    takes: tuple[str, ...] = ()
    """What the function is given after the reply: `prompt`, `row`, or both."""

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    def with_model(self, model: type[BaseModel], source: str | None = None) -> "UserCheck":
        return replace(self, model=model, source=self.source + (source or _source_of(model)))

    def objection(self, reply: Any, text: str, prompt: str, row: Any) -> str | None:
        try:
            return call_within(CHECK_SECONDS, lambda: self._objection(reply, text, prompt, row))
        except Overtime:
            return f"the check did not return within {CHECK_SECONDS:g} seconds"
        except SystemExit as leaving:
            return f"the check called exit({leaving.code!r})"

    def _objection(self, reply: Any, text: str, prompt: str, row: Any) -> str | None:
        try:
            if self.model:
                self.model.model_validate_json(text)
            if not self.function:
                return None
            result = self.function(reply, *(row if n == "row" else prompt for n in self.takes))
            # Only a true value accepts, so that a failed `re.match` or a lost `return` cannot.
            if isinstance(result, str) and result:
                return result
            return None if result else f"the check returned {result!r}, not True"
        except ValidationError as error:
            return "; ".join(map(_fault, error.errors()))
        except Exception as error:  # One odd reply must not stop the run.
            return f"the check raised {type(error).__name__}: {error}"


def _fault(fault: Any) -> str:
    place, why = "/".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return f"at {place}, {why}" if place else str(why)


def _check(function: Callable[..., object], source: str, where: str) -> UserCheck:
    parameters = inspect.signature(function).parameters.values()
    takes = [
        "row" if parameter.name == "row" else "prompt"
        for parameter in parameters
        if parameter.kind < parameter.VAR_POSITIONAL
        and (parameter.default is parameter.empty or parameter.name == "row")
    ][1:]
    if not parameters or len(set(takes)) < len(takes) or inspect.iscoroutinefunction(function):
        raise InputError(
            f"{where}: a check is a plain function of (reply), (reply, prompt), (reply, row) or "
            "(reply, prompt, row)."
        )
    return UserCheck(source, None, function, tuple(takes))


def load_named(reference: str) -> tuple[Any, str]:
    """Run the file of `file.py:name`, and return what that names (or None) with its source."""
    file, _, name = reference.rpartition(":")
    source = read_text(Path(file), 10_000_000, "a Python file").replace("\r\n", "\n")
    try:
        return runpy.run_path(file).get(name), f"{name}\n{source}"
    except Exception as error:
        raise InputError(f"{file}: cannot load it: {type(error).__name__}: {error}") from None


def load_check(reference: str) -> UserCheck:
    function, source = load_named(reference)
    if not callable(function):
        file, _, name = reference.rpartition(":")
        raise InputError(f"{file}: it has no function {name!r}. Correct prompts.check.")
    return _check(function, source, reference)


def wrap_check(check: Callable[..., object] | UserCheck) -> UserCheck:
    return check if isinstance(check, UserCheck) else _check(check, _source_of(check), "check")


def schema_of(model: Any, where: str) -> ReplySchema:
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise InputError(f"{where}: this is not a pydantic model. Name a subclass of BaseModel.")
    try:
        return ReplySchema(model.model_json_schema(), where)
    except PydanticUserError as error:
        raise InputError(f"{where}: it has no JSON Schema: {error.message}") from None


def _source_of(code: Any) -> str:
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):  # Typed at a prompt or in a cell, or not written in Python.
        members = vars(code).values() if isinstance(code, type) else ()
        methods = [getattr(member, "__func__", member) for member in members]
        return getattr(code, "__qualname__", type(code).__qualname__) + "".join(
            _source_of(method) for method in methods if inspect.isfunction(method)
        )


def objection_to_calls(check: UserCheck, prompt: str, row: Any, calls: Any) -> str | None:
    """Show a reply's tool calls to the user's function. A pydantic model is for text alone."""
    objection = replace(check, model=None).objection(calls, "", prompt, row)
    return objection and objection[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode()


def judge(
    schema: ReplySchema | None, check: UserCheck | None, prompt: str, row: Any, text: str
) -> Verdict:
    """Decide whether a reply is usable, repairing its JSON if need be."""
    try:
        if check and check.model:
            # The model alone decides: it accepts much that its own JSON Schema does not.
            reply, repaired, repairs = recover_json(text)
        else:
            reply, repaired, repairs = schema.read(text) if schema else (text, text, ())
    except InvalidReply as error:
        return Verdict("invalid", reason=str(error))
    if check and (objection := check.objection(reply, repaired, prompt, row)):
        reason = objection[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode()
        return Verdict("invalid", reason=reason)
    return Verdict("repaired", repaired, repairs=repairs) if repairs else VALID
