"""Prompt templates: Jinja in a sandbox, where a misspelt name is an error and values stay text."""

import hashlib
from collections.abc import Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.source import read_text

MAX_TEMPLATE_CHARACTERS = 1_000_000

_ENVIRONMENT = ImmutableSandboxedEnvironment(
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: "" if value is None else value,
)
# By default `tojson` escapes every accent, which costs tokens, and refuses dates.
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "default": str}
# The same row must give the same request each time, or the cache would never be hit.
del _ENVIRONMENT.filters["random"], _ENVIRONMENT.globals["lipsum"]


class Template:
    """A compiled Jinja template. Error messages call it by its `name`."""

    def __init__(self, source: str, name: str) -> None:
        self.name = name
        self.source = source.replace("\r\n", "\n")
        self.sha256 = hashlib.sha256(self.source.encode()).hexdigest()
        try:
            parsed = _ENVIRONMENT.parse(self.source)
            self.variables = frozenset(meta.find_undeclared_variables(parsed))
            self._compiled = _ENVIRONMENT.from_string(parsed)
        except TemplateSyntaxError as error:
            raise InputError(f"{name}, line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise InputError(f"{name}: its blocks nest too deeply. Flatten them.") from None

    def render(self, values: Mapping[str, Any]) -> str:
        try:
            return self._compiled.render(values)
        except UndefinedError as error:
            known = ", ".join(values)
            raise InputError(f"{self.name}: {error}. The names it can use: {known}.") from None
        except Exception as error:  # A template's expressions can raise anything.
            raise InputError(f"{self.name}: {type(error).__name__}: {error}") from None


def load_template(path: Input) -> Template:
    return Template(read_text(path, MAX_TEMPLATE_CHARACTERS, "a template"), str(path))


def if_template(source: str, name: str) -> Template | None:
    """Compile a text if it names a column. An example of JSON has braces, but names none."""
    try:
        template = Template(source, name)
    except InputError:
        return None
    return template if template.variables else None
