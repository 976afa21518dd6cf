"""The days and the names that made most of a difference, and what each arm saw and said of them."""

import json
import re
from collections.abc import Iterator
from textwrap import shorten
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.study import Arm, Pair
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import ledgers, paired
from effortlab_analysis.report.cells import number
from effortlab_analysis.report.document import Block, Section, Table

MOST = 5
PAIRS_ON_PAGE = 2
QUOTED = 3
EXCERPT = 2000
"""Characters of a packet or of reasoning that the files keep. The store has the whole."""
SIDES = ("", "baseline_")
EVIDENCE = ("saw", "score", "confidence", "reasoned", "key")


def drivers(family: Family) -> pd.DataFrame:
    """Find the `MOST` days and names that pushed furthest in the direction of each pair's effect.

    Each row points at one position: a day's largest, or a name's largest.
    """
    return pd.DataFrame([row for pair in family.pairs for row in _of_pair(family, pair)])


def _of_pair(family: Family, pair: Pair) -> Iterator[dict[str, Any]]:
    portfolios, study = family.portfolios, family.study
    daily = paired(portfolios, pair).net_bps(study.settings.charge_bps())
    if not len(daily) or abs(effect := float(daily.mean())) < 1e-9:
        return
    sign, (ours, theirs) = np.sign(effect), ledgers(portfolios, *pair)
    made = ours.contributions_bps - theirs.contributions_bps
    gap = portfolios.difference(pair, "book") * portfolios.complete(*pair)[:, None]

    def row(kind: str, bps: float, formed: int, asset: int) -> dict[str, Any]:
        found: dict[str, Any] = family.labels(pair) | {"kind": kind, "bps": bps}
        found |= {"share": bps / effect, "formation_date": study.formation_dates[formed]}
        found |= {"ticker": study.tickers[asset], "asset": study.assets[asset]}
        for side, arm in zip(SIDES, pair, strict=True):
            found[f"{side}signal"] = round(study.scores[arm, 1].signal[formed, asset], 12)
            found[f"{side}weight"] = portfolios.weights(arm, "book")[formed, asset]
        chunk = study.chunks[formed, asset]
        return found | {"holding_return": portfolios.holding_returns[formed, asset], "chunk": chunk}

    for day in np.argsort(-sign * daily, kind="stable")[:MOST]:
        session, asset = ours.sessions[day], int(np.argmax(sign * made[day]))
        # The open cohort in which the arms differ most on it, or else the last in which they did.
        apart = np.abs(gap[:, asset]) * (study.formation_sessions <= session)
        still_open = apart * (study.formation_sessions + study.holds > session)
        formed = still_open.argmax() if still_open.any() else np.flatnonzero(apart).max(initial=0)
        yield row("day", daily[day] / len(daily), int(formed), asset) | {
            "return_date": study.sessions[session],
            "day_bps": daily[day],
            "stock_day_bps": made[day, asset],
            "day_weight": ours.positions[day, asset],
            "baseline_day_weight": theirs.positions[day, asset],
        }
    totals, by_cohort = made.mean(axis=0), sign * gap * portfolios.held.sum(axis=1)
    for name in np.argsort(-sign * totals, kind="stable")[:MOST]:
        if sign * totals[name] > 0:
            yield row("name", totals[name], int(by_cohort[:, name].argmax()), name)


def with_evidence(
    rows: pd.DataFrame, family: Family, con: duckdb.DuckDBPyConnection
) -> pd.DataFrame:
    """Add each arm's packet, reply and reasoning for each row's position, from the store."""
    arms, tasks = {family.name(arm): arm for arm in family.arms}, family.study.tasks
    primary = tasks[
        (tasks["generation"] == 1) & tasks["formation_date"].isin(rows["formation_date"])
    ]
    keys = primary.set_index([*Arm._fields, "formation_date", "chunk"])["key"].to_dict()
    wanted = {
        side: [
            keys.get((*arms[name], day, chunk))
            for name, day, chunk in rows[[column, "formation_date", "chunk"]].to_numpy()
        ]
        for side, column in zip(SIDES, ("arm", "baseline"), strict=True)
    }
    answers = con.execute(
        "SELECT key, prompt_hash, text, attempt FROM answers WHERE run = ? AND key IN ?",
        [family.study.record.run, [key for side in wanted.values() for key in side if key]],
    ).fetchall()

    # Apart, since one join of all three would hold far more text than it returns.
    def texts(view: str, name: str, text: str, place: int) -> dict[str, str | None]:
        query = f"SELECT {name}, {text} FROM {view} WHERE {name} IN ?"
        return dict(con.execute(query, [[row[place] for row in answers]]).fetchall())

    asked = texts("prompts", "prompt_hash", "messages", 1)
    thought = texts("attempts", "attempt", "reasoning", 3)
    by_key = {key: (asked.get(p), text, thought.get(a)) for key, p, text, a in answers}
    for side, chosen in wanted.items():
        found = [
            (*_about(asset, ticker, *by_key.get(key, (None,) * 3)), key)
            for key, asset, ticker in zip(chosen, rows["asset"], rows["ticker"], strict=True)
        ]
        rows = rows.join(pd.DataFrame(found, rows.index, [side + name for name in EVIDENCE]))
    return rows


