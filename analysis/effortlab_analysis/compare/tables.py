"""The tables of a comparison's scores, prices and differences. Scores are fractions."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from effortlab_analysis.compare.choice import Choice, choose, on_frontier
from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.estimates import Interval, cost_per_correct, level
from effortlab_analysis.compare.race import anytime_interval
from effortlab_analysis.report.document import Table
from effortlab_analysis.stats.means import Floats

FEWEST_GRADES = 30
"""With fewer, correcting a judge would add more error than it takes away."""
MOST_GROUPS = 50
_POINTS = ("score", "mean", "se", "ci_low", "ci_high")
_FLAGS = ["invalid", "rejected", "unreadable"]
_TOKENS = ["output_tokens", "reasoning_tokens"]


def choice_of(comparison: Comparison) -> Choice:
    rows = np.flatnonzero(comparison.used[:, 0])
    return choose(
        comparison.grid("score")[rows],
        comparison.grid("cost_usd")[rows].mean(axis=0),
        comparison.settings["margin"],
        comparison.clusters(rows),
        _grades(comparison, rows),
    )


def _grades(comparison: Comparison, rows: np.ndarray) -> Floats | None:
    """People's grades, on the rows where they graded every answer of every arm."""
    if comparison.grades.empty:
        return None
    cells = comparison.grades.groupby(["row", "arm"])["grade"].agg(["mean", "size"]).reset_index()
    cells = cells[cells["size"] == comparison.answers["generation"].max()]
    grades = np.full(comparison.used.shape, np.nan)
    grades[cells["row"], cells["arm"]] = cells["mean"]
    grades = grades[rows]
    whole = ~np.isnan(grades).any(axis=1)
    return np.where(whole[:, None], grades, np.nan) if whole.sum() >= FEWEST_GRADES else None


def graded_rows(comparison: Comparison) -> int:
    """How many rows' grades correct the judge."""
    grades = _grades(comparison, np.flatnonzero(comparison.used[:, 0]))
    return 0 if grades is None else int((~np.isnan(grades[:, 0])).sum())


def arm_scores(comparison: Comparison, choice: Choice | None) -> pd.DataFrame:
    """Tabulate each arm's score, price and speed. Without a `choice` there are no intervals."""
    by_arm, used = comparison.counted.groupby("arm"), comparison.used
    # Summed exactly, so that the order in which DuckDB gave the answers changes no digit.
    spent = by_arm["cost_usd"].agg(math.fsum)
    mean_usd = spent / by_arm.size()
    table = comparison.arms.assign(rows=used.sum(axis=0)).join(by_arm[_FLAGS].sum())
    table["failure_rate"] = table[_FLAGS].sum(axis=1) / by_arm.size()
    if choice:
        levels = choice.levels
    else:
        scores = comparison.grid("score")
        if comparison.settings.get("race"):
            scores = np.nan_to_num(scores)
        levels = tuple(Interval(mean) for mean in np.mean(scores, axis=0, where=used))
    table = table.assign(**_columns(levels, "score")).drop(columns="se")
    table["usd_per_1000"] = 1000 * mean_usd
    race = comparison.race if comparison.settings.get("race") else None
    table["chosen"] = table.index == (choice.chosen if choice else race and race.winner)
    if choice:
        table["frontier"] = on_frontier(table["score"].to_numpy(), np.asarray(mean_usd, np.float64))
        rows = np.flatnonzero(used[:, 0])
        costs, scores = (comparison.grid(name)[rows].T for name in ("cost_usd", "score"))
        clusters = comparison.clusters(rows)
        each = [cost_per_correct(*pair, clusters) for pair in zip(costs, scores, strict=True)]
        for suffix, part in (("", "mean"), ("_low", "low"), ("_high", "high")):
            table[f"usd_per_1000_correct{suffix}"] = [1000 * getattr(one, part) for one in each]
    if race:
        table["fate"] = race.status
    table["cost_usd"] = spent
    table[_TOKENS] = by_arm[_TOKENS].mean().astype(float)
    for name, share in (("median_seconds", 0.5), ("p95_seconds", 0.95)):
        table[name] = by_arm["seconds"].quantile(share).astype(float)
    return table


