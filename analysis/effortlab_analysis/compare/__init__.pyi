# What `effortlab` may import from here. Each name is loaded when it is first used.

from .data import Comparison as Comparison
from .data import ScoreFunction as ScoreFunction
from .data import load_comparison as load_comparison
from .data import scorer_of as scorer_of
from .power import Power as Power
from .power import power_of as power_of
from .scorers import Scorer as Scorer
from .study import ComparisonReport as ComparisonReport
from .study import report as report
from .study import report_of as report_of
from .tables import race_rounds as race_rounds
