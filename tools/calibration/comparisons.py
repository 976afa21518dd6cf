"""python -m tools.calibration.comparisons [MMLU_PRO_CSV] [--trials N] [--seed N] [--only CHECK]"""

import argparse
import functools
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from scipy.stats import binom, multinomial

from effortlab_analysis.compare.choice import choose
from effortlab_analysis.compare.estimates import cost_per_correct, difference, level
from effortlab_analysis.compare.measures import ClassMetric, MeanScore
from effortlab_analysis.compare.race import anytime_interval, decide

MARGIN = 0.01
TABLE_ROWS = 14_000
CORRELATION = 0.83
"""Of two arms' luck on a row. Two arms at 75% then differ on 15% of rows."""
TARGETS = {2: {0: 42, 1: 42, 3: 11, 10: 2}, 6: {0: 58, 1: 58, 3: 16, 10: 2.5}}
RARE = 0.02
SIZES = (30, 100, 1000)
ACCURACIES = (0.02, 0.1, 0.5, 0.9, 0.98)


def luck(rng, shape, correlation=CORRELATION):
    """Standard normal, with a part that all of a row's last axis shares."""
    shared = rng.normal(size=(*shape[:-1], 1))
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=shape)


def table(rng, accuracies, rows=TABLE_ROWS):
    """Each arm is right on exactly its share of the rows."""
    ranks = luck(rng, (rows, len(accuracies))).argsort(axis=0).argsort(axis=0)
    return (ranks < np.round(np.multiply(accuracies, rows))).astype(float)


def races(tables: Iterator[np.ndarray], growth: float = 1.25) -> dict[str, float]:
    """Later columns cost more."""
    found = []
    for scores in tables:
        (rows, arms), means = scores.shape, scores.mean(axis=0)
        race = decide(scores, np.broadcast_to(1.0 + np.arange(arms), scores.shape), MARGIN, growth)
        best, other = means.argmax(), (race.winner + 1) % arms
        wrong = means[race.winner] < means[best] - MARGIN - 1e-9 or race.status[best] == "dropped"
        paired = scores[:, race.winner] - scores[:, other]
        seen = min(race.rows[race.winner], race.rows[other])
        low, high = anytime_interval(paired[:seen], rows, arms, MARGIN)
        found.append((sum(race.rows) / scores.size, wrong, low <= paired.mean() <= high))
    bought, wrong, covered = 100 * np.array(found, float).T
    return {
        "races": len(found),
        "bought": bought.mean(),
        "se": bought.std() / len(found) ** 0.5,
        "wrong": wrong.mean(),
        "range covers": covered.mean(),
    }


def race(options, rng):
    """% of the grid bought on 14,000 rows. The dearest arm scores 75%; the rest trail by `gap`."""
    # Just past the margin is where a wrong choice is likeliest.
    settings = [(k, gap, TABLE_ROWS, 1.25) for k in TARGETS for gap in (0, 1, 1.01, 3, 10)]
    settings += [(2, 0, TABLE_ROWS, 2), (2, 3, TABLE_ROWS, 2), (2, 0, 1000, 1.25)]
    for arms, gap, rows, growth in settings:
        accuracies = [0.75 - gap / 100] * (arms - 1) + [0.75]
        tables = (table(rng, accuracies, rows) for _ in range(options.trials))
        target = TARGETS[arms].get(gap) if (rows, growth) == (TABLE_ROWS, 1.25) else None
        setting = {"arms": arms, "gap": f"{gap:g}", "rows": rows, "growth": f"{growth:g}"}
        yield setting | {"target": target} | races(tables, growth)


def real(options, rng):
    """% of the grid bought by random sixes of real models on MMLU-Pro, the better ones dearer."""
    if options.mmlu_pro:
        right = pd.read_csv(options.mmlu_pro).drop(columns=["question_id", "category"])
        right = right[right.mean().sort_values().index].to_numpy(float)
        sixes = (np.sort(rng.choice(right.shape[1], 6, False)) for _ in range(options.trials))
        yield {"target": 7} | races(rng.permutation(right[:, six]) for six in sixes)


