"""The tables of a comparison's scores, prices and differences. Scores are fractions."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from effortlab_analysis.compare.choice import Choice, Decision, on_frontier
from effortlab_analysis.compare.data import Comparison, mean_of_known
from effortlab_analysis.compare.estimates import Interval, cost_per_correct, level
from effortlab_analysis.compare.race import anytime_interval
from effortlab_analysis.report.document import Table

MOST_GROUPS = 50
_POINTS = ("score", "mean", "se", "ci_low", "ci_high")
_FLAGS = ["invalid", "rejected", "unreadable"]
_TOKENS = ["output_tokens", "reasoning_tokens"]


def arm_scores(comparison: Comparison, choice: Choice | None, decision: Decision) -> pd.DataFrame:
    """Tabulate each arm's score, price and speed. Without a `choice` there are no intervals."""
    by_arm, used = comparison.counted.groupby("arm"), comparison.used
    # Summed exactly, so that the order in which DuckDB gave the answers changes no digit.
    mean_usd = by_arm["price_usd"].agg(math.fsum) / by_arm.size()
    billed = by_arm["cost_usd"].agg(lambda own: math.fsum(own.dropna()))
    billed = billed.where(by_arm["cost_usd"].count() > 0)
    table = comparison.arms.assign(rows=used.sum(axis=0)).join(by_arm[_FLAGS].sum())
    table["failure_rate"] = table[_FLAGS].sum(axis=1) / by_arm.size()
    scores = comparison.grid("score")
    means = mean_of_known(np.where(used, scores, np.nan), 0)
    levels = choice.levels if choice else tuple(map(Interval, means))
    table = table.assign(**_columns(levels, "score")).drop(columns="se")
    if comparison.metric != "score":
        table["accuracy"] = means
    table["usd_per_1000"] = 1000 * mean_usd
    table["chosen"] = table.index == decision.chosen
    if choice:
        table["frontier"] = on_frontier(table["score"].to_numpy(), np.asarray(mean_usd, np.float64))
        rows, prices = np.flatnonzero(used[:, 0]), comparison.grid("price_usd")
        each = [
            cost_per_correct(prices[rows, arm], scores[rows, arm], comparison.clusters(rows, arm))
            for arm in table.index
        ]
        for suffix, part in (("", "mean"), ("_low", "low"), ("_high", "high")):
            table[f"usd_per_1000_correct{suffix}"] = [1000 * getattr(one, part) for one in each]
    if comparison.settings.get("race"):
        table["fate"] = comparison.race.status
    table["cost_usd"] = billed
    table[_TOKENS] = by_arm[_TOKENS].mean().astype(float)
    for name, share in (("median_seconds", 0.5), ("p95_seconds", 0.95)):
        table[name] = by_arm["seconds"].quantile(share).astype(float)
    table["billed_per_1000"] = 1000 * billed / by_arm["cost_usd"].count()
    table["delivery"] = by_arm["by_batch"].mean().map({0: "live", 1: "Batch"}).fillna("both")
    table["gate"] = decision.gates
    return table


def scores_table(scores: pd.DataFrame, measure: str, how_to_read: str) -> Table:
    shown = {
        "arm": "Arm",
        "rows": "Rows",
        "score": f"{measure[0].upper()}{measure[1:]} (%)",
        "ci_low..ci_high": "95% interval",
        "accuracy": "Accuracy",
        "failure_rate": "No answer",
        "unreadable": "Unreadable",
        "usd_per_1000": "$ per 1,000",
        "billed_per_1000": "As billed",
        "fate": "Fate",
        "chosen": "Chosen",
    }
    filled = {name for name in scores if scores[name].notna().any()}
    if "fate" in filled or "score" not in filled:
        filled.remove("chosen")
    if not scores["unreadable"].any():
        filled.remove("unreadable")
    return Table(
        "arm_scores",
        "Each arm",
        how_to_read,
        scores,
        {name: heading for name, heading in shown.items() if name.split("..")[0] in filled},
        decimals={"score": 1, "ci_low": 1, "usd_per_1000": 3, "billed_per_1000": 3},
        percent=["failure_rate", "accuracy"],
        page=_in_points(scores),
    )


def usage_table(scores: pd.DataFrame) -> Table:
    shown = {
        "arm": "Arm",
        "delivery": "Delivery",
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
        "Re-asks are included. Answers by Batch have no time. A dash is unknown, not zero.",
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
    bought, rows, (least, most) = race.history[-1].rows, [], comparison.race_bounds
    rules = len(scores), len(names), comparison.settings["margin"]
    for arm in (arm for arm in range(len(names)) if arm != baseline):
        paired = (scores[:, arm] - scores[:, baseline])[: min(bought[arm], bought[baseline])]
        low = anytime_interval((least[:, arm] - most[:, baseline])[: len(paired)], *rules)[0]
        high = anytime_interval((most[:, arm] - least[:, baseline])[: len(paired)], *rules)[1]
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
    graded = comparison.used & ~np.isnan(scores)
    for column, values in comparison.groups.fillna("").replace("", "(empty)").items():
        common = values.value_counts().index[:MOST_GROUPS]
        grouped = pd.DataFrame({"value": values.where(values.isin(common), "(other)")})
        for value, members in grouped.groupby("value").indices.items():
            for arm, name in enumerate(comparison.names):
                own = np.asarray(members)[graded[members, arm]]
                if len(own):
                    found = level(scores[own, arm], comparison.clusters(own, arm))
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
        f"{'Score' if comparison.metric == 'score' else 'Accuracy'} by group (%)",
        "Among many groups some will stand out by chance, so treat a pattern as a lead to test. "
        + ("The arms answered different rows." if raced else "The CSV file has intervals."),
        table,
        {"by": "Column", "value": "Value", "rows": "Rows"} | {k: n for n, k in key.items()},
        decimals=dict.fromkeys(key.values(), 1),
        page=page.reset_index(),
    )


def fields_table(comparison: Comparison) -> Table | None:
    """Tabulate each arm's score on each of several fields."""
    raced, rows = comparison.settings.get("race"), []
    for field, own in comparison.fields.items():
        scores, unreadable = own.grid("score"), own.answers.loc[comparison.counted.index]
        unreadable = unreadable.groupby("arm")[["unreadable"]].sum()
        for arm, name in enumerate(comparison.names):
            if len(used := np.flatnonzero(comparison.used[:, arm] & ~np.isnan(scores[:, arm]))):
                found = level(scores[used, arm], comparison.clusters(used, arm))
                figures = found.mean, *([np.nan] * 2 if raced else found.bounds)
                rows.append(
                    (field, own.scorer.name, name, len(used), *figures, unreadable.iat[arm, 0])
                )
    if not rows:
        return None
    columns = ["field", "scorer", "arm", "rows", "score", "ci_low", "ci_high", "unreadable"]
    table = pd.DataFrame(rows, columns=columns)
    return Table(
        "field_scores",
        "Each field",
        "A field is scored on the rows that have its truth.",
        table,
        {"field": "Field", "arm": "Arm", "rows": "Rows", "score": "Score (%)"}
        | ({} if raced else {"ci_low..ci_high": "95% interval"})
        | {"unreadable": "Unreadable"},
        decimals={"score": 1, "ci_low": 1},
        page=_in_points(table),
    )


def judge_table(comparison: Comparison) -> Table | None:
    both = comparison.grades.merge(comparison.answers).drop_duplicates(["arm", "purchase"])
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
        agreed = (first == second) & (first >= 0)
        found = level(agreed * 1.0, comparison.clusters(both, arm, baseline))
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
