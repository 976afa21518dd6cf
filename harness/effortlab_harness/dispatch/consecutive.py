"""Telling a fault that hits every call from one that hits some."""


class ConsecutiveFailures:
    """Counts the calls that failed in a row, in the order that they were sent.

    Errors come back at once and answers take their time, so by order of arrival a few scattered
    errors would look like an unbroken run of them.
    """

    _REMEMBERED = 4096
    _LONGEST = 64

    def __init__(self) -> None:
        self._sent = 0
        self._failed: set[int] = set()

    def next(self) -> int:
        self._sent += 1
        return self._sent

    def add(self, number: int) -> int:
        """Mark this call as failed, and return how many in a row it is now one of."""
        failed = self._failed
        failed.add(number)
        if len(failed) > 2 * self._REMEMBERED:
            self._failed = {n for n in failed if n > self._sent - self._REMEMBERED}
        first = last = number
        while first - 1 in failed and last - first < self._LONGEST:
            first -= 1
        while last + 1 in failed and last - first < self._LONGEST:
            last += 1
        return last - first + 1