def choice(options, rng):
    """% of full runs that choose an arm more than the margin behind, which should be under 5."""
    for arms, rows in itertools.product((2, 6), (30, 300, 3000)):
        cuts = ndtri([0.75 - 1.01 * MARGIN] * (arms - 1) + [0.75])
        chosen = [
            choose(
                MeanScore((luck(rng, (rows, arms)) < cuts) * 1.0), np.arange(arms) + 1.0, MARGIN
            ).chosen
            for _ in range(2 * options.trials)
        ]
        wrong = [arm not in (None, arms - 1) for arm in chosen]
        yield {"arms": arms, "rows": rows, "wrong": 100 * np.mean(wrong)}


def exact(options, rng):
    """% coverage of the 95% intervals for right-or-wrong scores, summed over every outcome."""

    def values(plus, minus, n):
        return np.repeat([1.0, -1.0, 0.0], [plus, minus, n - plus - minus])

    paired = functools.cache(lambda b, c, n: difference(values(b, c, n), MARGIN))
    for n in SIZES:
        found = [level(values(right, 0, n)) for right in range(n + 1)]
        yield {"interval": "score", "rows": n} | {
            p: 100 * binom.pmf(range(n + 1), n, p) @ [one.low <= p <= one.high for one in found]
            for p in ACCURACIES
        }
    for n in SIZES:
        row = {"interval": "difference", "rows": n}
        counts = np.array([(b, c, n - b - c) for b in range(n + 1) for c in range(n + 1 - b)])
        for p in ACCURACIES:
            first, second = 0.5 * p * (1 - p), 0.3 * p * (1 - p)
            chances = multinomial.pmf(counts, n, [first, second, 1 - first - second])
            likely = chances > 1e-7
            found = [paired(b, c, n) for b, c, _ in counts[likely].tolist()]
            row[p] = 100 * chances[likely] @ [f.low <= first - second <= f.high for f in found]
        yield row


def simulated(options, rng):
    """% coverage of the other 95% intervals, by accuracy."""

    def generations(n, cuts):
        return (luck(rng, (n, 6)).reshape(n, 3, 2) < cuts).mean(axis=1), {}

    def partial(n, cuts):
        # The chance of being right, given the luck: continuous, and skewed near 0 and 1.
        return ndtr(2**0.5 * cuts - luck(rng, (n, 2))), {}

    def clustered(n, cuts):
        clusters = rng.integers(0, 30, n) if n > 30 else np.arange(n) // 3
        drawn = 0.3**0.5 * luck(rng, (30, 2), 0.5)[clusters] + 0.7**0.5 * luck(rng, (n, 2))
        return (drawn < cuts) * 1.0, {"clusters": clusters}

    def judged(n, cuts):
        true = luck(rng, (10 * n, 2)) < cuts
        judge = np.where(true, rng.random(true.shape) > 0.02, rng.random(true.shape) < [0.2, 0.1])
        return judge * 1.0, {"grades": np.where(np.arange(10 * n)[:, None] < n, true, np.nan)}

    def covers(draw, n, p):
        truths = np.array([p, p - 0.2 * p * (1 - p)])
        scores, more = draw(n, ndtri(truths))
        grades = more.pop("grades", None)
        own, paired = (None, None) if grades is None else (grades[:, 0], -np.diff(grades)[:, 0])
        found = [
            (level(scores[:, 0], grades=own, **more), p),
            (
                difference(-np.diff(scores)[:, 0], MARGIN, grades=paired, **more),
                -np.diff(truths)[0],
            ),
        ]
        return [interval.low <= truth <= interval.high for interval, truth in found]

    def priced(n, p):
        scores = (rng.random(n) < p) * 1.0
        found = cost_per_correct(rng.lognormal(-0.125, 0.5, n), scores)
        return found.low <= 1 / p <= found.high if scores.any() else np.nan

    trials = range(4 * options.trials)
    for draw, n in itertools.product((generations, partial, clustered, judged), SIZES):
        shares = {p: 100 * np.mean([covers(draw, n, p) for _ in trials], 0) for p in ACCURACIES}
        for index, name in enumerate(("score", "difference")):
            label = {"interval": f"{name}, {draw.__name__}", "rows": n}
            yield label | {p: share[index] for p, share in shares.items()}
    for n in SIZES:
        shares = {p: 100 * np.nanmean([priced(n, p) for _ in trials]) for p in ACCURACIES}
        yield {"interval": "cost of a right answer", "rows": n} | shares