def scores_table(scores: pd.DataFrame, how_to_read: str) -> Table:
    shown = {
        "arm": "Arm",
        "rows": "Rows",
        "score": "Score (%)",
        "ci_low..ci_high": "95% interval",
        "failure_rate": "No answer",
        "usd_per_1000": "$ per 1,000",
        "fate": "Fate",
        "chosen": "Chosen",
    }
    filled = {name for name in scores if scores[name].notna().any()}
    if "fate" in filled or "score" not in filled:
        filled.remove("chosen")
    return Table(
        "arm_scores",
        "Each arm",
        how_to_read,
        scores,
        {name: heading for name, heading in shown.items() if name.split("..")[0] in filled},
        decimals={"score": 1, "ci_low": 1, "usd_per_1000": 3},
        percent=["failure_rate"],
        page=_in_points(scores),
    )


def usage_table(scores: pd.DataFrame) -> Table:
    shown = {
        "arm": "Arm",
        "output_tokens": "Output tokens",
        "reasoning_tokens": "Of which reasoning",
        "median_seconds": "Median seconds",
        "p95_seconds": "95th percentile",
    }
    if "usd_per_1000_correct" in scores:
        shown["usd_per_1000_correct"] = "$ per 1,000 right"
        shown["usd_per_1000_correct_low..usd_per_1000_correct_high"] = "95% interval"
    columns = [part for name in shown for part in name.split("..")]
    return Table(
        "usage",
        "What an answer takes",
        "Re-asks are included, and an answer from the cache counts at the price first paid. "
        "Answers by Batch have no time. A dash is unknown, not zero.",
        scores[columns],
        shown,
        decimals={name: 3 if "usd" in name else 0 if "tokens" in name else 2 for name in columns},
    )


def contrasts_table(comparison: Comparison, choice: Choice) -> Table:
    names = comparison.names
    rows = pd.DataFrame(
        {
            "arm": [names[arm] for arm, _ in choice.pairs],
            "baseline": [names[baseline] for _, baseline in choice.pairs],
            "rows": choice.rows,
            **_columns(list(choice.pairs.values()), "mean"),
            "p": [pair.p for pair in choice.pairs.values()],
            "p_holm": choice.p_holm,
            "p_equivalent_holm": choice.p_equivalent_holm,
            "decision": list(choice.decisions.values()),
        }
    )
    focus = names[choice.best if choice.chosen is None else choice.chosen]
    with_focus = (rows["arm"] == focus) | (rows["baseline"] == focus)
    return Table(
        "contrasts",
        "Paired differences",
        "The arm's score less the baseline's on the same rows, in points. Decisions use Holm's "
        "correction over all pairs, and the intervals do not. Equivalent means shown to differ by "
        "less than the margin either way."
        + ("" if with_focus.all() else f" The CSV file also has the pairs without {focus}."),
        rows,
        {
            "arm": "Arm",
            "baseline": "Baseline",
            "mean": "Difference",
            "ci_low..ci_high": "95% interval",
            "p_holm": "Holm p",
            "decision": "Decision",
        },
        decimals={"mean": 1, "ci_low": 1},
        page=_in_points(rows[with_focus]),
    )


def race_contrasts_table(comparison: Comparison) -> Table:
    """Each other arm against the winner, or against the first arm that is still racing."""
    names, race, scores = comparison.names, comparison.race, comparison.race_scores
    baseline = race.status.index("racing") if race.winner is None else race.winner
    bought, rows = race.history[-1].rows, []
    for arm in (arm for arm in range(len(names)) if arm != baseline):
        paired = (scores[:, arm] - scores[:, baseline])[: min(bought[arm], bought[baseline])]
        low, high = anytime_interval(paired, len(scores), len(names), comparison.settings["margin"])
        rows.append(
            {"arm": names[arm], "baseline": names[baseline], "rows": len(paired)}
            | {"mean": paired.mean(), "se": np.nan, "ci_low": low, "ci_high": high}
            | {"p": np.nan, "p_holm": np.nan, "decision": race.status[arm]}
        )
    table = pd.DataFrame(rows)
    return Table(
        "contrasts",
        "Differences when the race stopped",
        "In points, on the rows that both arms answered. Stopping early exaggerates a difference, "
        "so go by the range. It holds the whole table's difference for every pair at once with "
        "95% confidence, which is a stronger claim than the race needs, so it may pass the margin.",
        table,
        {"arm": "Arm", "baseline": "Baseline", "rows": "Rows", "mean": "Difference"}
        | {"ci_low..ci_high": "Range", "decision": "The arm's fate"},
        decimals={"mean": 1, "ci_low": 1},
        page=_in_points(table),
    )


