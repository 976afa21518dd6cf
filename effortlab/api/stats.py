"""The general statistics that `effortlab` exports."""

from effortlab_analysis.stats import confidence_sequence as confidence_sequence
from effortlab_analysis.stats import ewc as ewc
from effortlab_analysis.stats import holm as holm
from effortlab_analysis.stats import newey_west as newey_west
from effortlab_analysis.stats import paired_effect as paired_effect
from effortlab_analysis.stats import safe_to_stop as safe_to_stop
