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

Objection = Callable[[Any], str | None]
"""Why no answer could match a truth, as the rest of a sentence about it."""


@dataclass(frozen=True, slots=True)
class Labels:
    ids: Sequence[str]
    columns: Mapping[str, str]
    """The input's own spelling of each column that `[compare]` names."""
    unlabelled: int
    first_unlabelled: str | None


def is_empty(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def read_labels(
    rows: Iterable[tuple[str, Row]], section: Compare, source: str, objection: Objection
) -> Labels:
    keys = dict.fromkeys(section.by, "by") | {section.cluster: "cluster", section.truth: "truth"}
    named = {name: key for name, key in keys.items() if name}
    ids: list[str] = []
    columns: dict[str, str] = {}
    checked: set[int] = set()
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
        if not section.truth:
            continue
        truth = row.get(columns.get(section.truth, ""))
        if is_empty(truth):
            unlabelled, first_unlabelled = unlabelled + 1, first_unlabelled or raw.place
        elif (seen := hash(repr(truth))) not in checked:
            checked.add(seen)
            as_stored = orjson.loads(orjson.dumps(truth, default=str))
            if why := objection(as_stored):
                raise InputError(f'{raw.place}: the truth "{truth!s:.80}" {why}.')
    for wanted in named.keys() - columns.keys():
        try:
            require(row, wanted)
        except InputError as error:
            raise InputError(f"{source}: {error} Correct compare.{named[wanted]}.") from None
    if unlabelled >= len(ids) and section.truth:
        raise InputError(
            f'{source}: the column "{section.truth}" is empty, so nothing could be scored. Fill it '
            "in, or remove compare.truth."
        )
    return Labels(ids, columns, unlabelled, first_unlabelled)


def answer_schema(document: dict[str, Any], field: str | None) -> Mapping[str, Any]:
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
                f'compare.answer is "{field}", but the schema has no "{name}", only '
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
