"""Each class's share of a table that a model labelled, corrected by people's labels of a sample."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from effortlab_analysis.compare.estimates import Interval, level
from effortlab_analysis.compare.reading.text import as_label, normalised
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import listed

MOST_CLASSES = 1000
_COLUMNS = ["value", "raw_share", "share", "ci_low", "ci_high"]


def corrected_shares(
    rows: pd.DataFrame, answer: str, label: str, by: Sequence[str]
) -> pd.DataFrame:
    """Tabulate the shares in each group of `by`. People's labels are empty on most rows."""
    codes, values = _classes(pd.concat([rows[answer], rows[label]], ignore_index=True))
    said, true = codes[: len(rows)], codes[len(rows) :]
    if (true >= 0).sum() < 2:
        raise AnalysisError(
            f'The column "{label}" has fewer than two labels. Have people label a few hundred '
            "random rows, and leave the other cells empty."
        )
    if (said >= 0).any() and not np.isin(true[true >= 0], said).any():
        raise AnalysisError(
            f'No label in "{label}" is ever an answer in "{answer}": the values are '
            f"{listed(list(map(str, values)), 8)}. Spell the classes alike in both."
        )
    groups: np.ndarray = np.zeros(len(rows), np.intp)
    if by:
        groups = rows.groupby(list(by), dropna=False, observed=True).ngroup().to_numpy()
    found, firsts = [], []
    for members in pd.Series(groups).groupby(groups).indices.values():
        own, grades = said[members], true[members]
        for code, value in enumerate(values):
            named, share = (own == code).astype(float), Interval(np.nan, np.nan, 0.0, 1.0)
            if (grades >= 0).sum() > 1:
                share = level(named, grades=np.where(grades < 0, np.nan, grades == code))
            found.append((value, named.mean(), share.mean, *share.bounds))
            firsts.append(members[0])
    keys = rows[list(by)].iloc[firsts].reset_index(drop=True)
    return pd.concat([keys, pd.DataFrame(found, columns=_COLUMNS)], axis=1)


def _classes(cells: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Number each cell's class as the scorer `exact` reads it, and give its commonest spelling."""
    codes, written = pd.factorize(cells.astype(object))
    read = [as_label(normalised(str(cell))) or None for cell in written]
    classes, names = pd.factorize(np.array([*read, None], object), sort=True)
    if len(names) > MOST_CLASSES:
        raise AnalysisError(
            f"The answers and labels have {len(names):,} distinct values, and shares are for at "
            f"most {MOST_CLASSES:,} classes. Name the column that holds the class alone."
        )
    rarest_first = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[::-1]
    spellings = {classes[at]: written[at] for at in rarest_first}
    return classes[codes], [spellings[code] for code in range(len(names))]
