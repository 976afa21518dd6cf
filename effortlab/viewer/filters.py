"""From the address of the grid to the rows that it shows, and their order."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from effortlab.viewer.worker import MEMORY_MB
from effortlab_harness.errors import InputError
from effortlab_harness.store import connect, file_literal, literal, transaction

TESTS = {"is": "=", "is not": "IS DISTINCT FROM", "at least": ">=", "at most": "<="}
SCORES = {"right": "score >= 1", "partly right": "score > 0 AND score < 1", "wrong": "score <= 0"}
ORDERS = {
    "dearest": "-sum(cost_usd)",
    "cheapest": "sum(cost_usd)",
    "longest reasoning": "-max(thought)",
    "shortest reasoning": "min(thought)",
    "slowest": "-max(seconds)",
}
SEARCHED = ("reply", "reasoning", "input", "prompt")


@dataclass(frozen=True, slots=True)
class Selection:
    cells: str
    """A condition on the index's `cells`."""
    shown: str
    """What a cell displays, and so what arms can disagree on."""
    rank: str

    @property
    def lines(self) -> str:
        """A query for each line with a matching cell, and its `rank` to sort by."""
        return f"SELECT line, {self.rank} AS rank FROM cells WHERE {self.cells} GROUP BY line"


def select(query: Mapping[str, str], found: Path | None) -> Selection:
    """`found` holds the answers in which `search` found the query's text."""
    exact = [name for name in ("state", "arm", "cause") if query.get(name)]
    tests = [f"{name} = {literal(query[name])}" for name in exact]
    if score := query.get("score"):
        tests.append(_choice(SCORES, "score", score))
    if field := query.get("field"):
        tests.append(_field_test(field, query.get("test", "is"), query.get("value", "").strip()))
    if found:
        tests.append(f"key IN (FROM read_parquet({file_literal(found)}))")
    shown = "coalesce(answer, text)"
    if show := query.get("show"):
        shown = "text" if show == "text" else _field(show)
    if query.get("disagree"):
        tests.append(
            f"""line IN (SELECT line FROM cells
            WHERE {shown} IS NOT NULL AND NOT contains(arm, '/judge:')
            GROUP BY line HAVING min(hash({shown})) <> max(hash({shown})))"""
        )
    order = _choice(ORDERS, "sort", query["sort"]) if query.get("sort") else "0"
    condition = " AND ".join(f"({test})" for test in tests) or "true"
    return Selection(condition, shown, f"coalesce(({order})::DOUBLE, 'infinity')")


def search(store: Path, run: str, text: str, within: str, folder: Path) -> Path:
    """Write the keys of the answers that hold `text`, in any letter case. It reads whole texts."""
    pattern = literal("(?i)" + re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text))
    scans = {
        "reply": f"SELECT key FROM attempts WHERE regexp_matches(text, {pattern})",
        "reasoning": f"SELECT key FROM attempts WHERE regexp_matches(reasoning, {pattern})",
        "prompt": f"""SELECT key FROM wanted SEMI JOIN (
            FROM prompts WHERE regexp_matches(messages, {pattern})) USING (prompt_hash)""",
        "input": f"""SELECT key FROM wanted WHERE run = {literal(run)} AND (
            regexp_matches(id, {pattern}) OR hash(input_digest) IN (
                SELECT hash(digest) FROM stored_inputs WHERE regexp_matches(input, {pattern})))""",
    }
    file = folder / "found.parquet"
    with connect(store, memory_mb=MEMORY_MB) as con:
        con.execute("SET preserve_insertion_order = false; SET threads = 2")
        scan = f"COPY ({_choice(scans, 'within', within)}) TO {literal(file)}"
        transaction(con, lambda: con.execute(scan))
    return file


def _field(name: str) -> str:
    side, _, key = name.partition(".")
    return f"{_choice({'input': 'input', 'reply': 'reply'}, 'a field', side)}[{literal(key)}]"


def _field_test(field: str, test: str, value: str) -> str:
    sign = _choice(TESTS, "test", test)
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if math.isfinite(number) and sign in (">=", "<="):
        return f"try_cast({_field(field)} AS DOUBLE) {sign} {number!r}::DOUBLE"
    # Dates in ISO form sort rightly as text.
    return f"lower(coalesce({_field(field)}, '')) {sign} lower(shortened({literal(value)}))"


def _choice(choices: Mapping[str, str], name: str, given: str) -> str:
    if given not in choices:
        raise InputError(f'In the address, {name} is "{given}". Use one of: {", ".join(choices)}.')
    return choices[given]
