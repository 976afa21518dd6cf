from itertools import cycle, product

import pytest

from tools.bench.ledger import ENTRIES, FORMATIONS, WEIGHTS, largest_gap, sample

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("market", ["us", "nifty"])
def test_each_days_net_return_is_bts_to_a_hundredth_of_a_basis_point(shared, market):
    bars = sample(shared / "data" / market / "prices.parquet", 15, 130)
    entries = cycle(ENTRIES if market == "us" else ENTRIES[::-1])
    for formation, weights in product(FORMATIONS, WEIGHTS):
        case = formation, weights, next(entries)
        assert largest_gap(bars, *case) < 0.01, case
