"""Statistics on plain series. A result that cannot be had is NaN and comes with a reason."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
