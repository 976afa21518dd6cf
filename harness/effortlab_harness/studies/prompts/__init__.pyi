# What `effortlab` may import from here. Each name is loaded when it is first used.

from .checks import UserCheck as UserCheck
from .checks import load_named as load_named
from .checks import schema_of as schema_of
from .checks import wrap_check as wrap_check
from .job import PromptsJob as PromptsJob
from .settings import Prompts as Prompts
from .tools import tools_as_json as tools_as_json
