"""Arms compared on a labelled table: scores, paired tests, the choice, and the race."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
