"""What masking knows about English, and about the English of financial news."""

from collections.abc import Mapping
from functools import cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def english() -> Mapping[str, int]:
    """How often each lower-case word occurs in everyday speech. Rare words count 50."""
    from spellchecker import SpellChecker

    return dict(SpellChecker(language="en").word_frequency.dictionary)


LEGAL = _words(
    "inc incorporated corp corporation co cos company companies ltd limited plc llc lp nv sa ag se"
)
STRUCTURAL = LEGAL | _words("group holdings holding com new de")
"""What a name ends in, and a headline leaves out."""

TRADES = _words(
    "Brands Communications Cruises Energy Entertainment Financial Freight Global Industries "
    "International Line Management Networks Outdoor Pharmaceuticals Pizza Research Services "
    "Software Solutions Soup Systems Technologies Technology Wholesale Worldwide"
)
"""Words of a legal name that a list of companies often leaves out."""

EVERYDAY = _words(
    "arm ball block booking carrier chart coach compass crown discover dow flex gap globe match "
    "nasdaq pool progressive root shell snap southern square target toast travelers unity visa "
    "waters wish zoom"
)
"""Whole names that financial news also uses as words, or for an index or exchange."""

GENERIC = _words(
    # Words that open the names of many firms.
    "advanced air american analog analytics applied asian atlantic automatic bancorp bancshares "
    "bank best capital central citizens consolidated digital dollar eastern electronic energy "
    "equity european extra fair federal fifth financial first gen general genuine global gold "
    "health healthcare home indian interactive international lifesciences live mid national new "
    "north northern old pacific packaging power principal public real realty regions republic "
    "royal semiconductor south standard state steel take trade trans union united universal waste "
    "west western "
    # Places.
    "alaska alexandria alto america boston bristol california camden canadian china cincinnati "
    "devon erie essex florida hartford illinois india las norfolk norwegian palo texas vegas "
    "washington york "
    # Given names, and surnames that many share.
    "arthur brown charles eli franklin henry jack james johnson martin morgan parker philip ralph "
    "raymond simon smith stanley tyler walt willis"
)
"""These stand for an issuer only in a story filed under it, and only where used as a name."""

ABBREVIATIONS = _words(
    "ADR AG AI AM API AR ATH CA CAGR CD CEO CF CFO CO COO CPI CTO DC DD DE DJ DOJ EM EPS ER ES ESG "
    "ET ETF EU EV FCF FDA FI FTC FX FY GDP HD HR ICE ID II III IP IPO IR IRS IT IV LA LLC LNG LP "
    "MA MD MO MS NA NAV NY OK PC PE PEG PM PR PT REIT ROE ROI RS SA SE SEC TECH TV UK US USA USB "
    "USD VR"
)
"""Capitals that are seldom tickers, even where they are listed."""

SHORT_WORDS = _words(
    "a an as at be by do go he hi i if in is it me my no of oh on or so to up us we"
)

BEFORE_A_WORD = _words(
    "a an the its their his her our your this that these new no any price stock sales revenue "
    "profit inflation growth margin emissions climate production street analyst takeover "
    "acquisition buyout high higher low lower average mean raises raised lifts lifted cuts lowers "
    "lowered ups boosts hikes trims hits sets will may could would should not can must"
)
AFTER_A_WORD = _words(
    "price prices date dates jones composite futures industrials index of trade trades"
)
AFTER_A_NAME = _words(
    "stock shares earnings ceo cfo executive investors shareholders q said says sees reports "
    "reported announces announced beats misses upgraded downgraded declares posts quarterly"
)

OTHER_NAMES = {
    "advancedmicrodevices": ["AMD"],
    "alphabet": ["Google"],
    "americanexpress": ["Amex"],
    "bankofamerica": ["BofA"],
    "bnymellon": ["Bank of New York Mellon"],
    "citigroup": ["Citi", "Citibank"],
    "cocacola": ["Coke"],
    "geaerospace": ["General Electric"],
    "hewlettpackardenterprise": ["HP Enterprise"],
    "ibm": ["International Business Machines"],
    "metaplatforms": ["Facebook"],
    "onsemiconductor": ["onsemi"],
    "rtx": ["Raytheon"],
    "supermicro": ["Super Micro Computer"],
    "unitedparcelservice": ["UPS"],
}
"""Household names that cannot be derived from the listed one. `aliases` adds more."""
