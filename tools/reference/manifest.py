"""Write the manifest's reference page from the manifest's own field descriptions."""

import json
import types
import typing
from collections.abc import Iterator
from datetime import date, time
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from effortlab_harness.in_memory import InMemory
from effortlab_harness.market.settings import MarketData
from effortlab_harness.studies.manifest import Manifest

_INTRODUCTION = """\
# The manifest

One TOML file describes a run: a name, one or more `[[models]]`, and either `[prompts]` or
`[study]`. `effortlab init` writes examples.

```toml
name = "overnight"
budget_usd = 50.0

[[models]]
name = "gpt"
provider = "openai"
model = "gpt-5.6-luna"
efforts = ["none", "low"]

[prompts]
file = "prompts.jsonl"
```

- Paths are relative to the manifest. Put a Windows path in `'single quotes'`.
- Write dates without quotes: `start = 2024-01-10`.
- An unknown key exits 2 and suggests the nearest known one. Nothing is sent.
- API keys never go here. They come from the environment, or from `.env` in the current folder,
  beside the manifest or in the folder above it.
- The first run freezes the manifest in the store. A later edit is recorded in the `amendments`
  view, and only the requests that it changes are bought again.

See [prompts](prompts.md), [providers](providers.md) and [data](data.md) for the keys in use.
"""

_WORDS = {str: "text", int: "integer", float: "number", bool: "boolean", Path: "path"}
_WORDS[InMemory] = "path"  # Only Python can give one.


def tables() -> Iterator[tuple[str, dict[str, FieldInfo]]]:
    """Each table's heading and keys. The keys that both studies share come once."""
    shared = False
    for heading, section in _sections(Manifest, ""):
        keys = {field.alias or name: field for name, field in section.model_fields.items()}
        if issubclass(section, MarketData):
            if not shared:
                shared = True
                yield f"{heading}: market data, in either design", MarketData.model_fields
            [design] = typing.get_args(keys["design"].annotation)
            heading += f' with `design = "{design}"`'
            keys = {key: field for key, field in keys.items() if key not in MarketData.model_fields}
        yield heading, keys


def _sections(section: type[BaseModel], path: str) -> Iterator[tuple[str, type[BaseModel]]]:
    yield {"": "Top level", "models": "`[[models]]`"}.get(path, f"`[{path}]`"), section
    for name, field in section.model_fields.items():
        for inner in _nested(field.annotation):
            yield from _sections(inner, f"{path}.{name}".lstrip("."))


def _nested(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [inner for argument in typing.get_args(annotation) for inner in _nested(argument)]


def _kind(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _kind(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(_kind(a) for a in arguments if a is not types.NoneType))
    if origin is tuple:
        return f"list of {_kind(arguments[0])}"
    if origin is dict or _nested(annotation):
        return "table"
    return _WORDS.get(annotation, annotation.__name__)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, (), {}) or isinstance(value, BaseModel):
        return ""
    return f"`{value if isinstance(value, date | time) else json.dumps(value)}`"


def page() -> str:
    lines = [_INTRODUCTION]
    for heading, keys in tables():
        lines += [f"## {heading}", "", "| key | value | default | meaning |", "|---|---|---|---|"]
        lines += [
            f"| `{key}` | {_kind(field.annotation)} | {_default(field)} | {field.description} |"
            for key, field in keys.items()
        ]
        lines.append("")
    return "\n".join(lines)
