"""Row by row: where arms go wrong, where they differ, and where the label may be at fault."""

import numpy as np
import pandas as pd

from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.scorers import MOST_LABELS
from effortlab_analysis.report.document import Table

OTHER, NO_ANSWER = "(other)", "(no answer)"
_ROWS_SHOWN, _COLUMNS_SHOWN = 10, 12


def first_answers(comparison: Comparison) -> np.ndarray:
    """A code for each row and arm's first answer, or -1 where it has none or does not count."""
    first = comparison.counted[comparison.counted["generation"] == 1]
    codes = np.full(comparison.used.shape, -1)
    codes[first["row"], first["arm"]] = comparison.said[0][first.index]
    return codes


def confusion(comparison: Comparison) -> pd.DataFrame | None:
    """Count each arm's answers by truth, where the truth is one of a few labels."""
    truths, labels = comparison.targets[0].classes
    few = 0 < len(labels) <= min(MOST_LABELS, comparison.labelled.sum() / 2)
    if comparison.scorer.name not in ("exact", "choice") or not few or comparison.fields:
        return None
    answers, (codes, texts) = comparison.counted, comparison.said
    given = comparison.targets[0].classes_of(texts.tolist()) % (len(labels) + 1)
    counts = pd.DataFrame(
        {
            "arm": answers["arm"],
            "truth": truths[answers["row"]],
            "answer": np.append(given, len(labels) + 1)[codes[answers.index]],
        }
    ).value_counts(sort=False)
    table = counts.sort_index().reset_index()
    names = np.array([*labels, OTHER, NO_ANSWER], object)
    return table.assign(
        arm=np.array(comparison.names, object)[table["arm"]],
        truth=names[table["truth"]],
        answer=names[table["answer"]],
    )


def confusion_table(counts: pd.DataFrame, arm: str) -> Table:
    """Lay out one arm's `confusion` counts as a matrix."""
    own = counts[counts["arm"] == arm]
    matrix = own.pivot(index="truth", columns="answer", values="count")
    order = sorted(matrix.columns, key=lambda name: (name in (OTHER, NO_ANSWER), name))
    page = matrix[order].fillna(0).astype(int)
    headings = {f"answer_{position}": name for position, name in enumerate(order)}
    page.columns = pd.Index(headings)
    return Table(
        "confusion",
        f"What {arm} answered, for each label",
        "Each line is a label, and each column an answer. The CSV file has every arm.",
        counts,
        {"truth": "Label"} | headings if len(order) <= _COLUMNS_SHOWN else None,
        page=page.reset_index(),
    )


def row_tables(comparison: Comparison, answers: np.ndarray) -> list[Table]:
    """The rows that every arm got wrong and those on which arms disagree, if there are any."""
    used, scores = comparison.used, comparison.grid("score")
    compared = np.nan_to_num(scores) if comparison.is_scored else answers
    lowest = compared.min(axis=1, where=used, initial=compared.max())
    highest = compared.max(axis=1, where=used, initial=compared.min())
    several = used.sum(axis=1) > 1
    differ = np.flatnonzero(several & (lowest < highest))
    how = "scored" if comparison.is_scored else "answered"
    explanation = f"The arms {how} differently on {len(differ):,} rows."
    tables = [_rows(comparison, answers, differ, "disagreements", "Where arms differ", explanation)]
    if comparison.has_truth:
        wrong = np.flatnonzero(several & (highest == 0) & ((answers >= 0) | ~used).all(axis=1))
        top = answers[wrong].max(axis=1, keepdims=True)
        alike = ((answers[wrong] == top) | ~used[wrong]).all(axis=1)
        explanation = (
            f"Every arm that was asked contradicts the label on {len(wrong):,} rows. On the first "
            f"{alike.sum():,} they give the same answer, so check those labels."
        )
        doubted = wrong[np.argsort(~alike, kind="stable")]
        title = "Labels that every arm contradicts"
        tables.insert(0, _rows(comparison, answers, doubted, "doubted_labels", title, explanation))
    return tables


def row_scores(comparison: Comparison) -> Table:
    scores = pd.DataFrame(comparison.grid("score"), columns=comparison.names).add_prefix("score:")
    first = comparison.answers.loc[comparison.answers["generation"] == 1, ["row", "arm"]]
    place = np.full(comparison.used.shape, -1)
    place[first["row"], first["arm"]] = first.index
    for own, name in zip(place.T, comparison.names, strict=True):
        scores[f"read:{name}"] = comparison.answers["answer"].array.take(own, allow_fill=True)
    return Table(
        "row_scores",
        "Each row's scores",
        "The mean over its generations, and what the scorer took the first answer to be.",
        pd.concat([comparison.rows[["id", "truth"]], scores], axis=1),
    )


def _rows(
    comparison: Comparison,
    answers: np.ndarray,
    rows: np.ndarray,
    name: str,
    title: str,
    explanation: str,
) -> Table:
    table = comparison.rows[["id", "truth"]].iloc[rows].reset_index(drop=True)
    texts = comparison.said[1]
    page, shown = table.head(_ROWS_SHOWN).copy(), {"id": "Row"}
    if comparison.has_truth:
        shown["truth"] = "Label"
    for position, arm in enumerate(comparison.names):
        table[f"answer:{arm}"] = texts.take(answers[rows, position], allow_fill=True)
        page[f"arm_{position}"], shown[f"arm_{position}"] = table[f"answer:{arm}"], arm
    if len(rows) > _ROWS_SHOWN:
        explanation += f" The CSV file has all, and here are the first {_ROWS_SHOWN}."
    return Table(name, title, explanation, table, shown if len(rows) else None, page=page)
