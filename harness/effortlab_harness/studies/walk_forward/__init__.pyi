# What `effortlab` may import from here. Each name is loaded when it is first used.

from .job import WalkForwardJob as WalkForwardJob
from .settings import WalkForwardStudy as WalkForwardStudy
