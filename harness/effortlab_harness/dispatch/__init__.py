"""Sends what a run still lacks: live calls, limits, outages, budget and batches."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
