"""What every check is given, and how its figures are printed."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from effortlab_analysis.stats.means import Floats
from tools.calibration.markets import Market


@dataclass(frozen=True)
class Setup:
    markets: Mapping[str, Sequence[Market]]
    """By kind: generated, and real if prices were given."""
    trials: int
    """For each main scenario. The other checks take a fixed share of it."""
    seed: int = 0

    def rng(self, *subject: str) -> np.random.Generator:
        """Each row has its own stream, so adding a check changes no other figure."""
        return np.random.default_rng([self.seed, zlib.crc32("/".join(subject).encode())])


def rms(values: Floats | pd.Series) -> float:
    return math.sqrt(np.mean(np.square(values)))


def mean(values: Floats | pd.Series, decimals: int = 2) -> str:
    """With its Monte Carlo standard error."""
    error = np.std(values, ddof=1) / math.sqrt(len(values))
    return f"{np.mean(values):z.{decimals}f} ({error:.{decimals}f})"


def share(flags: ArrayLike) -> str:
    return mean(100 * np.asarray(flags, dtype=float), 1)
