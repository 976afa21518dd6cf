"""A finished cascade's figures: what it saved, who answered, and what its audits found."""

import math
from dataclasses import dataclass
from functools import cached_property

import duckdb
import numpy as np
import pandas as pd

from effortlab_analysis.cascade.learn import prices_at
from effortlab_analysis.cascade.lots import Lot, threshold_for
from effortlab_analysis.cascade.replies import Setup, load_setup, read_drawn
from effortlab_analysis.cascade.routing import load_state
from effortlab_analysis.cascade.rule import Replies
from effortlab_analysis.compare.data import Comparison
from effortlab_analysis.compare.estimates import difference
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.means import Floats

_TARGETS = (0.8, 0.9, 0.95, 0.98, 0.99)


@dataclass(frozen=True)
class Audit:
    """A lot's audited rows, on which its rule can be replayed beside the reference."""

    lot: Lot
    ids: list[str]
    replies: Replies
    """The chain's steps, and then the reference."""
    stopped: int
    """How many of the lot's other rows have a cheap answer."""
    stopped_prompts: int
    """The same, counting equal rows once."""

    def replay(self, threshold: float) -> pd.DataFrame:
        """For each row: the step that answers it, whether that agrees, and what the row costs."""
        assert self.lot.rule
        cheap, reference_usd = self.replies.take(steps=slice(-1)), self.replies.usd[:, -1]
        leaders, rows = self.lot.rule.answerers(cheap, threshold), np.arange(len(self.ids))
        doubts, _ = self.lot.rule.doubts(cheap)
        return pd.DataFrame(
            {
                "id": self.ids,
                "step": np.array([*self.lot.rule.steps, -1])[leaders],
                "agrees": self.replies.answers[rows, leaders] == self.replies.answers[:, -1],
                "usd": prices_at(doubts, cheap.usd, reference_usd, threshold),
                "reference_usd": reference_usd,
            }
        )

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.replay(self.lot.threshold)

    @property
    def spared_usd(self) -> float:
        """Estimate what the reference would have cost on the rows that stopped."""
        alike = self.rows[self.rows["step"] >= 0]
        price = (alike if len(alike) else self.rows)["reference_usd"].mean()
        return float(self.stopped_prompts * price)


@dataclass(frozen=True)
class Findings:
    """All that a cascade's report says."""

    setup: Setup
    lots: list[Lot]
    audits: list[Audit]
    answered: pd.DataFrame
    """`rows` by the `stage` that settled them and the arm that they were `answered_by`."""
    unanswered: int
    spent_usd: float
    reference_spent_usd: float

    @property
    def rows(self) -> int:
        return int(self.answered["rows"].sum())

    @property
    def stopped(self) -> int:
        return sum(audit.stopped for audit in self.audits)

    @property
    def reference_usd(self) -> float:
        """What the reference alone would have cost. It is an estimate if any row stopped."""
        return self.reference_spent_usd + sum(audit.spared_usd for audit in self.audits)

    def audit_rows(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "rows": audit.lot.present,
                "chain": ", then ".join(str(self.setup.steps[s]) for s in audit.lot.rule.steps),
                "pilot_rows": audit.lot.pilot,
                "audited_rows": audit.lot.audit,
                "disagreements": int((~audit.rows["agrees"]).sum()),
                "tolerated": max(audit.lot.tolerated(self.setup.agreement), 0),
                "certified": audit.lot.threshold > 0,
                "likely_agreement": self._likely_agreement(audit, audit.lot.threshold),
            }
            for audit in self.audits
            if audit.lot.rule
        )

    def other_targets(self) -> pd.DataFrame:
        """What each promise would have cost, with the same chain, pilot and audit."""
        rows = []
        for target in sorted({*_TARGETS, self.setup.agreement}):
            usd, disagreements = self.spent_usd, 0.0
            for audit in self.audits:
                lot, threshold = audit.lot, threshold_for(audit.lot, target)
                more = _price(audit, threshold).mean() - _price(audit, lot.threshold).mean()
                usd += more * (lot.present - lot.drawn) * lot.distinct / lot.rows
                disagreements += lot.present * (1 - self._likely_agreement(audit, threshold))
            rows.append((target, usd, usd / self.reference_usd, 1 - disagreements / self.rows))
        return pd.DataFrame(rows, columns=["agreement", "usd", "price_share", "likely_agreement"])

    def score_change(self, comparison: Comparison) -> tuple[float, float, float] | None:
        """How the table's mean score differs from the reference's, with a 95% interval.

        Only rows with a cheap answer can differ. The audited rows like them have both answers.
        """
        named = comparison.scores.astype({"id": str, "arm": str})
        scores = named.set_index(["id", "arm", "generation"])["score"]
        steps, mean, below, above = self.setup.steps, 0.0, [], []
        for audit in (audit for audit in self.audits if audit.stopped):
            alike = audit.rows[audit.rows["step"] >= 0]
            own, reference = (
                scores.reindex(
                    [
                        (i, steps[s].arm, steps[s].generation)
                        for i, s in zip(alike["id"], chosen, strict=True)
                    ]
                ).to_numpy()
                for chosen in (alike["step"], [self.setup.reference] * len(alike))
            )
            scored = ~np.isnan(own - reference)
            if scored.sum() < 2:
                return None
            # Equal rows share their answers, and so their lottery number.
            clusters, distinct = pd.factorize(audit.replies.lottery[alike.index[scored], -1])
            tied = clusters if len(distinct) < len(clusters) else None
            found = difference((own - reference)[scored], 0, tied)
            share = audit.stopped / self.rows
            mean += share * found.mean
            below.append(share * (found.mean - found.low))
            above.append(share * (found.high - found.mean))
        return mean, mean - math.hypot(*below), mean + math.hypot(*above)

    @staticmethod
    def _likely_agreement(audit: Audit, threshold: float) -> float:
        lot, wrong = audit.lot, 1 - audit.replay(threshold)["agrees"].mean()
        return float(1 - wrong * max(lot.present - lot.drawn, 0) / lot.present)


