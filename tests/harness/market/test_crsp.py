"""Made-up rows under CRSP's documented columns. No licensed file was available."""

import pytest

from effortlab_harness.errors import InputError
from tests.harness.market.files import panel, write

# 10001 has a quote on the 3rd and splits two for one on the 4th. 10002 and 10003 are delisted on
# the 3rd. 10004 is a fund, and 10005 leaves the three exchanges on the 4th.
LEGACY = """\
PERMNO,date,SHRCD,EXCHCD,TICKER,DLSTCD,DLRET,BIDLO,ASKHI,PRC,VOL,RET,OPENPRC,CFACPR
10001,20240102,11,1,AAA,,,99,101,100,1000,C,100,2
10001,20240103,11,1,AAA,,,101,103,-102,0,0.02,,2
10001,20240104,11,1,AAB,,,50,52,51.51,2000,0.015,51,1
10001,20240105,11,1,AAB,100,A,50,52,51.51,-99,0,51.51,1
10002,20240102,10,3,BBB,,,9,11,10,500,0.01,10,1
10002,20240103,10,3,BBB,552,S,8,10,9,500,-0.1,10,1
10003,20240102,11,2,CCC,,,19,21,20,500,-66,20,1
10003,20240103,11,2,CCC,574,-0.5,19,21,20,500,0,20,1
10004,20240102,73,1,ETF,,,39,41,40,500,0,40,1
10004,20240103,73,1,ETF,,,,,0,,B,,1
10004,20240104,73,1,ETF,,,39,45,44,500,0.1,44,1
10005,20240102,11,3,EEE,,,5,5,5,500,0,5,1
10005,20240103,11,3,EEE,,,5,5,5,500,0,5,1
10005,20240104,11,4,EEE,,,5,5,5,500,0,5,1
"""
CIZ = """\
PERMNO,DlyCalDt,Ticker,ShareType,SecurityType,SecuritySubType,USIncFlg,IssuerType,PrimaryExch,\
DlyDelFlg,DlyPrc,DlyRet,DlyVol,DlyOpen,DlyClose,DlyCumFacPr
10001,2024-01-02,AAA,NS,EQTY,COM,Y,CORP,N,N,100,,1000,100,100,2
10001,2024-01-03,AAA,NS,EQTY,COM,Y,CORP,N,N,102,0.02,0,,,2
10001,2024-01-04,AAB,NS,EQTY,COM,Y,CORP,N,N,51.51,0.015,2000,51,51.51,1
10002,2024-01-02,BBB,NS,EQTY,COM,Y,ACOR,Q,N,10,0.01,500,10,10,1
10002,2024-01-03,BBB,NS,EQTY,COM,Y,ACOR,Q,N,9,-0.1,500,10,9,1
10002,2024-01-04,,N/A,,,,,X,Y,5.4,-0.4,,,,1
10004,2024-01-02,ADR,AD,EQTY,COM,N,CORP,N,N,40,0,500,40,40,1
"""


@pytest.fixture
def legacy(tmp_path):
    return panel(write(tmp_path / "dsf.csv", LEGACY))


@pytest.mark.parametrize("text", [LEGACY, CIZ, LEGACY.lower()], ids=["legacy", "ciz", "lower"])
def test_prices_and_returns_are_crsps_own(tmp_path, text):
    read = panel(write(tmp_path / "dsf.csv", text))
    assert list(read.traded_close["10001"])[:3] == [100, 102, 51.51]
    # The third is the reported return, with its dividend: the price alone rose 1%.
    assert list(read.close_to_close["10001"])[1:3] == pytest.approx([0.02, 0.015])
    assert list(read.close["10001"])[:3] == pytest.approx([100, 102, 103.02])
    assert read.open_to_close.loc["2024-01-04", "10001"] == pytest.approx(0.01)
    assert read.facts()["jumps"] == []
    assert read.membership["10001"].all()
    assert not read.membership["10004"].any()


def test_a_stock_leaves_the_universe_with_its_exchange(legacy):
    assert list(legacy.membership["10005"]) == [True, True, False, False]


def test_missing_codes_are_not_values(legacy):
    assert legacy.close["10004"].isna().tolist() == [False, True, False, True]
    assert legacy.volume["10001"].isna().tolist() == [False, False, False, True]
    assert legacy.close_to_close.loc["2024-01-04", "10004"] == pytest.approx(0.1)


def test_a_delisting_takes_its_own_return_or_else_minus_thirty_percent(legacy):
    day = legacy.close_to_close.loc["2024-01-03"]
    assert day["10002"] == pytest.approx(0.9 * 0.7 - 1)
    assert day["10003"] == pytest.approx(-0.5)
    assert legacy.delistings[["ticker", "imputed"]].values.tolist() == [
        ["10002", True],
        ["10003", False],
    ]


def test_the_ciz_delisting_row_is_a_return_and_no_bar(tmp_path):
    read = panel(write(tmp_path / "dsf.csv", CIZ))
    assert list(read.close_to_close["10002"])[1:] == pytest.approx([-0.1, -0.4])
    assert read.close["10002"].isna().tolist() == [False, False, True]


def test_a_delisting_in_both_files_counts_once(tmp_path):
    events = write(tmp_path / "del.csv", "PERMNO,DelistingDt,DelRet\n10002,2024-01-03,-0.4\n")
    read = panel(write(tmp_path / "dsf.csv", CIZ), delistings=events)
    assert (1 + read.close_to_close["10002"]).prod() == pytest.approx(0.9 * 0.6)


PLAIN = "date,ticker,close\n2024-01-02,AAA,10\n2024-01-02,BBB,5\n2024-01-03,BBB,5\n"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("500,", -0.3), ("599,", -0.3), ("552,-12%", -0.12), ("552,0.1-", -0.1), ("231,0.02", 0.02)],
)
def test_a_separate_file_of_delistings(tmp_path, cells, expected):
    events = write(tmp_path / "del.csv", f"ticker,date,code,return\nAAA,2024-01-03,{cells}\n")
    read = panel(write(tmp_path / "prices.csv", PLAIN), delistings=events)
    assert read.close_to_close.loc["2024-01-03", "AAA"] == pytest.approx(expected)


def test_a_merger_without_a_return_is_counted_and_not_imputed(tmp_path):
    events = write(tmp_path / "del.csv", "ticker,date,code\nAAA,2024-01-03,231\n")
    facts = panel(write(tmp_path / "prices.csv", PLAIN), delistings=events).facts()
    assert (facts["delistings_unknown"], facts["delistings_imputed"]) == (1, 0)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("AAA,2024-01-03,-30", "as fractions"),
        ("aaa.us,2024-01-03,-0.3", "none of its tickers has prices"),
        (",2024-01-03,-0.3", "is no ticker"),
    ],
)
def test_delistings_that_would_be_misread_are_refused(tmp_path, row, message):
    events = write(tmp_path / "del.csv", f"ticker,date,return\n{row}\n")
    with pytest.raises(InputError, match=message):
        panel(write(tmp_path / "prices.csv", PLAIN), delistings=events)
