"""Decide a cascade's next stage from the store: draw new rows, advance each lot, and route rows."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from effortlab_analysis.cascade.lots import WHY_ALONE, Lot, advance, begin, certify, threshold_for
from effortlab_analysis.cascade.replies import Setup, load_setup, read_drawn, read_replies
from effortlab_analysis.cascade.rule import Replies
from effortlab_analysis.report.cells import listed

DRAW = "md5($seed || ' ' || id)"
"""SQL for the random order of a lot, which the order of the input does not affect."""
_LEAST_PRESENT = 0.9

Record = Callable[[str, Iterable[pa.RecordBatch]], None]
"""Takes rows for one of the cascade's tables. Those of one stage are stored together."""


class State(BaseModel):
    """Where a cascade stands, as the view `cascades` holds it."""

    turn: int = 0
    agreement: float = 0
    lots: list[Lot] = []
    is_finished: bool = False


@dataclass(frozen=True, slots=True)
class Stage:
    """What a cascade does next."""

    is_new: bool
    is_finished: bool
    news: list[str]
    """What each lot that has moved on now asks, in words."""


def load_state(con: duckdb.DuckDBPyConnection, run: str) -> State:
    found = con.execute("SELECT state FROM cascades WHERE run = ?", [run]).fetchone()
    return State.model_validate_json(found[0]) if found else State()


def next_stage(
    con: duckdb.DuckDBPyConnection, run: str, record: Record, *, is_resuming: bool
) -> Stage:
    """Record what the cascade does next, if anything.

    Unless it `is_resuming`, the rows are as they were, and all that was due is answered.
    """
    before = load_state(con, run)
    decision = _Decision(con, run, load_setup(con, run), before.model_copy(deep=True), record)
    state = decision.state
    if is_resuming and (decision.follow_edits() or decision.has_pending()):
        state.is_finished = False
    else:
        state.is_finished = all(lot.stage == "reference" for lot in state.lots)
        decision.advance_lots()
    if state != before:
        state.turn += 1
        row = {"run": run, "turn": state.turn, "basis": decision.setup.basis}
        rows = [row | {"state": state.model_dump_json()}]
        record("cascade_states", [pa.RecordBatch.from_pylist(rows)])
    news = [_news(lot, decision.setup) for lot in state.lots if lot not in before.lots]
    news += ["nothing: each row has its final answer"] * (state.is_finished > before.is_finished)
    return Stage(state != before, state.is_finished, news)


def _news(lot: Lot, setup: Setup) -> str:
    steps = listed([str(setup.steps[step]) for step in lot.steps])
    if lot.why_alone:
        return f"{WHY_ALONE[lot.why_alone]}, so {steps} answers all {lot.present:,} rows"
    return {
        "pilot": f"a pilot of {lot.pilot:,} rows, asking {steps}",
        "audit": f"an audit of {lot.audit:,} fresh rows, asking {steps}",
        "cheap": f"asking {steps} the rows that are still open",
        "reference": f"asking {steps} the rows that are still in doubt",
    }[lot.stage]


