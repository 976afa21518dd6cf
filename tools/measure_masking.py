"""Measure what masking leaves and what it damages.

    python tools/measure_masking.py NEWS COMPANIES [LABELS]

It counts, over every row, what a plain search still finds. LABELS is a JSONL file of {"story",
"ticker", "remove": [...]}. `story` is the digest of a row's opening, so that the file holds no
article, and `remove` lists each string of the opening that should go, wherever it is whole words.
masking_labels.jsonl is model-labelled: see docs/data.md.
"""

import hashlib
import json
import re
import sys
import time
from collections import Counter
from pathlib import Path

from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.masking.masker import Masker
from effortlab_harness.market.news import load_news
from effortlab_harness.market.settings import MarketData

OPENING_CHARACTERS = 700
PLACEHOLDER = re.compile(r"\[(?:COMPANY|TICKER|DATE|YEAR|PUBLISHER)\]")
LEGAL = re.compile(r" \(.*|,? (?:Inc|Corp|Corporation|Company|Companies|plc|& Co)\b.*")


def removed_spans(text: str, masked: str) -> list[tuple[int, int]]:
    """This fails if anything but the placeholders differs, which is a finding too."""
    found = re.fullmatch("(.+?)".join(map(re.escape, PLACEHOLDER.split(masked))), text, re.DOTALL)
    if found is None:
        raise SystemExit(f"Masking changed more than it replaced: {text!r}")
    return [found.span(group + 1) for group in range(len(found.groups()))]


def search_every_row(data: MarketData) -> None:
    companies, news = load_companies(data), load_news(data).rows
    names = {
        t: LEGAL.sub("", n) for t, n in zip(companies["ticker"], companies["name"], strict=True)
    }
    rows = news[news["ticker"].isin(names)].to_dict("records")
    texts = [f"{row['title']}\n{row['text']}" for row in rows]
    start = time.process_time()
    masker = Masker(companies)
    masked = [masker.mask(t, r["publisher"], r["ticker"]) for t, r in zip(texts, rows, strict=True)]
    print(f"{len(rows):,} rows masked in {time.process_time() - start:.1f} CPU seconds")
    counts: Counter[tuple[str, str]] = Counter()
    for row, before, after in zip(rows, texts, masked, strict=True):
        searches = {
            "own listed name": re.escape(names[row["ticker"]]),
            "own ticker, of three letters or more": row["ticker"] if row["ticker"][2:] else "",
            "own publisher": re.escape(row["publisher"]),
            "a year from 2015 to 2035": r"20(?:1[5-9]|2\d|3[0-5])",
        }
        for what, pattern in searches.items():
            for when, text in (("before", before), ("after", after)):
                counts[what, when] += bool(pattern and re.search(rf"\b{pattern}\b", text))
    for what in searches:
        print(
            f"  rows with {what}: {counts[what, 'before']:,} before, {counts[what, 'after']:,} "
            "after"
        )


def score_labels(data: MarketData, path: Path) -> None:
    masker = Masker(load_companies(data))
    counts: Counter[str] = Counter()
    items = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    labelled = {(item["story"], item["ticker"]): item["remove"] for item in items}
    for row in load_news(data).rows.to_dict("records"):
        text = f"{row['title']}\n{row['text']}"[:OPENING_CHARACTERS]
        key = hashlib.sha256(text.encode()).hexdigest()[:16], row["ticker"]
        if key not in labelled:
            continue
        removed = removed_spans(text, masker.mask(text, row["publisher"], row["ticker"]))
        labels = "|".join(map(re.escape, sorted(labelled.pop(key), key=len, reverse=True)))
        wanted = [
            m.span()
            for m in re.finditer(rf"(?:(?<![A-Z])|(?=\d))(?:{labels})(?![a-rt-z])", text)
            if m[0]
        ]
        gone = {at for span in removed for at in range(*span)}
        counts.update(texts=1, words=len(text.split()), mentions=len(wanted), masks=len(removed))
        for start, end in wanted:
            stays = [at for at in range(start, end) if at not in gone and text[at].isalnum()]
            if stays:
                kind = "left whole" if gone.isdisjoint(range(start, end)) else "left in part"
                counts[kind] += 1
                print(f"  {kind}: {text[start:end]}", file=sys.stderr)
        for start, end in removed:
            if not any(a < end and start < b for a, b in wanted):
                counts["wrong masks"] += 1
                print(f"  wrong mask: {text[max(0, start - 20) : end + 20]!r}", file=sys.stderr)
    print(", ".join(f"{count:,} {what}" for what, count in counts.items()))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    news, companies, *labels = map(Path, sys.argv[1:])
    settings = MarketData(prices=news, news=news, companies=companies)
    search_every_row(settings)
    for file in labels:
        score_labels(settings, file)
