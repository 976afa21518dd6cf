"""Which arms a manifest's `contrasts` compare. A slip in them shows before anything is paid."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from effortlab_harness.errors import InputError
from effortlab_harness.manifest.model import Model
from effortlab_harness.studies.cohorts.settings import FREE_SCORES, CohortStudy


class Arm(NamedTuple):
    """One model at one effort, with one prompt and one condition."""

    model: str
    effort: str
    variant: str
    condition: str


def declared_contrasts(study: CohortStudy, models: Sequence[Model]) -> list[list[Any]]:
    """Resolve `contrasts` into [arm, baseline] pairs, of `Arm` mappings or free scores' names.

    A name may leave parts out. The pair is then made wherever the two sides agree in those.
    """
    variants = list(study.templates.variants) or ["default"]
    arms = [
        Arm(model.name, *rest)
        for model in models
        for rest in product(model.efforts or ["default"], variants, study.conditions)
    ]
    pairs: list[list[Any]] = []
    for index, names in enumerate(study.contrasts):
        sides = [_named(name, arms, study, f"study.contrasts[{index}]") for name in names]
        found = [
            [side if isinstance(side, str) else side._asdict() for side in (arm, baseline)]
            for (arm, said), (baseline, also_said) in product(*sides)
            if arm != baseline
            and _are_alike(arm, baseline, said & also_said, said | also_said, arms)
        ]
        if not found:
            raise InputError(
                f'study.contrasts[{index}]: "{names[0]}" and "{names[1]}" name no two arms that '
                f"are alike in all else. Write each in full, as in {_spelled(arms[-1], study)}."
            )
        pairs += [pair for pair in found if pair not in pairs]
    return pairs


def _named(
    name: str, arms: list[Arm], study: CohortStudy, key: str
) -> list[tuple[Arm | str, set[str]]]:
    """What the name can mean, each with the fields that it states."""
    if name in study.rivals:
        return [(name, set())]
    found: list[tuple[Arm | str, set[str]]] = []
    for arm in arms:
        for path in _PATHS:
            start = "/".join(getattr(arm, field) for field in path)
            if name == start:
                found.append((arm, set(path)))
            elif name in (f"{start}@{arm.condition}", start or arm.condition):
                found.append((arm, {*path, "condition"}))
    if not found and name in FREE_SCORES:
        return [(name, set())]
    if not found:
        known = ", ".join([*dict.fromkeys(_spelled(arm, study) for arm in arms), *study.rivals])
        raise InputError(f'{key}: "{name}" names no arm or rival. Use one of: {known[:600]}.')
    return found


_PATHS = (
    (),
    ("model",),
    ("effort",),
    ("variant",),
    ("model", "effort"),
    ("model", "variant"),
    ("model", "effort", "variant"),
)


def _are_alike(
    a: Arm | str, b: Arm | str, both: set[str], either: set[str], arms: list[Arm]
) -> bool:
    if isinstance(a, str) or isinstance(b, str):
        return True
    # Where each model has one effort, "claude" against "gpt" is clear whatever those are called.
    sole = len({arm[:2] for arm in arms if arm.model in (a.model, b.model)}) == 2
    free = both | ({"effort"} if sole and "model" in either and a.model != b.model else set())
    return all(getattr(a, field) == getattr(b, field) for field in Arm._fields if field not in free)


def _spelled(arm: Arm, study: CohortStudy) -> str:
    name = "/".join(arm[: 3 if study.templates.variants else 2])
    return f"{name}@{arm.condition}" if study.conditions[1:] else name
