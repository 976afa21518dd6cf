"""Which company a model meant by its guess."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_FILLER = re.compile(
    r"the|and|inc|incorporated|corp|corporation|co|company|companies|ltd|limited|plc|llc|lp|sa|nv"
    r"|ag|se|holdings?|group"
)


class Directory:
    """The probed stocks by symbol and name. Two share classes of one company go by one name."""

    def __init__(self, stocks: Iterable[tuple[str, str, Sequence[str]]]) -> None:
        """Index the stocks, each given as its ticker, its symbol, and its name and aliases."""
        self._symbols: dict[str, set[str]] = {}
        self._names: dict[str, set[str]] = {}
        openings: dict[str, set[str]] = {}
        companies: dict[str, str] = {}
        for ticker, symbol, names in stocks:
            companies[ticker] = "".join(_words(names[0])) if len(names) else ticker
            self._symbols.setdefault(_symbol(symbol), set()).add(ticker)
            for words in filter(None, map(_words, names)):
                self._names.setdefault("".join(words), set()).add(ticker)
                for length in range(1, len(words)):
                    openings.setdefault("".join(words[:length]), set()).add(ticker)
        # "Meta" is Meta Platforms, but "General" is nobody where several names open with it.
        for opening, tickers in openings.items():
            if len({companies[ticker] for ticker in tickers}) == 1:
                self._names.setdefault(opening, tickers)

    def meant(self, company: str, symbol: str) -> set[str]:
        """Find what a guess names. The symbol counts only where the name is none that is known."""
        return (
            self._names.get("".join(_words(company)))
            or self._symbols.get(_symbol(symbol))
            or self._symbols.get(_symbol(company), set())
        )


def _words(name: str) -> list[str]:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    plain = re.sub(r"\(.*?\)|\bclass [a-c]\b|\.com\b|[.'\u2019]", "", plain.casefold())
    return [word for word in re.findall(r"\w+", plain) if not _FILLER.fullmatch(word)]


def _symbol(symbol: str) -> str:
    """Spell a symbol one way, so that NYSE:BRK.B and BRK-B match."""
    return re.sub(r"\W", "", symbol.rpartition(":")[2].upper())
