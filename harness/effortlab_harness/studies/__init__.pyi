# What `effortlab` may import from here. Each name is loaded when it is first used.

from .manifest import Manifest as Manifest
from .manifest import load_manifest as load_manifest
from .manifest import parse_manifest as parse_manifest
