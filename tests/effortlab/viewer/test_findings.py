import duckdb
import pytest

from effortlab.viewer.findings import find
from tests.harness.studies.walk_forward.studies import bars, report_of, run_study


@pytest.mark.slow
@pytest.mark.parametrize("trade_at", ["next_open", "close"])
def test_returns_are_those_of_the_timing_that_leads_the_report(tmp_path, trade_at):
    store = run_study(tmp_path, bars(), trade_at=trade_at)
    find(store, "test", tmp_path)
    [(shown,)] = duckdb.read_parquet(str(tmp_path / "returns.parquet")).sum("net_bps").fetchall()
    totals = report_of(store).tables["pnl_daily"].groupby("trade_at")["net_bps"].sum()
    assert totals.nunique() == 2
    assert shown == pytest.approx(totals[trade_at])
