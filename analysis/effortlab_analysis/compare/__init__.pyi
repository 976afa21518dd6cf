# What `effortlab` may import from here. Each name is loaded when it is first used.

from .data import Comparison as Comparison
from .data import load_comparison as load_comparison
from .decision import class_of_metric as class_of_metric
from .power import Power as Power
from .power import power_of as power_of
from .scorers import ScoreFunction as ScoreFunction
from .scorers import Scorer as Scorer
from .shares import corrected_shares as corrected_shares
from .study import ComparisonReport as ComparisonReport
from .study import report as report
from .study import report_of as report_of
from .tables import race_rounds as race_rounds
from .targets import Target as Target
from .targets import scored_parts as scored_parts
from .targets import scorer_of as scorer_of
