"""A comparison as the store holds it, with every answer scored and priced."""

import hashlib
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from effortlab_analysis.compare import evidence
from effortlab_analysis.compare.estimates import Codes
from effortlab_analysis.compare.queries import answers_query, read_rows
from effortlab_analysis.compare.race import Race, decide
from effortlab_analysis.compare.scorers import Scorer
from effortlab_analysis.compare.targets import LONGEST_SHOWN, Functions, Target, scored_parts
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.contrasts import arm_name
from effortlab_analysis.report.record import RunRecord, load_record
from effortlab_analysis.stats.means import Floats

_BATCH_ROWS = 20_000
_NOT_SET: dict[str, Any] = {"scorer": "exact", "margin": 0.01}


@dataclass(frozen=True)
class Comparison:
    """The arms, rows and scored answers of one run."""

    record: RunRecord
    settings: Mapping[str, Any]
    """The `[compare]` table."""
    targets: Sequence[Target]
    """What is scored: one thing, or each of `fields`."""
    arms: pd.DataFrame
    """arm, model, effort and variant, in the manifest's order."""
    rows: pd.DataFrame
    """id, truth (as the scorer reads it) and cluster, in the input's order."""
    groups: pd.DataFrame
    """Each row's value of each `by` column."""
    answers: pd.DataFrame
    """row and arm (positions), generation, purchase, answer, score and what it took.

    `settled` is false while the answer or its grade is to come. The flags `invalid`, `rejected`
    and `unreadable` say why there is no answer, and `ungraded` that the judge gave no grade.
    `doubt` is how much more it would score if what is unreadable were right. `price_usd` is its
    stand-alone price, which is the arm's mean where `uncounted`, and `cost_usd` what was billed.
    `excerpt` is the end of an unreadable reply.
    """
    grades: pd.DataFrame
    """What people gave to answers that still stand: row, arm, generation and grade."""
    lapsed_grades: int = 0
    """How many more they gave to answers that have been replaced."""
    fields: Mapping[str, "Comparison"] = field(default_factory=dict)
    """With `fields`, the same run as each of them alone would score it."""

    @property
    def names(self) -> list[str]:
        return list(self.arms["arm"])

    @property
    def scorer(self) -> Scorer:
        return self.targets[0].scorer

    @property
    def has_truth(self) -> bool:
        return bool(self.settings.get("truth") or self.settings.get("fields"))

    @property
    def is_scored(self) -> bool:
        return self.has_truth or self.scorer.name == "judge"

    @property
    def metric(self) -> str:
        return str(self.settings.get("metric", "score"))

    @property
    def scores(self) -> pd.DataFrame:
        """Each answer with its id, arm, model, effort, variant, generation, truth and score."""
        rows = self.rows[["id", "truth"]].astype("category").take(self.answers["row"].to_numpy())
        arms = self.arms.astype("category").take(self.answers["arm"].to_numpy())
        own = self.answers[["generation", "answer", "score"]]
        return pd.concat([part.reset_index(drop=True) for part in (rows, arms, own)], axis=1)

    @cached_property
    def said(self) -> tuple[Codes, ExtensionArray]:
        """Each answer's place among the distinct answers (or -1), and those answers."""
        codes, distinct = self.answers["answer"].array.factorize()
        return codes, distinct

    @cached_property
    def purchases(self) -> evidence.Purchases:
        """For each row and arm, which purchase its first answer is."""
        first = (self.answers["generation"] == 1).to_numpy()
        row, arm, purchase = (self.answers[c].to_numpy()[first] for c in ("row", "arm", "purchase"))
        purchases = np.zeros((len(self.rows), len(self.arms)), np.uint64)
        purchases[row, arm] = purchase
        return purchases

    @cached_property
    def copies(self) -> NDArray[np.bool_]:
        """The rows that repeat another's prompts and truth, and so are no further evidence."""
        truths = [target.classes[0] for target in self.targets]
        return evidence.copies(self.purchases, truths, self.rows[["cluster", "id"]])

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        """The rows that can be scored, without their copies."""
        return (self.rows["truth"].notna().to_numpy() | (not self.has_truth)) & ~self.copies

    @cached_property
    def settled(self) -> NDArray[np.bool_]:
        """For each row and arm, whether all its answers and grades are in."""
        return np.asarray(self.grid("settled") == 1)

    def grid(self, column: str) -> Floats:
        """Average over generations, with a row for each row and a column for each arm."""
        shape = len(self.rows), len(self.arms)
        cell = self.answers["row"].to_numpy(np.intp) * shape[1] + self.answers["arm"].to_numpy()
        sums = np.bincount(cell, self.answers[column].to_numpy(float), shape[0] * shape[1])
        with np.errstate(invalid="ignore"):
            return np.asarray(sums / np.bincount(cell, minlength=len(sums))).reshape(shape)

    @cached_property
    def used(self) -> NDArray[np.bool_]:
        """The rows and arms that count: a race's own, or else the rows that every arm finished."""
        used = np.zeros(self.settled.shape, bool)
        if self.settings.get("race"):
            for arm, rows in enumerate(self.race.history[-1].rows if self.race.history else ()):
                used[self.drawn[:rows], arm] = True
        else:
            done = ~np.isnan(self.grid("score")) if self.is_scored else self.settled
            used[done.all(axis=1) & self.labelled] = True
        return used

    @cached_property
    def counted(self) -> pd.DataFrame:
        """The `answers` that are `used`."""
        used = self.used[self.answers["row"], self.answers["arm"]]
        return self.answers if used.all() else self.answers[used]

    def clusters(self, rows: NDArray[Any], *arms: int) -> Codes | None:
        """Number the clusters of these rows, or give None if each row stands alone.

        Rows are tied by the `cluster` column, and by sharing an answer of any of `arms`.
        """
        ties = [self.purchases[rows, arm] for arm in arms if self._shares_answers[arm]]
        if not self.settings.get("cluster"):
            return evidence.joined(ties) if ties else None
        codes = self._cluster_codes[rows]
        return evidence.joined([codes, *ties]) if ties else pd.factorize(codes)[0]

    @cached_property
    def _cluster_codes(self) -> Codes:
        codes, named = pd.factorize(self.rows["cluster"])
        return np.where(codes < 0, len(named) + np.arange(len(codes)), codes)

    @cached_property
    def _shares_answers(self) -> list[bool]:
        return [not pd.Index(own[self.labelled]).is_unique for own in self.purchases.T]

    @cached_property
    def tie_order(self) -> list[int]:
        """Each arm's rank in an exact tie. It goes by what is asked, and not by name or place."""
        asked = {(arm["model"], arm["effort"]): arm for arm in self.record.arms}
        keys = [
            (own["model_id"], json.dumps(own["control"]), self.purchases[:, at].min())
            for at, pair in enumerate(zip(self.arms["model"], self.arms["effort"], strict=True))
            for own in [asked[pair]]
        ]
        return [sorted(keys).index(key) for key in keys]

    @cached_property
    def drawn(self) -> Codes:
        """The labelled rows in a race's order, which their order in the input does not affect."""
        seed = self.settings.get("seed", 0)
        lots = [hashlib.sha256(f"{seed} {name}".encode()).digest() for name in self.rows["id"]]
        order = np.argsort(np.array(lots), kind="stable")
        return order[self.labelled[order]]

    @cached_property
    def race_bounds(self) -> tuple[Floats, Floats]:
        """The least and the most that each drawn row could score. NaN until it is settled."""
        known = replace(self, answers=self.answers.fillna({"score": 0})).grid("score")
        low = np.where(self.settled, known, np.nan)[self.drawn]
        return low, low + (self.grid("doubt") + self.grid("ungraded"))[self.drawn]

    @cached_property
    def race_scores(self) -> Floats:
        """Each drawn row's score. Where the judge failed, the arm's mean so far stands in."""
        scores = self.grid("score")[self.drawn]
        so_far = np.nancumsum(scores, 0) / np.maximum(np.cumsum(~np.isnan(scores), 0), 1)
        return np.clip(np.where(np.isnan(scores), so_far, scores), *self.race_bounds)

    @cached_property
    def race(self) -> Race:
        """The race, replayed on the answers so far."""
        # A mean that stands in for a price moves as answers come, and a replay must not.
        prices = np.where(self.grid("uncounted") > 0, np.nan, self.grid("price_usd"))[self.drawn]
        rules = self.settings["margin"], self.record.facts["compare"]["growth"]
        return decide(self.race_scores, prices, *rules, self.race_bounds, self.tie_order)


