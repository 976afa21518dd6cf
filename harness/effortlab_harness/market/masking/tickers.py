"""Find tickers in text. Those that are also words or abbreviations need evidence."""

import re
from collections.abc import Iterable, Set
from functools import cache

from effortlab_harness.market.masking.context import COMPANY, PUBLISHER, TICKER, Context
from effortlab_harness.market.masking.words import ABBREVIATIONS, AFTER_A_NAME, SHORT_WORDS, english

_EXCHANGE = re.compile(
    r"(?:NYSE|NASDAQ|Nasdaq|AMEX|OTC|CBOE|BATS|TSX|LSE|NSE|BSE|ASX|XETR|EURONEXT|HKEX|TWSE|TSE|KRX|"
    r"SIX|XNYS|XNAS)[A-Za-z]{0,8} ?$"
)
_QUOTED = re.compile(r"(:|: (?=[A-Z.]+[);,]))[A-Z0-9]{1,12}(?:[.-][A-Z]{1,2}\b)?(?![a-z])")
_SYMBOL = re.compile(
    r"[A-Z0-9](?<![A-Z0-9&].)[A-Z0-9&]*(?:[./-][A-Z]{1,2}\b)?"
    # Scraped text may run on into the next word: AVGOValuation.
    r"(?=s?(?![A-Za-z0-9&])|(?<=[A-Z]{4})[A-Z][a-z]{2})"
)
_SUFFIX = re.compile("[./-].*")
_WORD, _COMMON_WORD = 500, 20_000


class Tickers:
    """Finds and masks the listed stocks' symbols in a text."""

    def __init__(self, listed: Iterable[tuple[str, str]]) -> None:
        """`listed` holds (ticker, symbol) pairs."""
        self._owners: dict[str, set[str]] = {}
        for ticker, symbol in listed:
            for spelling in _spellings(symbol.upper()):
                self._owners.setdefault(spelling, set()).add(ticker)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._owners

    def mask(self, text: str, named: Set[str]) -> str:
        """Mask each ticker. `named` are the stocks that the story is known to be about."""
        doubtful = set()

        def sure(found: re.Match[str]) -> str:
            written = found[0]
            symbol = written if written.isalnum() or written in self else _SUFFIX.sub("", written)
            # U.S and T-X are not U and T.
            if symbol not in self._owners or (symbol != written and len(symbol) == 1):
                return written
            if "." in written or _is_plainly_a_ticker(written):
                return TICKER
            context = Context.around(text, found.start(), found.start() + len(symbol))
            if _is_ticker(symbol, context, not named.isdisjoint(self._owners[symbol])):
                return TICKER + written[len(symbol) :]
            doubtful.add(written)
            return written

        def among_tickers(found: re.Match[str]) -> str:
            if found[0] not in doubtful:
                return found[0]
            context = Context.around(text, *found.span())
            before, after = context.before, context.after
            closes = re.search(r"\[TICKER\], ?$", before) and re.match(r"[,)]|\.?$", after)
            return TICKER if closes or re.match(r", ?\[TICKER\]", after) else found[0]

        text = _SYMBOL.sub(sure, text)
        return _SYMBOL.sub(among_tickers, text) if doubtful and TICKER in text else text


def mask_quoted(text: str) -> str:
    """Mask a symbol that follows an exchange, as in `NYSE:XYZ`, whether listed or not."""

    def masked(found: re.Match[str]) -> str:
        is_quote = _EXCHANGE.search(text, max(0, found.start() - 16), found.start())
        return found[1] + TICKER if is_quote else found[0]

    return _QUOTED.sub(masked, text)


def _spellings(symbol: str) -> set[str]:
    bare = re.sub(r"\.[A-Z]{2,}$", "", symbol)
    if bare.isdigit():
        return {symbol} - {bare}
    return {symbol, *(re.sub("[./ -]", mark, bare) for mark in ".-/")}


def _is_short(symbol: str) -> bool:
    return len(symbol) == 1 or symbol in ABBREVIATIONS or symbol.lower() in SHORT_WORDS


@cache
def _is_plainly_a_ticker(symbol: str) -> bool:
    is_word = len(symbol) > 2 and english().get(symbol.lower(), 0) > _WORD
    return symbol.isalnum() and not is_word and not _is_short(symbol)


def _is_ticker(symbol: str, context: Context, is_own: bool) -> bool:
    before, after, following = context.before, context.after, context.following
    if f"{before[-1:]}{symbol}{after[:1]}" in (COMPANY, TICKER, PUBLISHER):
        return False
    if before.endswith("$") or _is_plainly_a_ticker(symbol):
        return True
    if before.endswith("(") and after.startswith((")", ",")):
        follows_name = bool(re.search(r"\[COMPANY\]\S{0,2} ?\($", before))
        return is_own or follows_name or (len(symbol) > 1 and symbol not in ABBREVIATIONS)
    is_shouted = context.previous.isupper() and following.isupper()
    is_shouted |= any(word.isupper() and len(word) > 3 for word in (context.previous, following))
    if (
        is_shouted
        or re.search(r"(?:[-.'/]|Class |Series )$", before)
        or re.match(r"-|\.[A-Z]", after)
    ):
        return False
    if symbol in ("A", "I"):
        return False
    is_marked = (
        following.lower() in AFTER_A_NAME
        or after.startswith(("'s", "\u2019s"))
        or before.endswith(f"{COMPANY} ")
    )
    if _is_short(symbol):
        return is_own and (is_marked or len(symbol) > (2 if before else 1))
    return is_own or is_marked or english().get(symbol.lower(), 0) < _COMMON_WORD
