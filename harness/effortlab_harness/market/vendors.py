"""Find the daily bars in a vendor's JSON reply, however deep it wraps them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from effortlab_harness.market.sheets import plain

_LETTERS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_CLOSES = {"c", "close", "4close", "adjclose", "adjustedclose", "closeprice"}
_SYMBOLS = {"symbol", "ticker", "2symbol", "datasetcode"}
_CANDLE = ("date", "open", "high", "low", "close", "volume")


def spelled_out(names: Sequence[str]) -> list[str]:
    """Write out Polygon's and Alpaca's one-letter fields. In capitals they would be tickers."""
    if not {"o", "h", "l", "c"} <= set(names):
        return list(names)
    return [(_LETTERS | {"T": "ticker", "S": "ticker"}).get(name, name) for name in names]


def bars_in(document: Any, records: list[Any]) -> list[Any]:
    """The `records` that the document's outer shape gives, unless its bars lie deeper."""
    if records and _is_bar(records[0]):
        stock = _noted(document)
        return [stock | bar if isinstance(bar, dict) else bar for bar in records]
    return list(_bars(document, {})) or records


def _is_bar(record: Any) -> bool:
    return isinstance(record, dict) and any(
        plain(name) in _CLOSES and not isinstance(value, list | dict)
        for name, value in record.items()
    )


def _bars(node: Any, stock: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Walk the reply. `stock` holds the ticker that the enclosing objects named, if any."""
    if isinstance(node, list):
        for item in node:
            if _is_bar(item):
                yield item if _symbol(item) else {**stock, **item}
            else:
                yield from _bars(item, stock)
    elif isinstance(node, dict):
        stock = _symbol(node) or _noted(node) or stock
        if rows := _rows(node):
            yield from _bars(rows, stock)
            return
        for key, value in node.items():
            is_ticker = re.fullmatch(r"[A-Z\d^][A-Z\d.:=&_-]*", key)
            yield from _bars(value, {"ticker": key} if is_ticker else stock)


def _noted(node: Any) -> dict[str, str]:
    """The ticker that an object's metadata names."""
    keys = [key for key in node if plain(key).startswith("meta")] if isinstance(node, dict) else []
    return _symbol(node[keys[0]]) if keys else {}


def _symbol(node: Any) -> dict[str, str]:
    named = (v for k, v in node.items() if plain(k) in _SYMBOLS) if isinstance(node, dict) else ()
    return next(({"ticker": name} for name in named if isinstance(name, str)), {})


def _rows(node: dict[str, Any]) -> list[dict[str, Any]]:
    """Make records of an object that holds a table in any other way."""
    if node and all(key[:4].isdigit() and _is_bar(bar) for key, bar in node.items()):
        return [{"date": day, **bar} for day, bar in node.items()]
    match node:
        case {"timestamp": list(times), "indicators": {"quote": [dict(quote)], **others}}:
            node = {"timestamp": times, **quote}
            match others:
                case {"adjclose": [dict(adjusted)]}:
                    node |= adjusted
        case {"candles": [[_, _, _, _, _, *_], *_] as candles}:
            return _named(_CANDLE, candles)
        case {"column_names": list(names), "data": list(data)}:
            return _named(names, data)
        case {"columns": [dict(), *_] as columns, "data": list(data)}:
            return _named([column.get("name") for column in columns], data)
    lists = {name: cells for name, cells in node.items() if isinstance(cells, list)}
    if _CLOSES.isdisjoint(map(plain, lists)) or len(set(map(len, lists.values()))) > 1:
        return []
    return _named(list(lists), list(map(list, zip(*lists.values(), strict=True))))


def _named(names: Sequence[Any], rows: list[Any]) -> list[dict[str, Any]]:
    return [dict(zip(map(str, names), row, strict=False)) for row in rows if isinstance(row, list)]
