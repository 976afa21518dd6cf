"""Checking a comparison's columns, before anything is bought."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory, Input
from effortlab_harness.inputs.rows import Row
from effortlab_harness.inputs.schema import follow
from effortlab_harness.studies.compare.settings import Compare
from effortlab_harness.studies.prompts.layouts import find, require

Objections = Callable[[str, Sequence[Any]], Iterable[str | None]]
"""Given a field and its distinct truths, says of each why no answer could match it, if so."""


@dataclass(frozen=True, slots=True)
class Labels:
    """The rows' ids, the columns that `[compare]` names, and the rows that have no truth."""

    ids: Sequence[str]
    columns: Mapping[str, str]
    """The input's own spelling of each column that `[compare]` names."""
    unlabelled: int
    first_unlabelled: str | None


def is_empty(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def read_labels(
    rows: Iterable[tuple[str, Row]], section: Compare, source: str, objections: Objections
) -> Labels:
    """Find the columns that `[compare]` names, and refuse a truth that no answer could match."""
    truths = section.truths
    keys = dict.fromkeys(section.by, "by") | {section.cluster: "cluster"}
    keys |= {name: f"fields.{f}.truth" if section.fields else "truth" for f, name in truths.items()}
    named = {name: key for name, key in keys.items() if name}
    ids: list[str] = []
    columns: dict[str, str] = {}
    # For each field, its distinct truths as JSON, and where each is first found.
    found: dict[str, dict[bytes, str]] = {field: {} for field in truths}
    unlabelled, first_unlabelled, row = 0, None, {}
    for name, raw in rows:
        ids.append(name)
        row = raw.cells
        for wanted in named:
            if (own := find(row, wanted)) and columns.setdefault(wanted, own) != own:
                raise InputError(
                    f'{raw.place}: it has "{own}" where an earlier row has "{columns[wanted]}". '
                    "Spell the column one way."
                )
        cells = {field: row.get(columns.get(column, "")) for field, column in truths.items()}
        if cells and all(map(is_empty, cells.values())):
            unlabelled, first_unlabelled = unlabelled + 1, first_unlabelled or raw.place
        for field, cell in cells.items():
            if not is_empty(cell) and (text := orjson.dumps(cell, default=str)) not in found[field]:
                found[field][text] = raw.place
    for wanted in named.keys() - columns.keys():
        try:
            require(row, wanted)
        except InputError as error:
            raise InputError(f"{source}: {error} Correct compare.{named[wanted]}.") from None
    for field, places in found.items():
        if not places:
            raise InputError(
                f'{source}: the column "{truths[field]}" is empty, so nothing could be scored. '
                f"Fill it in, or remove compare.{named[truths[field]]}."
            )
        distinct = list(map(orjson.loads, places))
        whys = objections(field, distinct)
        for why, truth, place in zip(whys, distinct, places.values(), strict=True):
            if why:
                raise InputError(f'{place}: the truth "{truth!s:.80}" {why}.')
    return Labels(ids, columns, unlabelled, first_unlabelled)


def answer_schema(
    document: dict[str, Any], field: str | None, user: str = "[compare] scores"
) -> Mapping[str, Any]:
    """The part of a reply's schema that describes the answer."""

    def resolved(node: Any) -> Mapping[str, Any]:
        for _ in range(16):
            if not isinstance(node, dict):
                break
            choices = [one for one in node.get("anyOf", ()) if one != {"type": "null"}]
            if "$ref" not in node and len(choices) != 1:
                return node
            node = follow(node["$ref"], document) if "$ref" in node else choices[0]
        return {}

    node = resolved(document)
    for name in field.split(".") if field else ():
        fields = node.get("properties", {})
        if fields and name not in fields:
            raise InputError(
                f'{user} "{field}", but the schema has no "{name}", only '
                f"{', '.join(fields)}. Name one of those."
            )
        node = resolved(fields.get(name))
    return node


def digest_of(files: Iterable[Input]) -> str:
    digest = hashlib.sha256()
    for path in files:
        if isinstance(path, InMemory):
            digest.update(bytes.fromhex(path.sha256))
            continue
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
