# What `effortlab` may import from here. Each name is loaded when it is first used.

from .comparison import with_combinations as with_combinations
from .lots import PILOT_SIZES as PILOT_SIZES
from .lots import fewest_rows as fewest_rows
from .routing import next_stage as next_stage
from .study import cascade_report as cascade_report
