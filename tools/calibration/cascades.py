"""What a cascade saves on real models' answers, beside BARGAIN, and how often its promise fails.

Usage: python -m tools.calibration.cascades FOLDER [--draws 20] [--tables 1000]

FOLDER holds Zellinger and Thomson's recorded answers: mmlu.csv, medmcqa.csv and prices.csv. The
comparison with BARGAIN needs `pip install bargain`. The tables for the promise are simulated.
"""

import argparse
import functools
import itertools
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from effortlab_analysis.cascade.lots import PILOT_SIZES, Goal, Lot, advance, begin
from effortlab_analysis.cascade.replies import log_odds
from effortlab_analysis.cascade.routing import DRAW
from effortlab_analysis.cascade.rule import UNUSABLE, Replies, stops

ROWS = 50_000


def play(table: Replies, goal: Goal, distinct: int | None = None):
    """Run a cascade on a table in drawn order. Returns its final answers, its bill and its lot."""
    rows = len(table.answers)
    lot = Lot(name="", number=0, rows=rows, present=rows, distinct=distinct or rows)
    asked, final = np.zeros(table.answers.shape, bool), table.answers[:, goal.reference].copy()
    begin(lot, goal)
    while lot.stage in ("pilot", "audit"):
        asked[: lot.upto, lot.steps] = True
        advance(lot, goal, lambda first, last, steps: table.take(slice(first, last), steps))
    if lot.stage == "reference":
        asked[:, goal.reference] = True
        return final, table.usd[asked].sum(), lot
    rest = table.take(slice(lot.drawn, None), lot.rule.steps)
    chain = np.array([*lot.rule.steps, goal.reference])
    stop = stops(lot.rule.doubts(rest)[0], lot.threshold)
    asked[lot.drawn :, chain] = stop[:, None] >= np.arange(len(chain))
    answerers = chain[lot.rule.answerers(rest, lot.threshold)]
    final[lot.drawn :] = table.answers[np.arange(lot.drawn, rows), answerers]
    return final, table.usd[asked].sum(), lot


def replies_of(answers, odds, usd, input_tokens, rng):
    sureness = np.stack([odds, np.full(answers.shape, np.nan)], axis=-1)
    return Replies(answers, sureness, usd, input_tokens, rng.random(answers.shape))


def recorded(folder: Path, task: str):
    """The models' names, their replies, and each question's truth."""
    long = pd.read_csv(folder / f"{task}.csv", keep_default_na=False)
    long = long.merge(pd.read_csv(folder / "prices.csv"))
    letters = dict(zip("ABCD", range(4), strict=True))
    long = long.assign(
        answer=long["reply"].str.strip(". ").map(letters).fillna(4).astype(int),
        log_odds=log_odds(long["logprob"].to_numpy()),
        usd=(long.input_tokens * long.input_usd + long.output_tokens * long.output_usd) / 1e6,
        input_tokens=long["input_tokens"].astype(float),
    )
    parts = ("answer", "log_odds", "usd", "input_tokens")
    wide = [long.pivot(index="row", columns="model", values=part) for part in parts]
    truth = long.groupby("row")["truth"].first().map(letters).to_numpy()
    replies = replies_of(*(part.to_numpy() for part in wide), np.random.default_rng(0))
    return list(wide[0].columns), replies, truth


def bargain(table: Replies, goal: Goal, proxy: int, seed: int):
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    answers, reference = table.answers, goal.reference

    class Cheap(Proxy):
        def proxy_func(self, row):
            return answers[row, proxy], table.sureness[row, proxy, 0]

    class Dear(Oracle):
        def oracle_func(self, row, given):
            return given == answers[row, reference], answers[row, reference]

    method = BARGAIN_A(Cheap(False), Dear(False), goal.agreement, 0.05, verbose=False, seed=seed)
    final, asked = method.process(np.arange(len(answers)), True)
    return np.array(final), table.usd[:, proxy].sum() + table.usd[asked, reference].sum()


def savings(folder: Path, draws: int, peer_draws: int) -> pd.DataFrame:
    """Each draw learns on 400 questions, and fills its table from the others."""
    found = []
    for task in ("mmlu", "medmcqa"):
        names, replies, truth = recorded(folder, task)
        prices = replies.usd.mean(axis=0)
        settings = itertools.product(("gpt-4o", "llama3.1-405b"), (0.95, 0.9), range(draws))
        for name, agreement, seed in settings:
            reference, rng = names.index(name), np.random.default_rng(seed)
            goal = Goal(
                agreement, reference, np.flatnonzero(prices < prices[reference] / 2).tolist()
            )
            pilot, others = np.split(rng.permutation(len(truth)), [PILOT_SIZES[-1]])
            rows = np.concatenate([pilot, rng.choice(others, ROWS - len(pilot))])
            table, own = replies.take(rows), replies.answers[rows, reference]
            tried = {"effortlab": play(table, goal)[:2]}
            for proxy in goal.others if seed < peer_draws else ():
                tried[f"BARGAIN {names[proxy]}"] = bargain(table, goal, proxy, seed)
            found += [
                {
                    "agreement": agreement,
                    "task": task,
                    "reference": name,
                    "method": method,
                    "price": usd / table.usd[:, reference].sum(),
                    "missed": np.mean(final == own) < agreement,
                    "accuracy_change": np.mean(final == truth[rows]) - np.mean(own == truth[rows]),
                }
                for method, (final, usd) in tried.items()
            ]
    means = pd.DataFrame(found).groupby(["agreement", "task", "reference", "method"]).mean()
    means = means.reset_index().assign(tool=lambda rows: rows["method"].str.split().str[0])
    # BARGAIN is given its best cheap model in hindsight.
    setting = ["agreement", "tool", "task", "reference"]
    return means.loc[means.groupby(setting)["price"].idxmin()].set_index(setting)