def mean_of_known(values: Floats, axis: int) -> Floats:
    """Average what is not NaN, giving NaN where all is."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmean(values, axis))


def load_comparison(
    con: duckdb.DuckDBPyConnection, run: str, functions: Functions | None = None
) -> Comparison:
    """Read a run and score its answers. `functions` are the user's scorers, if it names any."""
    record = load_record(con, run)
    settings = record.settings.get("compare") or _NOT_SET
    arms, parts = _arms(record, settings), scored_parts(settings)
    if len(arms) < 2 and not any(map(settings.get, ("truth", "fields", "judge"))):
        raise AnalysisError(
            f'Run "{run}" is a file of prompts with one arm and no truth, so there is nothing to '
            "analyse. Read its answers with `effortlab export`, or name a truth under [compare]."
        )
    columns = record.facts.get("compare", {})
    spelled = columns.get("fields") or {settings.get("answer"): columns.get("truth")}
    table = read_rows(con, run, [spelled[part.get("answer")] for part in parts], columns)
    targets = [Target.of(p, functions or {}, table.pop(f"truth_{n}")) for n, p in enumerate(parts)]
    rows = table[["id", "cluster"]].assign(truth=_side_by_side([t.shown for t in targets]))
    groups = table.drop(columns=["id", "cluster"])
    groups.columns = pd.Index(settings.get("by", ()))

    ids, (query, values) = pd.Index(table["id"]), answers_query(run, arms, settings, targets)
    batches = con.sql(query, params=values).to_arrow_reader(_BATCH_ROWS)
    scored = (_score(batch.to_pandas(), ids, targets, settings) for batch in batches)
    answers = pd.concat(scored, ignore_index=True)
    _fill_prices(answers)
    grades = _grades(con, run, arms, answers)
    comparison = Comparison(record, settings, targets, arms, rows, groups, answers, *grades)
    if not targets[1:]:
        return comparison
    fields = {
        str(target.field): replace(
            comparison,
            targets=[target],
            rows=rows.assign(truth=target.shown),
            answers=answers[["row", "arm", "generation"]].assign(
                **{name: answers.pop(f"{name}_{n}") for name in ("answer", "score", "unreadable")}
            ),
        )
        for n, target in enumerate(targets)
    }
    return replace(comparison, fields=fields)


