"""What every table of a manifest has in common."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    GetPydanticSchema,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
    WrapValidator,
)

from effortlab_harness.in_memory import InMemory, Input

BY_NAME = {"files": "by name"}
"""The context in which a section is dumped for the protocol, where files have no folder."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def former_defaults(self) -> dict[str, Any]:
        """What an earlier release did where a key is left out, if that can change a request."""
        return {}


def _beside_manifest(path: Path, info: ValidationInfo) -> Path:
    if not str(path).isprintable():
        # In "double quotes", TOML reads the \n of data\news.csv as a line break.
        raise ValueError("has a control character. Put a Windows path in 'single quotes'")
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


Location = Annotated[Path, AfterValidator(_beside_manifest)]
"""A file, folder or glob, relative to the manifest. Moving it amends no protocol."""

InputLocation = Annotated[
    Input,
    GetPydanticSchema(lambda _, schema_of: schema_of(Location)),
    WrapValidator(lambda given, as_path: given if isinstance(given, InMemory) else as_path(given)),
    PlainSerializer(lambda given, info: str(given) if info.mode_is_json() else given, Any),
]
"""A `Location`, or from Python its content in memory."""


def _reference_beside_manifest(reference: str, info: ValidationInfo) -> str:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError('must name a file and a function in it, such as "checks.py:check"')
    return f"{_beside_manifest(Path(file), info)}:{name}"


def _dump_reference(reference: str, info: SerializationInfo) -> str:
    return Path(reference).name if info.context == BY_NAME else reference


Reference = Annotated[
    str, AfterValidator(_reference_beside_manifest), PlainSerializer(_dump_reference)
]
"""`file.py:name`, with the file relative to the manifest."""
