"""From a store to the report of a cascade."""

from dataclasses import dataclass
from typing import Any

import duckdb
import pandas as pd

from effortlab_analysis.cascade.findings import Findings, load_findings
from effortlab_analysis.cascade.lots import WHY_ALONE
from effortlab_analysis.compare.data import Comparison, load_comparison
from effortlab_analysis.compare.targets import Functions
from effortlab_analysis.report.cells import counted, dollars, listed, number
from effortlab_analysis.report.document import Block, Report, Section, Table
from effortlab_analysis.report.record import load_record
from effortlab_analysis.report.shared import protocol_section, run_cautions

_NO_TASKS = pd.DataFrame(columns=["key", "state", "unpriced"])


@dataclass(frozen=True, slots=True, repr=False)
class CascadeReport(Report):
    """A cascade's report, whose `decision` holds its main figures."""

    @property
    def decision(self) -> dict[str, Any]:
        [figures] = self.tables["cascade"].to_dict("records")
        return {str(name): value for name, value in figures.items()}


def cascade_report(
    con: duckdb.DuckDBPyConnection, run: str, functions: Functions | None = None
) -> CascadeReport:
    """Report on a finished cascade. `functions` are the user's scorers, if it names any."""
    record, found = load_record(con, run), load_findings(con, run)
    figures: dict[str, Any] = {
        "reference": found.setup.reference_arm,
        "agreement": found.setup.agreement,
        "rows": found.rows,
        "cheap_rows": found.stopped,
        "spent_usd": found.spent_usd,
        "reference_usd": found.reference_usd,
    }
    compare = record.settings.get("compare") or {}
    if found.stopped and (compare.get("truth") or compare.get("fields")):
        figures |= _scores(con, found, load_comparison(con, run, functions))
    return CascadeReport(
        run,
        record.simulated,
        _headline(found),
        _answer(found, figures),
        [*_cautions(found), *run_cautions(record, _NO_TASKS)],
        [
            Section("Who answered", [_answered_table(found)]),
            Section("The audit", _audit_blocks(found)),
            Section("Other targets", _target_blocks(found)),
        ],
        appendix=[
            Section("Figures", [Table("cascade", "Main figures", "", pd.DataFrame([figures]))]),
            protocol_section(record),
        ],
    )


def _scores(
    con: duckdb.DuckDBPyConnection, found: Findings, scored: Comparison
) -> dict[str, float]:
    finals = con.execute(
        "SELECT id, arm, generation FROM cascade_finals WHERE run = ?", [scored.record.run]
    ).df()
    scores = scored.scores[["id", "arm", "generation", "score"]].dropna()
    figures = {"score": finals.merge(scores.astype({"id": str, "arm": str}))["score"].mean()}
    if change := found.score_change(scored):
        figures |= zip(("score_change", "ci_low", "ci_high"), change, strict=True)
    return figures


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _headline(found: Findings) -> str:
    reference, alone = found.setup.reference_arm, found.reference_usd
    if not found.stopped:
        return (
            f"No cascade paid, so {reference} answered every row: the run spent "
            f"{dollars(found.spent_usd)}, where it alone would have cost {dollars(alone)}"
        )
    return (
        f"The cascade spent {dollars(found.spent_usd)} where {reference} alone would have cost "
        f"about {dollars(alone)} ({found.spent_usd / alone:.0%}), and with 95% confidence at least "
        f"{_percent(found.setup.agreement)} of its {found.rows:,} answers are what {reference} "
        "would give"
    )


def _answer(found: Findings, figures: dict[str, Any]) -> list[str]:
    setup = found.setup
    alone = [
        f"On {counted(lot.present, 'row')}, {WHY_ALONE[lot.why_alone]}."
        for lot in found.lots
        if lot.why_alone
    ]
    if not found.stopped:
        if any(lot.why_alone != "small" for lot in found.lots):
            alone.append(
                "A lower `agreement` may pay, and so may cheap arms that give log-probabilities, a "
                "`confidence` field or a second generation. The reference's answers are kept."
            )
        return [" ".join(alone)]
    what = listed([f'"{field}"' for field in setup.fields]) if setup.fields else "the whole reply"
    answer = [
        f"A cheap arm answered {found.stopped / found.rows:.0%} of the rows, and "
        f"{setup.reference_arm} the rest. Two answers agree if {what} is the same, letter case and "
        f"spacing aside. {' '.join(alone)}".strip()
    ]
    if "score_change" in figures:
        mean, low, high = (
            number(100 * figures[name], 1, signed=True)
            for name in ("score_change", "ci_low", "ci_high")
        )
        measured = (
            f"Against the truth, the final answers score {figures['score']:.1%}, which is {mean} "
            f"points beside {setup.reference_arm} alone (95% interval {low} to {high})."
        )
    elif "score" in figures:
        measured = "Too few audited rows have a truth to measure the change."
    else:
        measured = (
            f"Accuracy can fall by up to {100 * (1 - setup.agreement):.4g} points. Name a truth "
            "under [compare] to measure the change."
        )
    return [*answer, f"Agreement is not accuracy. {measured}"]


def _cautions(found: Findings) -> list[str]:
    reference, cautions = found.setup.reference_arm, []
    if found.unanswered:
        cautions.append(
            f"{counted(found.unanswered, 'row')} reached {reference} and got no usable answer. "
            "`effortlab status` gives the reasons."
        )
    repeats = [lot.self_agreement for lot in found.lots if lot.self_agreement is not None]
    if repeats and repeats[-1] < 1:
        cautions.append(
            f"Asked twice, {reference} gave the same answer on {repeats[-1]:.0%} of the pilot's "
            "rows. The promise is about its first answer, so its own randomness uses up a part of "
            "the disagreement that is allowed."
        )
    return cautions


def _answered_table(found: Findings) -> Table:
    return Table(
        "cascade_steps",
        "Rows answered at each step",
        "A row that stops takes the likeliest answer so far, which may be an earlier step's.",
        found.answered,
        {"stage": "Settled by", "answered_by": "Answer of", "rows": "Rows", "share": "Share"},
        percent=["share"],
    )


def _audit_blocks(found: Findings) -> list[Block]:
    if not found.audits:
        return []
    headings = {
        "rows": "Rows",
        "chain": "Cheap steps",
        "audited_rows": "Audited",
        "disagreements": "Disagreed",
        "tolerated": "Most that pass",
        "certified": "Certified",
        "likely_agreement": "Likely agreement",
    }
    note = (
        "The rule was learnt on a pilot, and tested on fresh random rows that the reference also "
        "answered. Its threshold is the loosest that passed. Rows that were added later have an "
        "audit of their own."
    )
    rows = found.audit_rows()
    return [Table("cascade_audit", "The audit", note, rows, headings, percent=["likely_agreement"])]


def _target_blocks(found: Findings) -> list[Block]:
    if not found.audits:
        return []
    headings = {
        "agreement": "Promised agreement",
        "usd": "Dollars",
        "price_share": "Of the reference's price",
        "likely_agreement": "Likely agreement",
    }
    note = "Estimates from the audited rows, with the same cheap steps, pilot and audit."
    shares = ["agreement", "price_share", "likely_agreement"]
    title = "What other targets would have cost"
    return [Table("cascade_targets", title, note, found.other_targets(), headings, percent=shares)]
