import pytest

from effortlab_harness.errors import InputError
from tests.harness.market.files import panel, quiet_market, saved, write


@pytest.fixture
def read(tmp_path):
    prices = saved(quiet_market(days=4), tmp_path)
    return lambda text: panel(prices, membership=write(tmp_path / "members.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        "ticker,start,end\nAAA,,2024-01-03\nBBB,2024-01-04,\n",
        "Symbol;From;Thru\nAAA;31.12.1999;03.01.2024\nBBB;04.01.2024;31.12.9999\n",
        "ticker,date_added,date_removed\nAAA,2020-01-01,2024-01-04\nBBB,2024-01-04,\n",
        "ticker,valid_from,valid_to\nAAA,2020-01-01,2024-01-03\nBBB,2024-01-04,\n",
        "date,ticker\n2023-12-29,AAA\n2024-01-04,BBB\n",
        'date,tickers\n2024-01-04,"BBB,GONE"\n2023-12-29,"AAA,GONE"\n',
        "date,ticker,in_index\n2023-12-29,AAA,1\n2023-12-29,BBB,0\n"
        "2024-01-04,AAA,FALSE\n2024-01-04,BBB,TRUE\n",
    ],
)
def test_one_stock_replaces_another_on_the_fourth(read, text):
    assert read(text).membership.to_dict("list") == {
        "AAA": [True, True, False, False],
        "BBB": [False, False, True, True],
    }


def test_a_stock_may_leave_and_return(read):
    members = read("ticker,start,end\nAAA,,2024-01-02\nAAA,2024-01-05,\n").membership
    assert list(members["AAA"]) == [True, False, False, True]
    assert not members["BBB"].any()


def test_members_without_prices_are_reported_if_they_fall_in_the_period(read):
    facts = read("ticker,start,end\nAAA,,\nGONE,,2024-01-03\nOLD,,2010-01-04\n").facts()
    assert facts["unpriced_members"] == ["GONE"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker\nAAA\n", "no ticker with dates"),
        ("ticker,start,end\nAAA,2024-01-05,2024-01-02\n", "is after the end"),
        ("ticker,start\naaa.us,2024-01-02\n", "spell tickers alike"),
        ("date,ticker,action\n2024-01-02,AAA,add\n2024-01-04,AAA,remove\n", "log of changes"),
        ("ticker,start,Austritt\nAAA,2024-01-02,2024-01-04\n", 'call the column "end"'),
    ],
)
def test_a_file_that_would_be_misread_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_panel_that_loses_no_stock_in_a_year_holds_survivors_only(tmp_path):
    frame = quiet_market([f"T{n}" for n in range(10)], days=250)
    assert panel(saved(frame, tmp_path)).facts()["survivors_only"]
    facts = panel(saved(frame[:-30], tmp_path)).facts()
    assert (facts["survivors_only"], facts["end_early"]) == (False, 1)
