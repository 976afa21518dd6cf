"""Choose what answers a simulated prompt: the first responder that recognises it."""

import random
from collections.abc import Callable

from effortlab_harness.simulator import analyst, forecaster, guesser, plain, tickets
from effortlab_harness.simulator.question import Question, ToolUse

Responder = Callable[[Question, random.Random], str | list[ToolUse] | None]
"""Returns a text or tool calls, or None for a prompt that is not its kind.

The generator is seeded anew for each sample.
"""

RESPONDERS: tuple[Responder, ...] = (
    guesser.guess,  # probes
    analyst.analyse,  # cohort tasks
    forecaster.forecast,  # walk-forward tasks
    tickets.route,  # the example of a comparison
)


def think(question: Question, rng: random.Random) -> str | list[ToolUse]:
    """Write a simulated model's reply."""
    if calls := plain.call_tool(question, rng):
        return calls
    for responder in RESPONDERS:
        if (text := responder(question, rng)) is not None:
            return text
    return plain.reply(question, rng)
