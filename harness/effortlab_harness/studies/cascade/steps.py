"""The steps that a cascade may use, which are arms in one generation, and its reference."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from effortlab_harness.errors import InputError
from effortlab_harness.manifest.host import ALL_LEVELS
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import Arm, arms_of
from effortlab_harness.providers.reply import Usage

_MOST_GENERATIONS = 4


class Step(NamedTuple):
    """One arm, by its name and its parts, in one generation."""

    arm: str
    model: str
    effort: str
    variant: str
    generation: int


def list_steps(
    models: Sequence[Model], variants: Sequence[str], generations: int, named: str | None
) -> tuple[list[Step], Step]:
    """Every step, in an order that the manifest's does not affect, and the reference's."""
    arms = [arm for model in models for arm in arms_of(model)]
    if unpriced := next((arm.model.name for arm in arms if arm.pricing is None), None):
        raise InputError(
            f'[cascade] chooses by price, and the model "{unpriced}" has none. Give it '
            "price = { input = ..., output = ... }, in USD per million tokens."
        )
    steps = []
    for arm in sorted(arms, key=_dearness, reverse=True):
        for variant in variants:
            parts = (arm.model.name, arm.effort, variant)
            name = "/".join(parts if variants[1:] else parts[:2])
            steps += [Step(name, *parts, n + 1) for n in range(min(generations, _MOST_GENERATIONS))]
    names = list(dict.fromkeys(step.arm for step in steps))
    if len(names) < 2:
        raise InputError("[cascade] needs a cheaper arm to ask first. Add a model or an effort.")
    chosen = [name for name in names if f"{name}/".startswith(f"{named}/")] if named else names[:1]
    if len(chosen) != 1:
        raise InputError(f'cascade.reference is "{named}". Name one arm: {", ".join(names)}.')
    return sorted(steps), next(step for step in steps if step.arm == chosen[0])


def _dearness(arm: Arm) -> tuple[float, ...]:
    """Order arms by their model's price, and then by how long they are told to think."""
    assert arm.pricing
    model, noon = arm.model, datetime.now(UTC).replace(hour=12, minute=0)
    price = arm.pricing.cost_usd(Usage(input_tokens=1000, output_tokens=1000), noon, False)
    level = ALL_LEVELS.index(arm.effort) if arm.effort in ALL_LEVELS else len(ALL_LEVELS)
    place = (model.efforts or (arm.effort,)).index(arm.effort)
    return price, level, model.thinking_budgets.get(arm.effort, 0), place


def could_give_logprobs(arm: Arm) -> bool:
    """Whether an arm is not asked for log-probabilities, though arms like it give them.

    Anthropic has none, and other providers withhold them while a model reasons.
    """
    is_asked = "logprobs" in str([arm.model.fields, arm.control]).lower()
    reasons = arm.effort not in ("none", "default")
    return not (is_asked or reasons or arm.model.host.format == "anthropic")
