"""Buying by Batch API: submit, poll, recover and collect."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
