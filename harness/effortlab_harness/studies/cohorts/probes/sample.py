"""Which formation dates are probed. The calendar and the seed decide, and no return does."""

import hashlib
from collections.abc import Sequence
from datetime import date


def probe_dates(days: Sequence[date], holding_days: int, count: int, seed: int) -> list[date]:
    """Choose at most `count` of these consecutive sessions, whose holding periods do not overlap.

    Each date draws its own lot, so a larger `count` keeps the dates that were already bought.
    """

    def lot(day: date) -> bytes:
        return hashlib.sha256(f"probe {seed} {day}".encode()).digest()

    return sorted(sorted(days[::holding_days], key=lot)[:count])
