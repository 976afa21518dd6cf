"""Made-up headlines about real issuers."""

import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.market.masking.masker import Masker

NAMES = {
    "A": "Agilent Technologies",
    "AAPL": "Apple Inc.",
    "ALL": "Allstate",
    "BIO": "Bio-Rad",
    "HIG": "Hartford (The)",
    "ICE": "Intercontinental Exchange",
    "TMUS": "T-Mobile US",
    "BRK.B": "Berkshire Hathaway",
    "DAL": "Delta Air Lines",
    "DIS": "Walt Disney Company (The)",
    "EL": "Estée Lauder Companies (The)",
    "F": "Ford Motor Company",
    "GOOGL": "Alphabet Inc. (Class A)",
    "IT": "Gartner",
    "JNJ": "Johnson & Johnson",
    "LLY": "Lilly (Eli)",
    "MCD": "McDonald's",
    "MMM": "3M",
    "NOW": "ServiceNow",
    "NVDA": "NVIDIA CORP",
    "T": "AT&T",
    "TGT": "Target Corporation",
    "XOM": "ExxonMobil",
    "RELIANCE.NS": "Reliance Industries Limited",
}


@pytest.fixture(scope="module")
def masker():
    aliases = [("Big Mouse",) if ticker == "DIS" else () for ticker in NAMES]
    return Masker(
        pd.DataFrame({"ticker": NAMES.keys(), "name": NAMES.values(), "aliases": aliases})
    )


# What goes is in braces, after C for company, T for ticker, D for date or Y for year.
@pytest.mark.parametrize(
    ("ticker", "marked"),
    [
        ("AAPL", "C{Apple Inc.} sues C{Nvidia} and C{Alphabet}"),
        ("AAPL", "C{Apple}'s margin beats C{Google}\u2019s"),
        ("AAPL", "C{APPLE} AND C{NVIDIA} RALLY"),
        ("NVDA", "Why C{nvidia} fell, and C{Nvidia}s rivals did not"),
        ("", "C{Disney}, C{Berkshire} and C{Lilly} lead; C{Big Mouse} hires"),
        ("", "C{Exxon Mobil} is C{Exxon}; C{Johnson and Johnson} is C{J&J}"),
        ("", "C{Estee Lauder} joins C{Estée Lauder}, C{3M} and C{AT&T}"),
        ("MCD", "C{McDonalds} or C{McDonald's} raises prices"),
        ("RELIANCE.NS", "C{Reliance} gains as C{Reliance Industries Ltd} reports"),
        ("TGT", "C{Target} cuts its sales target"),
        ("TGT", "C{Target}'s Price Target Raised"),
        ("TGT", "C{Target} price target lowered"),
        ("", "Movers: Peloton, C{Target}, Rivian"),
        ("HIG", "The C{Hartford} Names A Director"),
        ("ICE", "An Alliance With T{ICE} On Data"),
        ("TMUS", "Looking At C{T-Mobile}'s Options"),
        ("DAL", "C{Delta} shares climb"),
        ("", "C{Apple} (T{AAPL}), $T{NVDA}, NYSE:T{XYZ} and T{BRK-B} rose"),
        ("ALL", "C{Allstate} (T{ALL}) says all is well"),
        ("F", "C{Ford} (T{F}) gets an F"),
        ("", "Due D{May 5, 2024}, D{5 May}, D{Sept. 30th}, D{2024-05-05} or D{5/5/24}"),
        ("", "In Y{2023}, FYY{24}, Q3 Y{'24} and D{March 2025}"),
    ],
)
def test_what_identifies_goes_and_the_rest_stays(masker, ticker, marked):
    kinds = {"C": "[COMPANY]", "T": "[TICKER]", "D": "[DATE]", "Y": "[YEAR]"}
    mark = re.compile(r"([CTDY])\{(.*?)\}")
    assert masker.mask(mark.sub(r"\2", marked), "", ticker) == mark.sub(
        lambda m: kinds[m[1]], marked
    )


@pytest.mark.parametrize(
    "text",
    [
        "All of the analysts now target a higher price",
        "Analyst Raises Price Target On Strong Demand",
        "ALL EYES ARE ON THE FED NOW",
        "A rise in IT spending may help",
        "An apple a day, and the delta of an option",
        "The film stars Harrison Ford as a pilot",
        "BioNTech gains",
        "The Russell 2000 rose as 2000 stores took $2024 million",
        "Sales rose 20.24% to 1,999 units",
        "Rates May Fall As Troops March On",
        "  Spacing,\tline\nbreaks and <b>marks</b> \U0001f600 stay ",
    ],
)
def test_ordinary_words_stay(masker, text):
    assert masker.mask(text, "", "NVDA") == text


@pytest.mark.parametrize(
    ("publisher", "text", "expected"),
    [
        ("Reuters", "(REUTERS) - told Reuters", "([PUBLISHER]) - told [PUBLISHER]"),
        ("SeekingAlpha", "On Seeking Alpha today", "On [PUBLISHER] today"),
        ("Fortune", "A fortune, says Fortune", "A fortune, says [PUBLISHER]"),
        ("a(b", "So a(b says", "So [PUBLISHER] says"),
    ],
)
def test_the_publisher_goes(masker, publisher, text, expected):
    assert masker.mask(text, publisher) == expected


WORDS = [
    *NAMES,
    *NAMES.values(),
    "May",
    "5",
    "2024",
    "'s",
    "(",
    ")",
    ", ",
    " ",
    " ",
    "é",
    "[",
    "\n",
]


@given(st.lists(st.sampled_from(WORDS), max_size=12).map("".join))
def test_nothing_changes_but_what_a_placeholder_replaces(masker, text):
    kept = re.split(r"\[(?:COMPANY|TICKER|DATE|YEAR)\]", masker.mask(text, "", "TGT"))
    assert re.fullmatch(".+".join(map(re.escape, kept)), text, re.DOTALL)
