"""A loopback stand-in for the providers, for the demo, rehearsals, tests and drills.

The server is written from the providers' documentation and shares no code with
`effortlab_harness.providers`, so that each can witness the other.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
