"""Stopping a study at a doubtful jump in a stock that it can hold, with a file to answer in."""

import csv
import io
import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.jumps import Jump
from effortlab_harness.market.panel import TO_CONFIRM, Panel
from effortlab_harness.market.settings import MarketData

_LISTED = 20
_KINDS = """\
  split      with a ratio of new shares to old, such as 2:1, or 1:10 in reverse
  bonus      with a ratio of extra shares to those held, such as 1:1
  dividend   with the amount for each share
  demerger   with the value that each share received as the amount
  real       the price really moved, so it is a return
  bad_print  the bar is wrong, and is left out (bad_open if only its open is)"""


def confirmed(
    panel: Panel,
    data: MarketData,
    tickers: Collection[str],
    first: pd.Timestamp,
    last: pd.Timestamp,
    *,
    is_study: bool = True,
) -> Panel:
    """Stop at a doubtful jump in these stocks and dates, or return the panel as they see it."""
    found, held = panel.findings, set(tickers)
    meanwhile = [jump for jump in found.doubts if first <= jump.date <= last]
    doubts = [jump for jump in meanwhile if jump.ticker in held]
    if doubts and data.jumps == "ask":
        raise InputError(_question(doubts, panel, data, is_study))
    counts = {**found.counts, "jumps_elsewhere": len(meanwhile) - len(doubts)}
    return replace(panel, findings=replace(found, doubts=doubts, counts=counts))


def _question(doubts: Sequence[Jump], panel: Panel, data: MarketData, is_study: bool) -> str:
    rows = {(action.ticker, action.date): action.kind for action in panel.findings.stated}
    lines = []
    for jump in doubts[:_LISTED]:
        kind = rows.get((jump.ticker, jump.date))
        lines.append(
            f"  {jump.ticker}  {jump.date:%Y-%m-%d}  {jump.move:+.0%} {jump.reason}"
            + (f", which its {kind} row does not explain" if kind else "")
        )
    if len(doubts) > _LISTED:
        lines.append(f"  and {len(doubts) - _LISTED:,} more")
    own = data.corporate_actions
    if new := [jump for jump in doubts if (jump.ticker, jump.date) not in rows]:
        file = _write(new, data.folder)
        ending = f"add its rows to {own}" if own else f'set corporate_actions = "{file.name}"'
        where = " under [study]" if is_study and not own else ""
        step = f"Fill in the kind of each in {file}, and {ending}{where}"
    else:
        step = f"Fill in or correct their rows in {own}"
    count = "a jump" if len(doubts) == 1 else f"{len(doubts):,} jumps"
    holder = "the study" if is_study else "a portfolio"
    return "\n".join(
        [
            f"{data.prices}: {count} in stocks that {holder} can hold may be a split, a demerger "
            f"or a misprint.{' Nothing was bought.' * is_study}",
            *lines,
            f"{step}. The kinds are:",
            _KINDS,
            'To resume a study that an earlier release began, set jumps = "remove" instead.'
            if is_study
            else 'If the prices are adjusted and every move is real, set jumps = "keep" instead.',
        ]
    )


def _write(doubts: Sequence[Jump], folder: Path) -> Path:
    """Write the file of jumps to confirm, without replacing one that the user has begun."""
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow(["ticker", "date", "kind", "ratio", "amount", "move", "note"])
    for jump in doubts:
        # A spreadsheet would run a ticker that begins like a formula.
        ticker = f"'{jump.ticker}" if jump.ticker[0] in "=+-@" else jump.ticker
        rows.writerow([ticker, jump.date.date(), "", "", "", f"{jump.move:.4f}", jump.reason])
    content = text.getvalue().encode()
    paths = (folder / f"{TO_CONFIRM}{f'-{n}' * (n > 1)}.csv" for n in itertools.count(1))
    try:
        path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"{folder}: the price jumps to confirm cannot be written here ({error}). Move the "
            "manifest to a folder of your own."
        ) from None
    return path