@dataclass(frozen=True, slots=True)
class _Decision:
    """Changes `state` to the next stage, and records the rows that go with it."""

    con: duckdb.DuckDBPyConnection
    run: str
    setup: Setup
    state: State
    record: Record

    def has_pending(self) -> bool:
        return bool(
            self.con.execute(
                """FROM cascade_due JOIN states USING (run, id, model, effort, variant, generation)
                WHERE run = ? AND state IN ('pending', 'skipped') LIMIT 1""",
                [self.run],
            ).fetchall()
        )

    def advance_lots(self) -> None:
        routed = [lot for lot in self.state.lots if lot.stage == "cheap"]
        self.record("cascade_stops", (batch for lot in routed for batch in self._stops(lot)))
        for lot in self.state.lots:
            advance(lot, self.setup.goal, partial(self._read, lot))

    def _read(self, lot: Lot, first: int, last: int, steps: list[int]) -> Replies:
        return read_drawn(self.con, self.run, self.setup, lot.name, range(first, last), steps)[1]

    def follow_edits(self) -> bool:
        """Bring the lots up to date with the rows and the promise. Returns whether they changed."""
        con, state, goal = self.con, self.state, self.setup.goal
        con.execute(
            """CREATE OR REPLACE TEMP TABLE membership AS
            SELECT id, lot, now.requests, now.requests IS NOT DISTINCT FROM was.requests AS stays
            FROM (
                SELECT id, sum(('0x' || key[:12])::BIGINT)::BIGINT AS requests
                FROM wanted WHERE run = $run GROUP BY id
            ) AS now FULL JOIN (FROM cascade_rows WHERE run = $run) AS was USING (id)""",
            {"run": self.run},
        )
        counts = con.execute(
            "SELECT lot, count(*) FILTER (stays), count(*) FROM membership GROUP BY 1"
        )
        present, total = {}, {}
        for name, stay, all_rows in counts.fetchall():
            present[name], total[name] = stay, all_rows
        is_same_promise, state.agreement = state.agreement == goal.agreement, goal.agreement
        if present == total and is_same_promise:
            return False
        # A rule outlives its lot, but not all of its rows: by then the job is another one.
        survivors = [lot for lot in state.lots if present.get(lot.name)]
        audited = [lot for lot in survivors if lot.breaking_points is not None]
        kept = [
            lot
            for lot in survivors
            if present[lot.name] >= _LEAST_PRESENT * lot.rows
            and (lot in audited or (lot.stage == "reference" and is_same_promise))
        ]
        for lot in kept:
            lot.present = present[lot.name]
            if lot in audited and threshold_for(lot, goal.agreement) != lot.threshold:
                certify(lot, goal)
        state.lots = kept
        names = {"kept": [lot.name for lot in kept], "run": self.run}
        left = "SELECT $run AS run, lot, id FROM membership WHERE NOT stays AND lot IN $kept"
        self.record("cascade_left", con.sql(left, params=names).to_arrow_reader())
        number = max((lot.number + 1 for lot in audited), default=0)
        self._draw(number, next((lot for lot in reversed(audited) if lot.threshold), None))
        return True

    def _draw(self, number: int, earlier: Lot | None) -> None:
        """Make a lot of the rows that are in none. It takes the rule of an `earlier` one."""
        con, values = self.con, {"kept": [lot.name for lot in self.state.lots], "run": self.run}
        new = """(FROM membership WHERE requests IS NOT NULL
            AND NOT (stays AND list_contains($kept::VARCHAR[], lot)))"""
        [(rows, distinct)] = con.execute(
            f"""SELECT count(*), count(DISTINCT hash(key)) FROM {new} JOIN wanted USING (id)
            JOIN cascade_steps USING (run, model, effort, variant, generation)
            WHERE run = $run AND is_reference""",
            values,
        ).fetchall()
        if not rows:
            return
        lot = Lot(
            name=secrets.token_hex(6), number=number, rows=rows, present=rows, distinct=distinct
        )
        if earlier:
            lot.rule, lot.forecast = earlier.rule, earlier.forecast
        begin(lot, self.setup.goal)
        self.state.lots.append(lot)
        drawn = con.sql(
            f"""SELECT $run AS run, $lot AS lot, id, requests,
                row_number() OVER (ORDER BY {DRAW}) - 1 AS place FROM {new}""",
            params=values | {"lot": lot.name, "seed": f"{self.setup.seed} {number}"},
        )
        self.record("cascade_rows", drawn.to_arrow_reader())

    def _stops(self, lot: Lot) -> Iterator[pa.RecordBatch]:
        """The rows that may stop after the step that the lot has just asked."""
        assert lot.rule
        steps = lot.rule.steps[: lot.rule.steps.index(lot.steps[0]) + 1]
        rows = f"""lot = '{lot.name}' AND place >= {lot.drawn}
            AND id NOT IN (SELECT id FROM cascade_stops WHERE run = $run)"""
        for ids, replies in read_replies(self.con, self.run, self.setup, rows, steps):
            doubts, leaders = lot.rule.doubts(replies)
            stop = doubts[:, -1] < lot.threshold
            shared = {"run": self.run, "lot": lot.name, "routing": lot.routing}
            yield pa.record_batch(
                {name: pa.repeat(value, stop.sum()) for name, value in shared.items()}
                | {"id": ids.filter(stop), "stopped_after": pa.repeat(len(steps), stop.sum())}
                | {"step": np.array(steps)[leaders[stop, -1]]}
            )
