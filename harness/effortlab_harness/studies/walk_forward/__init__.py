"""What the walk-forward study asks: windows, features, requests and the reply contract."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