def _price(audit: Audit, threshold: float) -> Floats:
    """What the audited rows cost under a threshold. With none, no cheap step is asked."""
    return audit.replay(threshold)["usd" if threshold else "reference_usd"].to_numpy()


def load_findings(con: duckdb.DuckDBPyConnection, run: str) -> Findings:
    setup, state, values = load_setup(con, run), load_state(con, run), {"run": run}
    con.execute(
        """CREATE OR REPLACE TEMP TABLE finals AS
        SELECT id, lot, place, stopped_after, answered_by, state, hash(key) AS purchase
        FROM cascade_states LEFT JOIN cascade_rows USING (run, id) WHERE run = $run""",
        values,
    )
    [(pending, unanswered)] = con.execute(
        "SELECT count(*) FILTER (state = 'pending'), count(*) - count(answered_by) FROM finals"
    ).fetchall()
    if pending or not state.is_finished:
        raise AnalysisError(
            f'The cascade "{run}" is not finished: {pending:,} rows have no final answer yet. '
            "Continue it with `effortlab run`; `effortlab status` says what holds it up."
        )
    audits = []
    for lot in (lot for lot in state.lots if lot.breaking_points is not None and lot.rule):
        assert lot.rule
        steps = [*lot.rule.steps, setup.reference]
        drawn = read_drawn(con, run, setup, lot.name, range(lot.pilot, lot.drawn), steps)
        [stopped] = con.execute(
            "SELECT count(*), count(DISTINCT purchase) FROM finals "
            "WHERE lot = ? AND stopped_after IS NOT NULL",
            [lot.name],
        ).fetchall()
        audits.append(Audit(lot, *drawn, *stopped))
    [(spent, on_reference)] = con.execute(
        """SELECT coalesce(sum(cost_usd), 0), coalesce(sum(cost_usd) FILTER (is_reference), 0)
        FROM (
            SELECT run, key, bool_or(is_reference) AS is_reference
            FROM wanted JOIN cascade_steps USING (run, model, effort, variant, generation)
            WHERE run = $run GROUP BY ALL
        ) JOIN charges USING (run, key)""",
        values,
    ).fetchall()
    answered = con.execute(
        """SELECT CASE WHEN stopped_after IS NOT NULL THEN 'cheap step ' || stopped_after
                WHEN place < drawn THEN 'pilot and audit' ELSE 'the reference' END AS stage,
            answered_by, count(*) AS rows, count(*) / sum(count(*)) OVER () AS share
        FROM finals JOIN (SELECT unnest($lots) AS lot, unnest($drawn) AS drawn) USING (lot)
        GROUP BY stage, answered_by ORDER BY stage <> 'pilot and audit', stage, answered_by""",
        {"lots": [lot.name for lot in state.lots], "drawn": [lot.drawn for lot in state.lots]},
    ).df()
    con.execute("DROP TABLE finals")
    return Findings(setup, state.lots, audits, answered, unanswered, spent, on_reference)
