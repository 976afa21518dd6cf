"""From a store to the report of a comparison."""

from dataclasses import dataclass
from typing import Any

import duckdb
import pandas as pd

from effortlab_analysis.compare import figures, mistakes, tables, wording
from effortlab_analysis.compare.cautions import cautions
from effortlab_analysis.compare.choice import Decision, Gate
from effortlab_analysis.compare.data import Comparison, load_comparison
from effortlab_analysis.compare.decision import choice_of, race_decision
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import listed
from effortlab_analysis.report.document import Block, Report, Section, Table
from effortlab_analysis.report.shared import protocol_section

_HOW_SCORED = {
    "exact": "A score is the share of answers that match the label, letter case and spacing aside.",
    "choice": "A score is the share of answers that name the right option.",
    "number": "A score is the share of answers whose number is within the tolerance.",
    "math": "A score is the share of answers that equal the truth as mathematics.",
    "tool_call": "A score is the share of answers that make just the right calls, in any order.",
    "contains": "A score is the share of answers that contain the truth.",
    "f1": "A score is the mean F1 of an answer's items against the true ones.",
    "judge": "A score is the mean grade from a judge that was not told the arm.",
}
_PRICES = "A price is what the arm would cost by itself, without the provider's prompt cache."


@dataclass(frozen=True, slots=True, repr=False)
class ComparisonReport(Report):
    """A comparison's report, with its decision and its two main tables as properties."""

    @property
    def arm_scores(self) -> pd.DataFrame:
        return self.tables["arm_scores"]

    @property
    def contrasts(self) -> pd.DataFrame:
        return self.tables.get("contrasts", pd.DataFrame())

    @property
    def chosen(self) -> str | None:
        """The arm to pay for, or None if the rows could not tell."""
        return next(iter(self.arm_scores.loc[self.arm_scores["chosen"], "arm"]), None)

    @property
    def decision(self) -> dict[str, Any]:
        """The chosen arm, and each arm's `gate`."""
        return {"chosen": self.chosen, "gates": self.arm_scores.set_index("arm")["gate"].to_dict()}

    def gate(self, arm: str) -> Gate:
        """Say whether an arm is shown to be within the margin of every other, or shown not to be.

        `arm` is its name, or that of its model if the model has no other arm.
        """
        scores = self.arm_scores
        if len(scores) < 2 or scores["score"].isna().all():
            raise AnalysisError("--require needs two arms, and a truth or a judge under [compare].")
        own = scores[(scores["arm"] == arm) | (scores["model"] == arm)]
        if len(own) != 1:
            raise AnalysisError(
                f'--require names "{arm}", which is not one arm. The arms are '
                f"{listed(list(scores['arm']), 20)}."
            )
        found: Gate = own["gate"].item()
        return found


def report(con: duckdb.DuckDBPyConnection, run: str, *, draws: bool = False) -> Report:
    return report_of(load_comparison(con, run))


def report_of(comparison: Comparison) -> ComparisonReport:
    """Assemble the report of a full run, a race, or a run with no truth."""
    require_rows(comparison)
    record, settings = comparison.record, comparison.settings
    raced, several = settings.get("race"), len(comparison.arms) > 1
    choice = choice_of(comparison) if comparison.is_scored and not raced else None
    unknown: Gate = "undecided"
    decision = Decision(None, (unknown,) * len(comparison.arms))
    if choice or raced:
        decision = choice.decision if choice else race_decision(comparison)
    scores = tables.arm_scores(comparison, choice, decision)
    answers = mistakes.first_answers(comparison)
    each_arm = tables.scores_table(scores, wording.measure_name(comparison), _note(comparison))
    results: list[Block | None]
    differences: list[Block | None]
    files: list[Block | None] = [tables.usage_table(scores)]
    if choice:
        headline, answer = wording.full_run(comparison, scores, choice)
        results = [figures.frontier(scores), each_arm, figures.reasoning(scores)]
        differences = [tables.contrasts_table(comparison, choice) if several else None]
    elif raced:
        headline, answer = wording.race_outcome(comparison, scores, decision)
        rounds = tables.race_rounds(comparison)
        results = [figures.race(rounds, len(comparison.drawn)), each_arm, figures.frontier(scores)]
        differences = [tables.race_contrasts_table(comparison)]
        files.append(Table("race_rounds", "The race's rounds", "Each arm after each.", rounds))
    else:
        agreement = tables.agreement_table(comparison, answers)
        headline, answer = wording.without_truth(scores, agreement.rows["agreement"])
        results, differences, files = [each_arm, *files], [agreement], []
    confusion, errors = mistakes.confusion(comparison), mistakes.row_tables(comparison, answers)
    if confusion is not None:
        focus = scores.sort_values(["chosen", "score"])["arm"].iloc[-1]
        errors.insert(0, mistakes.confusion_table(confusion, focus))
    if comparison.is_scored:
        results.insert(2, tables.fields_table(comparison))
        differences.append(tables.groups_table(comparison))
        files.append(mistakes.row_scores(comparison))
    return ComparisonReport(
        record.run,
        record.simulated,
        headline,
        [*answer, *wording.background(comparison, scores)],
        list(cautions(comparison, scores, decision, confusion)),
        [
            _section("Scores and prices" if comparison.is_scored else "Price and speed", *results),
            _section("Differences", *differences),
            _section("The judge", tables.judge_table(comparison)),
            _section("Row by row", *errors),
        ],
        appendix=[_section("Tokens, time and files", *files), protocol_section(record)],
    )


def require_rows(comparison: Comparison) -> None:
    """Refuse a comparison in which fewer than two rows are answered by every arm."""
    if comparison.used.all(axis=1).sum() >= 2:
        return
    run, answers = comparison.record.run, comparison.answers
    if pending := (~answers["settled"]).sum():
        lack = "has too few rows that every arm has answered"
        if comparison.settings.get("race"):
            lack = "has not finished its race's first round, so every arm still stands"
        raise AnalysisError(
            f'Run "{run}" {lack}: {pending:,} answers are pending. Continue it with '
            "`effortlab run`; `effortlab status` says what holds it up."
        )
    advice = "Add rows with other prompts, each with its truth."
    if answers["ungraded"].any():
        advice = "The judge gave no usable grade to the rest; run again with --redo-invalid."
    elif not comparison.settled.all():
        advice = "Its arms were not asked the same rows. Read the answers with `effortlab export`."
    raise AnalysisError(f'Run "{run}" has fewer than two distinct rows to compare on. {advice}')


def _note(comparison: Comparison) -> str:
    name = comparison.scorer.name
    note = _HOW_SCORED.get(name, f"Scores are from {name}.")
    if not comparison.is_scored:
        note = "Nothing is scored."
    elif comparison.fields:
        note = f"A row's score is the mean of its scores for {listed(list(comparison.fields))}."
    elif comparison.metric != "score":
        note = "The classes are those of the truth. Any other answer, or none, is a miss."
    if comparison.settings.get("race"):
        note += " The arms ran different rows, so these means describe them and do not rank them."
    return f"{note} {_PRICES}"


def _section(title: str, *blocks: Block | None) -> Section:
    return Section(title, [block for block in blocks if block is not None])
