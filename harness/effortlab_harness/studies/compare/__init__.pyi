# What `effortlab` may import from here. Each name is loaded when it is first used.

from .job import CompareJob as CompareJob
from .job import Standing as Standing
from .settings import GIVEN_IN_PYTHON as GIVEN_IN_PYTHON
from .settings import SCORERS as SCORERS
from .settings import Compare as Compare
