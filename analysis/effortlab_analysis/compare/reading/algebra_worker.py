"""The process behind `algebra`. It answers each line of JSON with one, or exits when overdue."""

import faulthandler
import json
import math
import signal
import sys
from dataclasses import replace
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify

# Its list of units would read 4t as 4. Ours are removed beforehand.
_WITH_VARIABLES = replace(LatexExtractionConfig().normalization_config, units=False)
_IN_A_BOX = [LatexExtractionConfig(boxed_match_priority=0, normalization_config=_WITH_VARIABLES)]


def _parsed(expression: str) -> list[Any]:
    """Give the expression for SymPy if it can be read, and then as tidied text."""
    boxed = rf"\boxed{{{expression}}}"
    return list(parse(boxed, _IN_A_BOX, extraction_mode="first_match", parsing_timeout=0))


def _value(expression: str) -> float | None:
    found = _parsed(expression)[0]
    return None if isinstance(found, str) or not math.isfinite(value := float(found)) else value


def _equal(given: str, true: str) -> bool | None:
    said, meant = _parsed(given), _parsed(true)
    if verify(meant, said, timeout_seconds=0):
        return True
    return None if isinstance(said[0], str) or isinstance(meant[0], str) else False


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies, sys.stdout = sys.stdout, sys.stderr
    print("ready", file=replies, flush=True)
    for seconds, *expressions in map(json.loads, sys.stdin):
        # Its timer is a thread in C, so it fires while Python is busy.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            result = _equal(*expressions) if expressions[1:] else _value(*expressions)
        except Exception:  # SymPy raises many kinds for what is not a number.
            result = None
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(result), file=replies, flush=True)


if __name__ == "__main__":
    main()
