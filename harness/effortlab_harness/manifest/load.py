"""Reading a manifest, and saying plainly what is wrong with a bad one."""

import difflib
import re
import tomllib
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from effortlab_harness.errors import InputError
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.source import read_text

MAX_BYTES = 2**20

M = TypeVar("M", bound=Manifest)


def read(kind: type[M], path: Path) -> M:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: over 1 MB, so not a manifest. Name the run's TOML file.")
        text = read_text(path, MAX_BYTES, "a manifest")
        settings = tomllib.loads(text)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Name a manifest; `effortlab init` writes examples."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}. {_hint(text, error)}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be a manifest.") from None
    return parse(kind, settings, path.parent, str(path)).read_from(str(path), text)


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    at = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(at[1]) - 1 if at else -1]
    if "\\" in line:
        return "Put a Windows path in 'single quotes'."
    if odd := re.search("[\xa0\u2018\u2019\u201c\u201d]", line):
        return f"Retype the {unicodedata.name(odd[0]).lower()} as a plain one."
    return "Correct it."


def parse(kind: type[M], settings: Mapping[str, Any], folder: Path, source: str) -> M:
    with describe_faults(kind, source):
        return kind.model_validate(settings, context={"folder": folder})


@contextmanager
def describe_faults(kind: type[BaseModel], source: str) -> Iterator[None]:
    """Turn what is wrong with the settings of a `kind` into an `InputError`."""
    try:
        yield
    except ValidationError as error:
        # An unknown key usually explains the missing one, and a bad entry its empty list.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        faults = [fault for fault in faults if fault["type"] != "too_short"] or faults
        lines = dict.fromkeys(f"{source}: {_describe(kind, fault)}" for fault in faults)
        raise InputError("\n".join(list(lines)[:10])) from None


def _describe(kind: type[BaseModel], fault: ErrorDetails) -> str:
    designs = _designs(kind)
    # Pydantic adds the names of union members, such as `tuple[str, ...]`, to the location.
    steps = [s for s in fault["loc"] if s not in designs and s != "str" and "[" not in str(s)]
    key = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps).removeprefix(".")
    match fault["type"]:
        case "extra_forbidden":
            return f"{key} is not a known key. {_suggest(kind, fault['loc'])}"
        case "missing":
            return f"{key} is missing. Add it."
        case "union_tag_not_found" | "union_tag_invalid":
            return f"{key}.design must be " + " or ".join(f'"{name}"' for name in designs) + "."
        case "tuple_type" if key == "models":
            return "models must be a list of tables. Write [[models]], with double brackets."
        case "tuple_type":
            return f"{key} must be a list. Put it in [square brackets]."
        case "value_error":
            reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
            return f"{key}: {reason}." if key else f"{reason}."
    # The value itself is never repeated: it may be an API key in the wrong place.
    return f"{key}: {fault['msg'].replace('Input should', 'should')}."


def _designs(kind: type[BaseModel]) -> dict[int | str, type[BaseModel]]:
    """The sections that share a key and are told apart by their `design`."""
    return {
        design: section
        for field in kind.model_fields.values()
        for section in _sections(field.annotation)
        for design in typing.get_args(_annotation(section, "design"))
    }


def _suggest(kind: type[BaseModel], location: tuple[int | str, ...]) -> str:
    *parents, unknown = location
    sections: list[type[BaseModel]] = [kind]
    for step in parents:
        if design := _designs(kind).get(step):
            sections = [design]
        elif any(step in section.model_fields for section in sections):
            sections = [inner for s in sections for inner in _sections(_annotation(s, str(step)))]
    known = [field.alias or name for s in sections for name, field in s.model_fields.items()]
    if unknown in ("api_key", "key"):
        return "Keep keys in the environment or in .env, and name the variable in api_key_env."
    if parents and unknown in kind.model_fields:
        return "Move it to the top of the file, above the first table."
    nearest = difflib.get_close_matches(str(unknown).lower(), known, n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]}?" if nearest else f"The keys here are {', '.join(known)}."


def _annotation(section: type[BaseModel], name: str) -> Any:
    return section.model_fields[name].annotation if name in section.model_fields else None


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [inner for argument in typing.get_args(annotation) for inner in _sections(argument)]