def race_rounds(comparison: Comparison) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (number, *arm)
            for number, after in enumerate(comparison.race.history, start=1)
            for arm in zip(comparison.names, after.rows, after.scores, after.status, strict=True)
        ],
        columns=["round", "arm", "rows", "score", "status"],
    )


def groups_table(comparison: Comparison) -> Table | None:
    scores, raced, rows = comparison.grid("score"), comparison.settings["race"], []
    for column, values in comparison.groups.fillna("").replace("", "(empty)").items():
        common = values.value_counts().index[:MOST_GROUPS]
        grouped = pd.DataFrame({"value": values.where(values.isin(common), "(other)")})
        for value, members in grouped.groupby("value").indices.items():
            for arm, name in enumerate(comparison.names):
                own = np.asarray(members)[comparison.used[members, arm]]
                if len(own):
                    found = level(np.nan_to_num(scores[own, arm]), comparison.clusters(own))
                    bounds = [np.nan] * 2 if raced else found.bounds
                    rows.append((column, value, name, len(own), found.mean, *bounds))
    if not rows:
        return None
    table = pd.DataFrame(rows, columns=["by", "value", "arm", "rows", "score", "ci_low", "ci_high"])
    key = {name: f"arm_{position}" for position, name in enumerate(comparison.names)}
    page = _in_points(table).pivot(index=["by", "value"], columns="arm", values="score")
    page = page.rename(columns=key).assign(rows=table.groupby(["by", "value"])["rows"].min())
    return Table(
        "by_group",
        "Score by group (%)",
        "Among many groups some will stand out by chance, so treat a pattern as a lead to test. "
        + ("The arms answered different rows." if raced else "The CSV file has intervals."),
        table,
        {"by": "Column", "value": "Value", "rows": "Rows"} | {k: n for n, k in key.items()},
        decimals=dict.fromkeys(key.values(), 1),
        page=page.reset_index(),
    )


def judge_table(comparison: Comparison) -> Table | None:
    both = comparison.grades.merge(comparison.answers, on=["row", "arm", "generation"])
    both = both[both["score"].notna() & both["answer"].notna()]
    rows = []
    for arm, own in both.groupby("arm"):
        people, judge = own["grade"], own["score"]
        agreed = np.isclose(people, judge).mean()
        by_luck = sum(np.isclose(people, g).mean() * (judge == g).mean() for g in judge.unique())
        kappa = (agreed - by_luck) / (1 - by_luck) if by_luck < 1 else np.nan
        rows.append((comparison.arms["arm"][arm], len(own), agreed, kappa, (judge - people).mean()))
    if not rows:
        return None
    return Table(
        "judge",
        "The judge against people's grades",
        "Cohen's kappa is 0 for agreement by luck and 1 for full agreement. Leniency is how much "
        "higher the judge grades than people do.",
        pd.DataFrame(rows, columns=["arm", "graded", "agreement", "kappa", "leniency"]),
        {name: name.capitalize() for name in ("arm", "graded", "agreement", "kappa", "leniency")},
        percent=["agreement", "leniency"],
    )


def agreement_table(comparison: Comparison, answers: np.ndarray) -> Table:
    """Tabulate how often each two arms give the same answer.

    `answers` has a code for each row and arm, which is negative where there is no answer.
    """
    names, rows = comparison.names, []
    for baseline, arm in itertools.combinations(range(len(names)), 2):
        both = np.flatnonzero(comparison.used[:, arm] & comparison.used[:, baseline])
        first, second = answers[both, arm], answers[both, baseline]
        found = level(((first == second) & (first >= 0)) * 1.0, comparison.clusters(both))
        rows.append((names[arm], names[baseline], len(both), found.mean, *found.bounds))
    table = pd.DataFrame(rows, columns=["arm", "baseline", "rows", "score", "ci_low", "ci_high"])
    return Table(
        "agreement",
        "How often two arms give the same answer",
        "Answers are compared after normalising, and by their first generation. Agreeing is not "
        "being right.",
        table.rename(columns={"score": "agreement"}),
        {"arm": "Arm", "baseline": "With", "score": "Agreement (%)"}
        | {"ci_low..ci_high": "95% interval"},
        decimals={"score": 1, "ci_low": 1},
        page=_in_points(table),
    )


def _columns(intervals: Sequence[Interval], name: str) -> dict[str, list[float]]:
    parts = {name: "mean", "se": "se", "ci_low": "low", "ci_high": "high"}
    return {column: [getattr(one, part) for one in intervals] for column, part in parts.items()}


def _in_points(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: 100 * table[name] for name in _POINTS if name in table})
