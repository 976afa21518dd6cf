"""The tasks of Chen and Wang's study: who is scored, on what inputs, under which contract."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
