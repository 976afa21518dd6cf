"""Chen and Wang (2026): from stored scores to portfolios, paired effects and their report."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
