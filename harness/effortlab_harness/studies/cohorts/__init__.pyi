# What `effortlab` may import from here. Each name is loaded when it is first used.

from .features import FEATURES as FEATURES
from .forward.job import ForwardJob as ForwardJob
from .job import CohortJob as CohortJob
from .probes.job import ProbedJob as ProbedJob
from .settings import CohortStudy as CohortStudy
from .tradable import read_tradable as read_tradable
from .variations import read_variation as read_variation
from .variations import varied_keys as varied_keys
from .variations import why_nothing_is_due as why_nothing_is_due
