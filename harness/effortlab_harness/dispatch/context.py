"""What a sender is given to buy from one model."""

from typing import NamedTuple

from effortlab_harness.dispatch.budget import Budget
from effortlab_harness.dispatch.policy import FailurePolicy
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.dispatch.state import ModelState


class Context(NamedTuple):
    state: ModelState
    policy: FailurePolicy
    budget: Budget
    recorder: Recorder
