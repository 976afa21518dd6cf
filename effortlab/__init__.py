"""Ask language models at scale, and test whether more reasoning was worth its price.

The public names are listed in `__init__.pyi`, where editors and type checkers see them. Each is
imported when it is first used, so that the command line starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
