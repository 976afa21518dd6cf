"""Open batches of a model that an edit has since taken out of the manifest."""

from collections.abc import Sequence
from contextlib import suppress

import orjson
from pydantic import ValidationError

from effortlab_harness.errors import InputError
from effortlab_harness.manifest.model import TRANSPORT_KEYS, Model
from effortlab_harness.providers.arm import Arm, arms_of
from effortlab_harness.store.database import Connection

_OWN_KEYS = frozenset({"price", "delivery", "deadline_hours"})


def with_open_batches(con: Connection, run: str, arms: Sequence[Arm]) -> list[Sequence[Arm]]:
    """The arms of each model that has batches to collect, be it in the manifest or a former one."""
    batches = con.execute(
        "SELECT DISTINCT model, endpoint, model_id FROM batches WHERE run = ? AND is_open", [run]
    ).fetchall()
    found: list[Sequence[Arm]] = []
    for name, endpoint, model_id in batches:
        there = [arm for arm in arms if arm.endpoint == endpoint]
        same = sorted(
            (arm for arm in there if arm.model.model == model_id),
            key=lambda arm: arm.model.name != name,
        )
        if same:
            found.append([arm for arm in same if arm.model is same[0].model])
            continue
        # What cannot be rebuilt stays open, and the run's last lines name it.
        with suppress(InputError, ValidationError, StopIteration):
            former = arms_of(_former_model(con, run, name, model_id, there))
            found += [former] * (former[0].endpoint == endpoint)
    return found


def _former_model(
    con: Connection, run: str, name: str, model_id: str, there: Sequence[Arm]
) -> Model:
    revisions = con.execute(
        "SELECT settings FROM log_revisions WHERE run = ? ORDER BY recorded_at DESC", [run]
    ).fetchall()
    stored = next(
        model
        for (settings,) in revisions
        for model in orjson.loads(settings)["models"]
        if (model["name"], model["model"]) == (name, model_id)
    )
    # A store may come from anyone, so it never says where a key is sent or how one is got. That
    # is as the manifest has it for the same endpoint, or else as the provider's defaults have it.
    reach = TRANSPORT_KEYS - _OWN_KEYS
    settings = {key: value for key, value in stored.items() if key not in reach}
    if there:
        settings |= there[0].model.model_dump(include=set(reach), exclude_unset=True)
    return Model.model_validate({**settings, "name": f"{name} ({model_id})"})
