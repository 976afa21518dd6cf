"""From a store to the report of a comparison."""

from dataclasses import dataclass

import duckdb
import pandas as pd

from effortlab_analysis.compare import figures, mistakes, tables, wording
from effortlab_analysis.compare.data import Comparison, load_comparison
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.document import Block, Report, Section, Table
from effortlab_analysis.report.shared import protocol_section, run_cautions

_HOW_SCORED = {
    "exact": "A score is the share of answers that match the label, letter case and spacing aside.",
    "choice": "A score is the share of answers that name the right option.",
    "number": "A score is the share of answers whose number is within the tolerance.",
    "contains": "A score is the share of answers that contain the truth.",
    "f1": "A score is the mean F1 of an answer's items against the true ones.",
    "judge": "A score is the mean grade from a judge that was not told the arm.",
}
# Failed and unpriced answers have cautions of their own here.
_NO_TASKS = pd.DataFrame(columns=["key", "state", "unpriced"])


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


def report(con: duckdb.DuckDBPyConnection, run: str, *, draws: bool = False) -> Report:
    return report_of(load_comparison(con, run))


def report_of(comparison: Comparison) -> ComparisonReport:
    """Assemble the report of a full run, a race, or a run with no truth."""
    require_rows(comparison)
    record, settings = comparison.record, comparison.settings
    raced, several = settings.get("race"), len(comparison.arms) > 1
    choice = tables.choice_of(comparison) if comparison.is_scored and not raced else None
    scores, answers = tables.arm_scores(comparison, choice), mistakes.first_answers(comparison)
    note = _HOW_SCORED.get(comparison.scorer.name, f"Scores are from {comparison.scorer.name}.")
    if raced:
        note += " The arms ran different rows, so these means describe them and do not rank them."
    each_arm = tables.scores_table(scores, note if comparison.is_scored else "Nothing is scored.")
    results: list[Block | None]
    differences: list[Block | None]
    files: list[Block | None] = [tables.usage_table(scores)]
    if choice:
        headline, answer = wording.decision(scores, choice, settings.get("cluster"))
        results = [figures.frontier(scores), each_arm, figures.reasoning(scores)]
        differences = [tables.contrasts_table(comparison, choice) if several else None]
    elif raced:
        headline, answer = wording.race_outcome(comparison, scores)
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
        differences.append(tables.groups_table(comparison))
        files.append(mistakes.row_scores(comparison))
    return ComparisonReport(
        record.run,
        record.simulated,
        headline,
        answer,
        [*wording.cautions(comparison, scores, confusion), *run_cautions(record, _NO_TASKS)],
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
    run = comparison.record.run
    if comparison.used.all(axis=1).sum() < 2:
        lack = "has too few rows that every arm has answered"
        if comparison.settings.get("race"):
            lack = "has not finished its race's first round, so every arm still stands"
        raise AnalysisError(
            f'Run "{run}" {lack}: '
            f"{(~comparison.answers['settled']).sum():,} answers are pending. Continue it with "
            "`effortlab run`; `effortlab status` says what holds it up."
        )


def _section(title: str, *blocks: Block | None) -> Section:
    return Section(title, [block for block in blocks if block is not None])
