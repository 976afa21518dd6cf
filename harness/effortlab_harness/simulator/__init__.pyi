# What `effortlab` may import from here. Each name is loaded when it is first used.

from .faults import Faults as Faults
from .market import generate_market as generate_market
from .memory import Memory as Memory
from .process import simulator_process as simulator_process
from .question import Question as Question
from .question import ToolUse as ToolUse
from .rehearsal import ENVIRONMENT as ENVIRONMENT
from .rehearsal import rehearsed as rehearsed
from .server import PROVIDERS as PROVIDERS
from .server import Simulator as Simulator
from .tickets import generate_tickets as generate_tickets