def simulated(kind: str, rows: int, rng: np.random.Generator) -> tuple[Replies, int]:
    """A table for two cheap steps and a reference, in drawn order, and its distinct rows."""
    distinct = rows // 5 if kind == "repeated rows" else rows
    shares = [0.96, 0.02, 0.02] if kind == "rare classes" else [0.4, 0.3, 0.3]
    truth, hardness = rng.choice(3, distinct, p=shares), rng.normal(size=distinct)
    skill = np.array([-1, -0.6, 9] if kind == "nothing pays" else [1.2, 1.8, 9])
    skill[2] = 2.2 if kind == "random reference" else skill[2]
    margin = skill - hardness[:, None] + rng.normal(size=(distinct, 3)) * 0.7
    answers = np.where(margin > 0, truth[:, None], (truth[:, None] + 1) % 3)
    odds = margin + rng.normal(size=margin.shape)
    if kind == "rare classes":
        answers[:, :2] = np.where(rng.random((distinct, 2)) < 0.7, 0, answers[:, :2])
    if kind == "useless confidence":
        odds = rng.normal(size=margin.shape)
    if kind == "no confidence":
        odds = odds * np.nan
    if kind == "misleading confidence":  # A small group, which a pilot may miss, is sure and wrong.
        sure = rng.random(distinct) < 0.015
        answers[sure, :2], odds[sure] = (truth[sure, None] + 1) % 3, 8
    if kind == "unusable replies":
        answers[:, :2][rng.random((distinct, 2)) < 0.2] = UNUSABLE
    tokens = np.repeat(rng.lognormal(5, 0.5, (distinct, 1)), 3, axis=1)
    prices = [0.5, 0.7, 1] if kind == "nothing pays" else [0.05, 0.2, 1]
    table = replies_of(answers, odds, tokens * prices, tokens, rng)
    if kind == "repeated rows":  # A few rows make up much of the table.
        copies = rng.pareto(1.5, distinct) + 0.1
        chosen = rng.choice(distinct, rows, p=copies / copies.sum())
        return table.take(chosen), len(set(chosen))
    if kind == "sorted rows":
        table = table.take(np.argsort(hardness))
    return table.take(drawn_order(rows)), rows


@functools.cache
def drawn_order(rows: int):
    """The order in which a run draws rows whose ids are their line numbers."""
    query = f"SELECT id FROM range($rows) AS lines(id) ORDER BY {DRAW}"
    return duckdb.execute(query, {"rows": rows, "seed": "0 0"}).fetchnumpy()["id"]


KINDS = (
    "plain",
    "useless confidence",
    "no confidence",
    "misleading confidence",
    "rare classes",
    "sorted rows",
    "repeated rows",
    "random reference",
    "unusable replies",
    "nothing pays",
)


def promise(kind: str, tables: int, rows: int) -> dict[str, float]:
    goal, missed, prices = Goal(0.98 if kind == "rare classes" else 0.95, 2, [0, 1]), 0, []
    for seed in range(tables):
        table, distinct = simulated(kind, rows, np.random.default_rng([KINDS.index(kind), seed]))
        final, usd, _ = play(table, goal, distinct)
        missed += np.mean(final == table.answers[:, 2]) < goal.agreement - 1e-12
        prices.append(usd / table.usd[:, 2].sum())
    return {"missed": missed / tables, "price": np.mean(prices), "highest_price": max(prices)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=20, help="of each recorded table")
    parser.add_argument("--peer-draws", type=int, default=2, help="of those, with BARGAIN")
    parser.add_argument("--tables", type=int, default=1000, help="simulated, of each kind")
    parser.add_argument("--rows", type=int, default=ROWS, help="in a simulated table")
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.draws:
            found = savings(options.folder, options.draws, options.peer_draws)
            print("Recorded answers", found.round(3).to_string(), sep="\n")
            print(found.groupby(["agreement", "tool"]).mean(numeric_only=True).round(3))
        if options.tables:
            found = {kind: promise(kind, options.tables, options.rows) for kind in KINDS}
            print("Simulated tables", pd.DataFrame(found).T.round(3), sep="\n")


if __name__ == "__main__":
    main()