def _arms(record: RunRecord, settings: Mapping[str, Any]) -> pd.DataFrame:
    variants = list(record.settings["prompts"].get("templates") or ["default"])
    judge = (settings.get("judge") or {}).get("model")
    return pd.DataFrame(
        [
            (arm_name(model, effort, variant if variants[1:] else None), model, effort, variant)
            for model, efforts in record.efforts.items()
            if model != judge
            for effort in efforts
            for variant in variants
        ],
        columns=["arm", "model", "effort", "variant"],
    )


def _score(
    batch: pd.DataFrame, ids: pd.Index, targets: Sequence[Target], settings: Mapping[str, Any]
) -> pd.DataFrame:
    """Score a batch of answers. With several fields, an answer's score is their mean."""
    rows = ids.get_indexer(pd.Index(batch.pop("id")))
    settled = batch["settled"].to_numpy()
    replied = settled & ~(batch["invalid"] | batch["rejected"]).to_numpy()
    texts = [batch.pop(f"reply_{n}") for n in range(len(targets))]
    parts = [t.score(text, rows, replied) for t, text in zip(targets, texts, strict=True)]
    scores = np.where(settled, np.array([part["score"] for part in parts]), np.nan)
    unreadable = np.array([part["unreadable"] for part in parts])
    own: dict[str, Any] = {"score": mean_of_known(scores, 0), "unreadable": unreadable.any(axis=0)}
    doubt = np.nan_to_num(mean_of_known(unreadable + 0 * scores, 0))
    own["ungraded"] = np.zeros(len(batch), bool)
    if targets[0].scorer.name == "judge":
        judged = batch.pop("judged").eq(True).to_numpy()
        due = (texts[0].notna() & ~(texts[0].eq("null") & bool(targets[0].field))).to_numpy(bool)
        own["score"] = np.where(due | ~settled, batch.pop("grade"), 0.0)
        own["ungraded"], own["settled"] = (
            due & judged & np.isnan(own["score"]),
            settled & (judged | ~due),
        )
        if settings.get("truth"):
            own["score"][targets[0].codes[rows] < 0] = np.nan
        doubt = unreadable[0]
    if targets[1:]:
        for n, part in enumerate(parts):
            batch = batch.join(part.assign(score=scores[n]).add_suffix(f"_{n}"))
    excerpts = texts[0].astype("string[pyarrow]").where(unreadable[0]).str[-LONGEST_SHOWN:]
    return batch.assign(
        excerpt=excerpts,
        row=rows.astype(np.int32),
        answer=_side_by_side([part["answer"] for part in parts]),
        doubt=(doubt * (settings.get("unreadable") != "wrong")).astype(np.float32),
        **own,
    )


