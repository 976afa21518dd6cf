import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from effortlab_harness.inputs.time_limit import Overtime, call_within


def spin():
    while True:
        try:
            sum(range(100))
        except Exception:
            continue


@pytest.fixture(params=["main thread", "other thread"])
def call(request):
    if request.param == "main thread":
        yield call_within
    else:
        with ThreadPoolExecutor(1) as thread:
            yield lambda *arguments: thread.submit(call_within, *arguments).result()


@pytest.mark.parametrize("hang", [spin, lambda: time.sleep(600)])
def test_a_call_that_hangs_is_ended_and_the_next_one_works(call, hang):
    with pytest.raises(Overtime):
        call(0.05, hang)
    with pytest.raises(SystemExit):
        call(60, sys.exit)
    assert call(60, lambda: 7) == 7


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_runaway_regular_expression_is_ended_also_in_a_worker_of_the_event_loop():
    def run_away():
        with pytest.raises(Overtime):
            call_within(0.05, lambda: re.match("(a+)+$", "a" * 99 + "b"))
        with pytest.raises(SystemExit):
            call_within(60, sys.exit)

    run_away()
    anyio.run(anyio.to_thread.run_sync, run_away)
