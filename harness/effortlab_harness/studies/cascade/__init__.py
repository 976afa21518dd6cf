"""Cascades: a job of prompts that asks the dear arm only where cheap ones are in doubt."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
