import itertools
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.runner.read_ahead import read_ahead


@given(st.lists(st.booleans(), max_size=8))
def test_every_item_comes_once_and_in_order_before_an_error(slow):
    def items():
        for number, is_slow in enumerate(slow):
            time.sleep(0.003 * is_slow)
            yield number
        raise InputError("a bad row")

    seen = []
    with pytest.raises(InputError, match="a bad row"):
        for item in read_ahead(items()):
            seen.append(item)
    assert seen == list(range(len(slow)))


def test_items_that_are_slow_to_make_do_not_pile_up():
    numbers = itertools.count()
    slow = (time.sleep(0.003) or number for number in numbers)
    assert (next(read_ahead(slow)), next(numbers)) == (0, 1)
