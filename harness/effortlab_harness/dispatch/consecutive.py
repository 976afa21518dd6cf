"""Telling a fault that hits every call from one that hits some."""


class Streak:
    """Whether enough calls in a row were hit, in the order that they were sent.

    Errors come back at once and answers take their time, so by order of arrival a few scattered
    errors would look like an unbroken run of them.
    """

    _REMEMBERED = 4096

    def __init__(self) -> None:
        self._sent = 0
        self._hit: set[int] = set()

    def next(self) -> int:
        self._sent += 1
        return self._sent

    def hit(self, number: int, length: int) -> bool:
        """Mark this call, and say whether it is now one of `length` in a row."""
        hit = self._hit
        hit.add(number)
        if len(hit) > 2 * self._REMEMBERED:
            self._hit = {n for n in hit if n > self._sent - self._REMEMBERED}
        first = last = number
        while first - 1 in hit and last - first + 1 < length:
            first -= 1
        while last + 1 in hit and last - first + 1 < length:
            last += 1
        return last - first + 1 >= length
