"""The errors and the warning that `effortlab` raises."""

from effortlab_analysis.errors import AnalysisError as AnalysisError
from effortlab_harness.errors import InputError as InputError


class UnfinishedWarning(RuntimeWarning):
    """A run ended with work left. Its text says why, and what to do."""
