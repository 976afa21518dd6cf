# What `effortlab` may import from here. Each name is loaded when it is first used.

from .environment import dotenv_of as dotenv_of
from .root import Manifest as Manifest