def classified(rng, rows, recalls, alarms, classes=3):
    """Truths, of which 2% are class 0, and the answers of arms that err on much the same rows."""
    truths = np.where(rng.random(rows) < RARE, 0, rng.integers(1, classes, rows))[:, None]
    draws = ndtr(luck(rng, (rows, len(recalls))))
    other = np.where(draws > 0.9, truths % (classes - 1) + 1, truths)
    said = np.where(truths == 0, draws > recalls, np.where(draws < alarms, 0, other))
    return truths[:, 0], said.T[:, :, None]


def metrics(options, rng):
    """% coverage of each metric's 95% intervals with a 2% class, at worst over the arms."""
    kinds = {"macro_f1": None, "balanced_accuracy": None, "f1": 0, "recall": 0, "precision": 0}
    arms = [
        ((0.9, 0.7), (0.002, 0.01), 3),
        ((0.5, 0.5), (0.01, 0.01), 2),
        ((0.98, 0.1), (0.05, 0.001), 2),
        ((0.8, 0.6), (0.005, 0.002), 10),
    ]
    populations = [classified(rng, 1_000_000, *setting) for setting in arms]
    for (kind, only), rows in itertools.product(kinds.items(), (300, 1000, 3000)):
        covered = []
        for setting, (truths, said) in zip(arms, populations, strict=True):
            true = [ClassMetric(kind, truths, said, only).value(own) for own in said]
            hits = []
            for _ in range(2 * options.trials):
                measure = ClassMetric(kind, *classified(rng, rows, *setting), only)
                found = measure.level(0), measure.level(1), measure.difference(0, 1, MARGIN)
                wanted = zip(found, (*true, true[0] - true[1]), strict=True)
                hits.append([one.low <= value <= one.high for one, value in wanted])
            covered.append(100 * np.mean(hits, axis=0))
        worst = np.min(covered, axis=0)
        yield {"metric": kind, "rows": rows, "score": worst[:2].min(), "difference": worst[2]}


def shares(options, rng):
    """% coverage of `estimate` for a 2% class on 10,000 rows, by how much of it the model finds."""
    for labels, alarms in itertools.product((300, 1000), (0, 0.002, 0.01)):
        row = {"labels": labels, "false alarms (%)": 100 * alarms}
        for recall in (0, 0.3, 0.5, 0.6, 0.8, 0.95, 1):
            hits = []
            for _ in range(2 * options.trials):
                true = rng.random(10_000) < RARE
                said = rng.random(len(true)) < np.where(true, recall, alarms)
                people = np.where(np.arange(len(true)) < labels, true, np.nan)
                found = level(said * 1.0, grades=people)
                hits.append(found.low <= RARE <= found.high)
            row[recall] = 100 * np.mean(hits)
        yield row


CHECKS = {
    check.__name__: check for check in (race, real, choice, exact, simulated, metrics, shares)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.calibration.comparisons")
    parser.add_argument("mmlu_pro", nargs="?", type=Path, help="a 0/1 column for each real model")
    parser.add_argument("--trials", type=int, default=500, help="races for each setting")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    options = parser.parse_args()
    print("Arms are simulated, except in `real`.")
    for name in options.only:
        rows = pd.DataFrame(CHECKS[name](options, np.random.default_rng(options.seed)))
        shown = rows.to_string(index=False, na_rep="", float_format="{:.1f}".format)
        print(f"\n{name}: {CHECKS[name].__doc__}")
        print(shown if len(rows) else "Needs the MMLU-Pro file.", flush=True)
    print(f"\n{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
