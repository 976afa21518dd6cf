"""Log lines, on stderr, whatever a host program has configured structlog to do."""

import sys


def log(event: str, **fields: object) -> None:
    import structlog  # Slow to import, and most commands log nothing.

    structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ", key="time"),
            structlog.processors.LogfmtRenderer(key_order=["time", "event"]),
        ],
    ).info(event, **fields)
