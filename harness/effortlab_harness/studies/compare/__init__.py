"""A comparison of arms on labelled rows: its truth column, its judge and its race."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
