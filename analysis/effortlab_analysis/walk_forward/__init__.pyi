# What `effortlab` may import from here. Each name is loaded when it is first used.

from .study import report as report
