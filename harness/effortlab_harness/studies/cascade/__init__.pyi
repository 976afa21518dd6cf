# What `effortlab` may import from here. Each name is loaded when it is first used.

from .job import CascadeJob as CascadeJob
from .job import ScoredCascadeJob as ScoredCascadeJob
