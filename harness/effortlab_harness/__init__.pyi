# What `effortlab` may import from here. Each name is loaded when it is first used.

from .atomic import replacing as replacing
from .in_memory import InMemory as InMemory
from .in_memory import Input as Input
from .providers.arm import Arm as Arm
from .shipped import MANIFESTS as MANIFESTS
from .shipped import PROMPTS as PROMPTS
