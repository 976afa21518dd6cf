"""One purchase is one observation: finding rows that are copies, or that share an answer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from effortlab_analysis.compare.estimates import Codes

Purchases = NDArray[np.uint64]
"""A hash of each answer's request key. Rows with the same prompt have the same one."""


def copies(purchases: Purchases, truths: Sequence[Codes], rank: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark rows that repeat another's truths and every arm's answer. The first by `rank` stays."""
    if pd.Index(purchases[:, 0]).is_unique:
        return np.zeros(len(purchases), bool)
    rows = pd.DataFrame(dict(enumerate([*purchases.T, *truths])))
    return rows.loc[rank.sort_values(list(rank.columns)).index].duplicated().sort_index().to_numpy()


def joined(groupings: Sequence[NDArray[np.integer]]) -> Codes:
    """Number the clusters that arise when rows that share a value in any grouping are tied."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, firsts = np.arange(len(groupings[0])), []
    for values in groupings:
        _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    ends = np.tile(rows, len(firsts)), np.concatenate(firsts)
    ties = coo_array((np.ones(len(ends[0])), ends), shape=(len(rows), len(rows)))
    return np.asarray(connected_components(ties, directed=False)[1], np.intp)
