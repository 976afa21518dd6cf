"""Log lines, on stderr, whatever a host program has configured structlog to do."""

import sys
from contextlib import suppress


def log(event: str, **fields: object) -> None:
    import structlog  # Slow to import, and most commands log nothing.

    # A closed pipe or terminal must not end a run that has paid for the replies in flight.
    with suppress(OSError, ValueError):
        structlog.wrap_logger(
            structlog.PrintLogger(sys.stderr),
            processors=[
                structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ", key="time"),
                structlog.processors.LogfmtRenderer(key_order=["time", "event"]),
            ],
        ).info(event, **fields)
