"""The errors that `effortlab` raises for bad input, and for a run that cannot be analysed."""

from effortlab_analysis.errors import AnalysisError as AnalysisError
from effortlab_harness.errors import InputError as InputError