def _about(
    asset: str, ticker: str, messages: str | None, reply: str | None, reasoning: str | None
) -> tuple[str, float, float, str]:
    seen, header = [], list[str]()
    for line in json.loads(messages)[-1]["content"].split("\n") if messages else ():
        if line.startswith("asset|"):
            header = line.split("|")[1:]
        elif line.startswith(f"{asset}|"):
            seen.append("; ".join(map(" ".join, zip(header, line.split("|")[1:], strict=False))))
        elif line.startswith(f'{{"asset":"{asset}"'):
            seen.append(line.replace(f'"asset":"{asset}",', "", 1))
    items = json.loads(reply)["items"] if reply else []
    item: dict[str, Any] = next((each for each in items if each["asset"] == asset), {})
    sentences = re.split(r"(?<=[.!?])\s+|\n+", reasoning or "")
    mention = re.compile(rf"\b(?:{asset}|{re.escape(ticker)})\b")
    said = " ".join(filter(mention.search, sentences)) or reasoning or ""
    # Text is what tells two stocks apart at a glance, so it comes before the many numbers.
    saw = " | ".join(reversed(seen))[:EXCERPT]
    return saw, item.get("score", np.nan), item.get("confidence", np.nan), said[:EXCERPT]


def drivers_section(rows: pd.DataFrame, contrasts: pd.DataFrame) -> Section:
    title = "The days and names behind a difference"
    if rows.empty:
        return Section(title, [])
    pair = ["arm", "baseline"]
    clearest = contrasts.sort_values("p", kind="stable")[pair].merge(rows[pair].drop_duplicates())
    shown = clearest.head(PAIRS_ON_PAGE).merge(rows)
    share = {"share": "Share of the whole effect"}
    tables = {
        "day": (
            "The days that made most of the effect",
            "Each with the stock that did most on that day. The difference is after costs.",
            {"return_date": "Day", "day_bps": "Difference that day (bps)"}
            | share
            | {"ticker": "Stock", "stock_day_bps": "Its part that day (bps)"}
            | {"day_weight": "Arm held that day", "baseline_day_weight": "Baseline held"},
        ),
        "name": (
            "The stocks that made most of the effect",
            "Before costs, each with the one cohort in which it did most.",
            {"ticker": "Stock", "bps": "Over all days (bps a day)"}
            | share
            | {"formation_date": "Cohort", "weight": "Arm held in it"}
            | {"baseline_weight": "Baseline held", "holding_return": "Return while it was held"},
        ),
    }
    percent = ["share", "holding_return"]
    percent += [side + name for side in SIDES for name in ("weight", "day_weight")]
    blocks: list[Block] = [
        "These are picked with hindsight, to be read and not to be tested. Shares can pass 100%, "
        "since other days and stocks pulled the other way. The page has the clearest contrasts. "
        "The files have them all, with what both arms saw, scored and reasoned."
    ]
    for kind, (heading, how, columns) in tables.items():
        blocks.append(
            Table(
                f"contrast_{kind}s",
                heading,
                how,
                rows[rows["kind"] == kind].drop(columns="kind").dropna(axis="columns", how="all"),
                {"arm": "Arm", "baseline": "Baseline"} | columns,
                decimals={"share": 0, "bps": 2, "day_bps": 0, "stock_day_bps": 0},
                percent=percent,
                page=shown[shown["kind"] == kind],
            )
        )
    if "saw" in rows:
        quoted = shown[shown["kind"] == "name"].head(QUOTED)
        blocks += [words for row in quoted.to_dict("records") for words in _quotes(row)]
    return Section(title, blocks)


def _quotes(row: dict[Any, Any]) -> Iterator[str]:
    yield f"{row['ticker']} on {row['formation_date']:%Y-%m-%d}:"
    for side, name in zip(SIDES, (row["arm"], row["baseline"]), strict=True):
        saw, score, confidence, reasoned, _ = (row[side + column] for column in EVIDENCE)
        words = f"{name} gave it a signal of {number(row[f'{side}signal'])}."
        if not pd.isna(score):
            words = f"{name} scored it {number(score)}, with confidence {number(confidence)}."
        if side and saw and saw == row["saw"]:
            words += " It saw the same."
        elif saw:
            words += f" It saw: {saw[:300]}{'...' if saw[300:] else ''}"
        if reasoned:
            words += f' It reasoned: "{shorten(reasoned, 300, placeholder="...")}"'
        yield words
