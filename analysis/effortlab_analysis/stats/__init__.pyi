# What `effortlab` may import from here. Each name is loaded when it is first used.

from .means import ewc as ewc
from .means import newey_west as newey_west
from .multiple import holm as holm
from .paired import paired_effect as paired_effect
from .sequence import confidence_sequence as confidence_sequence
from .sequence import safe_to_stop as safe_to_stop