def _side_by_side(fields: Sequence[pd.Series]) -> pd.Series:
    """Join the texts of several fields with bars. It is empty only where they all are."""
    if not fields[1:]:
        return fields[0]
    first, *rest = (one.astype("string[pyarrow]").fillna("") for one in fields)
    return first.str.cat(pd.concat(rest, axis=1), " | ").where(
        np.any([one.notna() for one in fields], axis=0)
    )


def _fill_prices(answers: pd.DataFrame) -> None:
    """Price an answer with no token counts at its arm's mean, and a refused request at nothing."""
    missing = answers["price_usd"].isna()
    answers["uncounted"] = missing & answers["settled"] & ~answers["rejected"]
    for arm in answers.loc[missing & answers["settled"], "arm"].unique():
        own = answers["arm"] == arm
        known = answers.loc[own & ~missing].drop_duplicates("purchase")["price_usd"]
        if len(known):
            answers.loc[own & answers["uncounted"], "price_usd"] = math.fsum(known) / len(known)
            answers.loc[own & missing & answers["rejected"], ["price_usd", "cost_usd"]] = 0.0


def _grades(
    con: duckdb.DuckDBPyConnection, run: str, arms: pd.DataFrame, answers: pd.DataFrame
) -> tuple[pd.DataFrame, int]:
    """Find the answers that people graded, and count the grades whose answer is gone."""
    query = "SELECT arm, hash(key) AS purchase, grade FROM compare_grades WHERE run = ?"
    grades = con.execute(query, [run]).df()
    grades["arm"] = pd.Index(arms["arm"]).get_indexer(pd.Index(grades["arm"]))
    answer = ["arm", "purchase"]
    graded = answers.loc[
        answers["purchase"].isin(grades["purchase"]), [*answer, "row", "generation"]
    ]
    lapsed = len(grades) - len(grades.merge(graded[answer].drop_duplicates()))
    return graded.merge(grades.groupby(answer, as_index=False)["grade"].mean()), lapsed
