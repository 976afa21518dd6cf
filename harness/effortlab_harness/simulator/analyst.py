"""A simulated analyst for cohort tasks. It reads the prompt, and nothing else."""

import math
import random
import re
from collections.abc import Iterator

import orjson

from effortlab_harness.simulator.question import Question

UNMOVED_MODELS = ("simulated-steady",)
"""Models whose thinking is billed but changes nothing. Effort helps every other one."""

GOOD_WORDS = ("beats", "raises", "upgrade", "wins", "surges", "approval")
BAD_WORDS = ("misses", "cuts", "downgrade", "loses", "plunges", "recall")

_ASSET = re.compile(r"\bA\d{10}\b")
_TONE = re.compile(rf"\b(?:({'|'.join(GOOD_WORDS)})|{'|'.join(BAD_WORDS)})\b")
OWN_FEATURE = "estimate_revision"
"""The one feature of a user's that it understands, in standard deviations."""
_FEATURE = "momentum_21"
_RANK_SD = 100 / math.sqrt(3)
"""Of a rank spread evenly over -100 to 100."""


def analyse(question: Question, rng: random.Random) -> str | None:
    """Score each asset by its past month's return, its revisions and its news, plus error."""
    signs: dict[str, list[float]] = {}
    for asset, sign in _evidence(question.user) if _asks_for_scores(question) else ():
        signs.setdefault(asset, []).append(sign)
    if not signs:
        return None
    evidence = {asset: sum(each) / math.sqrt(len(each)) for asset, each in signs.items()}
    thought = 0 if question.model in UNMOVED_MODELS else question.thinking_tokens
    # The correlation of a score with the evidence: 0.2 unaided, 0.8 at low effort.
    care = 0.2 + 0.8 * thought / (thought + 100)
    noise = math.sqrt(1 - care**2)
    # Real samples of one prompt mostly agree, so most of the error is the model's lasting habit.
    habit = random.Random(f"{question.model} {question.user}")
    items = []
    for asset, sign in evidence.items():
        error = 0.8 * habit.gauss() + 0.6 * rng.gauss()
        score = math.tanh((care * sign + noise * error) / 2)
        confidence = round(0.3 + 0.4 * abs(score) + 0.3 * rng.random(), 2)
        items.append(
            {
                "asset": asset,
                "score": round(score, 3),
                "confidence": confidence,
                "materiality": round(min(1, abs(sign) / 2), 2),
                "uncertainty": round(1 - confidence, 2),
                "abstain": abs(score) < 0.02,
            }
        )
    return orjson.dumps({"items": items}).decode()


def _asks_for_scores(question: Question) -> bool:
    return "materiality" in question.system + question.user or "materiality" in str(question.schema)


def _evidence(prompt: str) -> Iterator[tuple[str, float]]:
    """Each asset, with what its packet says for it, in standard deviations."""
    column = own = None
    for line in prompt.split("\n"):
        if line.startswith("asset|"):
            names = line.split("|")
            column = names.index(_FEATURE) if _FEATURE in names else None
            own = names.index(OWN_FEATURE) if OWN_FEATURE in names else None
        elif asset := _ASSET.search(line):
            if line.startswith("{"):
                tones = [1 if good else -1 for good in _TONE.findall(line.lower())]
                yield asset[0], sum(tones) / math.sqrt(len(tones) or 1)
            elif column and (now := re.match(rf"(?:[^|]*\|){{{column}}}(-?\d+)", line)):
                yield asset[0], int(now[1]) / _RANK_SD
            elif own and (value := re.match(rf"(?:[^|]*\|){{{own}}}(-?[\d.]+)(?:\||$)", line)):
                yield asset[0], float(value[1])
            else:
                yield asset[0], 0
