"""The frozen protocol: what a run was asked to do, and how a manifest differs from that."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel

from effortlab_harness.dispatch.key import NEUTRAL_FIELDS
from effortlab_harness.in_memory import InMemory, Input
from effortlab_harness.manifest.model import TRANSPORT_KEYS, Model
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.manifest.section import BY_NAME, Section
from effortlab_harness.store.database import Connection

_RUN_TRANSPORT_KEYS = frozenset({"budget_usd", "outage_hours"})
_NOT_SET = "not set"


@dataclass(frozen=True, slots=True)
class Revision:
    """A run's latest row of `log_revisions`."""

    protocol_version: int
    design: str
    simulated: bool
    settings: dict[str, Any]
    hashes: dict[str, str]
    inputs: dict[str, str]
    facts: dict[str, Any]
    listing: str
    arms: Sequence[Mapping[str, Any]] = ()

    @property
    def is_settled(self) -> bool:
        """Whether the run needed no more answers, and skipped what it lacks."""
        return bool(self.facts.get("rest_skipped"))


@dataclass(frozen=True, slots=True)
class Edit:
    """One key of a manifest that differs from what its run last recorded."""

    key: str
    before: Any
    after: Any
    kind: str
    """`transport`, `data`, `substantive`, or `default` if a release changed it and no user."""

    def __str__(self) -> str:
        before, after = (
            _NOT_SET if value is None else orjson.dumps(value).decode()[:120]
            for value in (self.before, self.after)
        )
        return f"{self.key} was {before} and is now {after}"


def latest_revision(con: Connection, run: str) -> Revision | None:
    row = con.execute(
        "SELECT protocol_version, design, simulated, settings, hashes, inputs, facts, listing, "
        "arms FROM log_revisions WHERE run = ? ORDER BY recorded_at DESC LIMIT 1",
        [run],
    ).fetchone()
    if row is None:
        return None
    settings, hashes, inputs, facts = map(orjson.loads, row[3:7])
    return Revision(
        row[0], row[1], row[2], settings, hashes, inputs, facts, row[7], orjson.loads(row[8])
    )


def settings_of(manifest: Manifest) -> dict[str, Any]:
    """Dump a manifest with its defaults filled in. Files go by name, as they may move."""
    plain = orjson.dumps(manifest.model_dump(by_alias=True, context=BY_NAME), default=_plain)
    settings: dict[str, Any] = orjson.loads(plain)
    return settings


def _plain(value: object) -> object:
    if isinstance(value, Input):
        return value.name
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    raise TypeError(value)


def _with_todays_keys(stored: Any, current: object) -> Any:
    """Bring stored settings up to date, giving each key that is new since then its default."""
    if isinstance(current, tuple) and isinstance(stored, list):
        named = {item.name: item for item in current if isinstance(item, Model)}
        return [_with_todays_keys(s, named.get(s["name"])) for s in stored] if named else stored
    if not (isinstance(current, Section) and isinstance(stored, dict)):
        return stored
    filled, stored = {}, current.former_defaults() | stored
    for name, field in type(current).model_fields.items():
        key, value = field.alias or name, getattr(current, name)
        if key in stored:
            filled[key] = _with_todays_keys(stored[key], value)
        elif not (field.exclude or field.is_required()):
            default = field.get_default(call_default_factory=True, validated_data=vars(current))
            unset = name not in current.model_fields_set
            filled[key] = orjson.loads(orjson.dumps(value if unset else default, default=_plain))
    return filled


def edits_since(revision: Revision, manifest: Manifest) -> list[Edit]:
    before = dict(_flatten(_with_todays_keys(revision.settings, manifest)))
    after = dict(_flatten(settings_of(manifest)))
    located = {
        path
        for path, value in _flatten(manifest.model_dump(by_alias=True))
        if isinstance(value, Input)
    }
    former = {
        (name, key): value
        for name, section in manifest
        if isinstance(section, Section)
        for key, value in section.former_defaults().items()
        if key not in section.model_fields_set
    }

    def kind(path: tuple[str, ...]) -> str:
        if path in former and former[path] == before.get(path):
            return "default"
        return _kind(path, located, before, after)

    return [
        Edit(".".join(path), before.get(path), after.get(path), kind(path))
        for path in dict.fromkeys([*before, *after])
        if before.get(path) != after.get(path) and not _in_unshared_model(path, before, after)
    ]


def users_edits(revision: Revision, manifest: Manifest) -> list[Edit]:
    """List the edits since `revision`, but not those that a rehearsal made itself."""
    return [
        edit
        for edit in edits_since(revision, manifest)
        if not (revision.simulated and edit.key.rpartition(".")[2] in ("identity", "server"))
    ]


def substantive_edits(revision: Revision, manifest: Manifest) -> list[Edit]:
    """List the user's edits that could change an answer or a result."""
    return [edit for edit in users_edits(revision, manifest) if edit.kind == "substantive"]


Flat = Mapping[tuple[str, ...], Any]


def _flatten(
    settings: Mapping[str, Any], at: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in settings.items():
        if not at and key == "models":
            yield from _flatten({model["name"]: model for model in value}, ("models",))
        elif isinstance(value, Mapping):
            yield from _flatten(value, (*at, str(key)))
        else:
            yield (*at, str(key)), value


def _in_unshared_model(path: tuple[str, ...], before: Flat, after: Flat) -> bool:
    """Whether a key is of a model that was added or removed, which counts as one edit."""
    name = (*path[:2], "name")
    return path[0] == "models" and path != name and (name in before) != (name in after)


def _kind(path: tuple[str, ...], located: set[tuple[str, ...]], before: Flat, after: Flat) -> str:
    if path == ("prompts", "partial_input"):
        return "transport"
    if path[0] in _RUN_TRANSPORT_KEYS or (path[0] == "models" and path[2] in TRANSPORT_KEYS):
        return "transport"
    if path[0] == "models" and path[2] == "fields" and path[3] in NEUTRAL_FIELDS:
        return "transport"
    # A prompt that another encoding changes is counted as substantive for itself.
    if path[1:] == ("encoding",) or (path in located and before.get(path) is not None):
        return "data"
    return "substantive"


def hash_files(files: Sequence[Input] | None) -> dict[str, str]:
    """Give the SHA-256 of each input file, by its name."""

    def sha256(path: Path) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            # Large blocks, since a thread beside a busy one waits for its turn after each.
            while block := file.read(2**24):
                digest.update(block)
        return digest.hexdigest()

    paths = {path.absolute() for path in files or () if isinstance(path, Path)}
    hashes = {name: sha256(path) for name, path in _short_names(paths).items()}
    hashes |= {given.name: given.sha256 for given in files or () if isinstance(given, InMemory)}
    return dict(sorted(hashes.items()))


def _short_names(paths: set[Path]) -> dict[str, Path]:
    """Name each file by the shortest end of its path that no other shares."""
    ends = Counter(path.parts[-n:] for path in paths for n in range(1, len(path.parts) + 1))
    return {
        "/".join(next(p.parts[-n:] for n in itertools.count(1) if ends[p.parts[-n:]] == 1)): p
        for p in paths
    }
