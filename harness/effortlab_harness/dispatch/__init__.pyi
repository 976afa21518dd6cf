# What `effortlab` may import from here. Each name is loaded when it is first used.

from .key import prompt_hash as prompt_hash
from .key import task_key as task_key
from .progress import ModelProgress as ModelProgress
from .progress import Progress as Progress
from .progress import live_runs as live_runs
from .progress import progress_from as progress_from
from .standing import Reason as Reason
from .standing import Standing as Standing
