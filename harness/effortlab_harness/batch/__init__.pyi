# What `effortlab` may import from here. Each name is loaded when it is first used.

from .release import release_batch as release_batch
