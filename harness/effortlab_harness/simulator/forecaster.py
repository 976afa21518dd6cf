"""A simulated model for the walk-forward study. It reads the request's table and nothing else.

It bets on short-term reversal, with noise. Thinking cuts the noise while there are enough tokens
for each name and adds to it once there are not, so a rehearsal shows the paper's pattern wherever
prices do reverse. That is a property of this file and says nothing about any real model.
"""

import random

from effortlab_harness.simulator.question import Question
from effortlab_harness.studies.walk_forward.contract import BEGIN, END

SIGNAL = "rev_5"
RETURN_SCALE = 0.002
TOKENS_FOR_A_NAME = 25
MOST_STRAIN = 3.0


def forecast(question: Question, rng: random.Random) -> str | None:
    """A reply under the contract, or None if this is not a walk-forward request."""
    if BEGIN not in question.system and BEGIN not in question.user:
        return None
    header, *rows = [line.split("\t") for line in question.user.splitlines() if "\t" in line] or [
        []
    ]
    if SIGNAL not in header:
        return None
    rows = [row for row in rows if len(row) == len(header)]
    noise = 1.0
    if question.thinking_tokens:
        noise = min(TOKENS_FOR_A_NAME * len(rows) / question.thinking_tokens, MOST_STRAIN)
    column = header.index(SIGNAL)
    lines = [
        f"{row[0]}\t{RETURN_SCALE * (float(row[column]) + rng.gauss(0, noise)):.5f}" for row in rows
    ]
    return "\n".join([BEGIN, *lines, END])
