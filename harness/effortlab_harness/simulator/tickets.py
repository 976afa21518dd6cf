"""A labelled task of our own making, and simulated models with a known skill at it."""

import csv
import io
import random

import orjson

from effortlab_harness.simulator.question import Question

_PROBLEMS = {
    "billing": (
        "I was charged twice for my {item}",
        "the invoice for my {item} shows the wrong amount",
        "the refund for my {item} has not reached my card",
    ),
    "delivery": (
        "my {item} has still not arrived",
        "my {item} was left at the wrong house",
        "the tracking page for my {item} has not changed in a week",
    ),
    "repairs": (
        "my {item} will not switch on",
        "my {item} makes a grinding noise",
        "the cable of my {item} has come loose",
    ),
    "account": (
        "I cannot sign in to see my {item} order",
        "the password link in the email about my {item} has expired",
        "my profile shows someone else's name beside my {item}",
    ),
}
_ITEMS = ("kettle", "lamp", "drill", "fan", "toaster", "heater", "blender", "radio")
_SOLVED = "Last month {other}, but that is sorted out."
_NOW = "My problem is that "
_TEAM_OF = {
    problem.format(item=item): team
    for team, problems in _PROBLEMS.items()
    for problem in problems
    for item in _ITEMS
}


def generate_tickets(rows: int = 1000, seed: int = 1) -> str:
    """Generate labelled support tickets.

    CSV text. A `mixed` ticket also tells of a past problem. One label in 200 is wrong.
    """
    rng, problems = random.Random(seed), list(_TEAM_OF)
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["id", "ticket", "kind", "team"])
    for number in range(1, rows + 1):
        problem, other = rng.sample(problems, 2)
        sentences = [f"{_NOW}{problem}."]
        if mixed := rng.random() < 0.4:
            sentences.insert(rng.randrange(2), _SOLVED.format(other=other))
        team = rng.choice(list(_PROBLEMS)) if rng.random() < 1 / 150 else _TEAM_OF[problem]
        ticket = " ".join([f"Order {10_000 + number}.", *sentences])
        table.writerow([f"t{number}", ticket, "mixed" if mixed else "plain", team])
    return text.getvalue()


def route(question: Question, rng: random.Random) -> str | None:
    """Name the team for a ticket, or return None if this is no ticket.

    Without reasoning, mixed tickets mislead it. Low effort cures that; high adds a little.
    """
    team = _TEAM_OF.get(question.user.partition(_NOW)[2].partition(".")[0])
    if team is None or "team" not in str(question.schema):
        return None
    # The same tickets are hard for every model, as they are for real ones.
    difficulty = random.Random(question.user.partition("Order ")[2][:5]).random()
    missed = 0.04 if question.thinking_tokens > 1000 else 0.045
    if "sorted out" in question.user and not question.thinking_tokens:
        missed = 0.2 if "Ignore any problem" in question.user else 0.35
    if difficulty < missed or rng.random() < 0.002:
        team = rng.choice([other for other in _PROBLEMS if other != team])
    if "confidence" not in str(question.schema):
        return orjson.dumps({"team": team}).decode()
    # It has a rough sense of how near the ticket came to misleading it.
    confidence = min(max(0.6 + difficulty - missed + rng.gauss(0, 0.1), 0.05), 0.99)
    return orjson.dumps({"team": team, "confidence": round(confidence, 2)}).decode()
