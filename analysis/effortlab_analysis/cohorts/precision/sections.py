"""The report's sections on the sharp estimate, the placebo and power."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.precision import figures
from effortlab_analysis.cohorts.precision.placebo import placebo_effects, variance_split
from effortlab_analysis.cohorts.precision.portfolios import Portfolios
from effortlab_analysis.cohorts.precision.power import (
    DATES,
    GENERATIONS,
    cheapest_designs,
    design_grid,
    pilots,
)
from effortlab_analysis.cohorts.precision.sharp import rank_ic_effects
from effortlab_analysis.cohorts.primary.pairs import ARM_HEADINGS
from effortlab_analysis.report.cells import counted, headed, span
from effortlab_analysis.report.document import Block, Figure, Section, Table

ONE_ARM = "Each model ran at one effort, so there is no effect of effort to examine here."
TARGETS_BPS = (2.0, 5.0)


def sharp_section(books: Portfolios, sharp: pd.DataFrame, book: pd.DataFrame) -> Section:
    compared = not sharp.empty
    blocks: list[Block] = [ONE_ARM]
    if compared:
        blocks = [
            "The paper's book keeps only the extreme scores and carries the noise of sectors and "
            "styles. The sharp estimate weights every stock by its score, averages over "
            "generations where they exist, and hedges each stock with factors estimated before "
            "the formation date. It is scaled so that skill that is linear in the score and "
            "specific to the stock shows the same expected bps as in the book, and it bears the "
            "book's trading costs.",
            "It therefore measures something narrower than the book does. Gains from stocks that "
            "move together, such as a sector or a style, are partly hedged away; volatile stocks "
            "count for less; and skill confined to the extremes is diluted. Where the two "
            "disagree, the unhedged column shows whether the weights or the hedge made the "
            "difference. The primary results stand as they are.",
            *_unhedged_note(books),
        ]
    if sharp["p"].notna().any():
        blocks.append(_sharp_finding(sharp))
        blocks.append(
            Figure(
                "sharp_effects",
                "The sharp estimate beside the paper's",
                "Bars are 95% intervals: Newey-West for the book, and equal-weighted cosine (EWC) "
                "for the sharp estimate, widened where the arms differ by a lasting tilt and "
                "styles paid unevenly over the period.",
                partial(figures.sharp_forest, sharp=sharp, book=book),
                figures.rows_height(len(sharp)),
            )
        )
    blocks += [
        Table(
            "sharp_effects",
            "Sharp effects on net return",
            "Effort minus baseline, in bps a day. Unhedged uses every score on raw returns. The "
            "ratio is the sharp standard error over the paper's. Holm is over the whole table.",
            sharp,
            {
                **ARM_HEADINGS,
                "book_bps": "Book",
                "all_scores_bps": "Unhedged",
                "mean_bps": "Sharp",
                "ci_low_bps..ci_high_bps": "Sharp, 95%",
                "se_ratio": "SE ratio",
                "p_holm": "Holm p",
                "reason": "",
            }
            if compared
            else None,
        ),
        Table(
            "rank_ic_effects",
            "The change in rank IC",
            "Rank IC is Spearman's correlation of a date's signals with the returns over the "
            "holding period, unhedged. The change is paired by date, with an EWC interval.",
            rank_ic_effects(books),
            {
                **ARM_HEADINGS,
                "baseline_ic": "Baseline IC",
                "effort_ic": "IC",
                "mean": "Change",
                "ci_low..ci_high": "95% interval",
                "p_holm": "Holm p",
                "reason": "",
            }
            if compared
            else None,
            dict.fromkeys(("baseline_ic", "effort_ic", "mean", "ci_low", "ci_low..ci_high"), 3),
        ),
    ]
    return Section("A sharper estimate", blocks)


def placebo_section(books: Portfolios, sharp: pd.DataFrame, book: pd.DataFrame) -> Section:
    placebo, split = placebo_effects(books), variance_split(books)
    blocks: list[Block] = [
        "Asked the same question twice, a model gives different scores. The baseline against its "
        "own other generations is an effect that is zero by construction, so it shows how large "
        "an effect the model's sampling alone produces."
        if len(placebo)
        else "Each task was asked once, so there is no placebo and the variance cannot be split. "
        "Add [study.audit] to the manifest to ask some dates again."
    ]
    if (shares := split.loc[split["estimator"] == "book", "sampling_share"].dropna()).size:
        blocks.append(
            f"With one generation, the model's sampling makes up {span(100 * shares, 0)}% of the "
            "variance of the paper's estimate. More generations would shrink that part; only more "
            "dates would shrink the rest."
        )
    if split["placebo_band_bps"].notna().any():
        blocks.append(
            Figure(
                "placebo",
                "Each effect beside the placebo's noise",
                "Over as many dates as the effect, 95% of single-generation placebo effects would "
                "fall in the grey band. Crosses are the placebos observed; they rest on the audit "
                "dates alone, so they scatter more widely.",
                partial(
                    figures.placebo_bands,
                    effects={"book": book, "sharp": sharp},
                    split=split,
                    placebo=placebo,
                ),
                figures.rows_height(len(sharp)) + 0.3,
            )
        )
    shown_placebo = headed("model", "condition", "generation") | {
        "return_dates": "Dates",
        "mean_bps_book": "Book",
        "ci_low_bps_book..ci_high_bps_book": "Book, 95%",
        "mean_bps": "Sharp",
        "ci_low_bps..ci_high_bps": "Sharp, 95%",
        "reason": "",
    }
    shown_split = {
        **ARM_HEADINGS,
        "se_bps_book": "Book SE",
        "sampling_share_book": "Of which sampling",
        "se_bps": "Sharp SE",
        "sampling_share": "Of which sampling",
        "reason": "",
    }
    blocks += [
        Table(
            "placebo",
            "The baseline against itself",
            "A later generation minus the first, net, in bps a day, with an EWC interval. About "
            "one interval in twenty should exclude zero.",
            placebo,
            shown_placebo if len(placebo) else None,
            page=side_by_side(placebo, "generation"),
        ),
        Table(
            "variance_split",
            "Where the noise comes from",
            "The expected standard error with one generation, in bps a day, and the share of its "
            "square that is the model's sampling. The rest is the market's: what the arms' "
            "repeatable disagreement earns by chance.",
            split,
            shown_split if split["sampling_share"].notna().any() else None,
            dict.fromkeys(("sampling_share_book", "sampling_share"), 0),
            percent=["sampling_share_book", "sampling_share"],
            page=side_by_side(split),
        ),
    ]
    return Section("A placebo", blocks)


def power_section(books: Portfolios) -> Section:
    found, threshold = pilots(books), books.study.settings.threshold_bps
    designs = design_grid(found, len(books.study.formation_dates))
    targets = sorted({threshold, *TARGETS_BPS} - {0.0})
    cheapest = pd.concat([cheapest_designs(found, target) for target in targets])
    # The index is the pilot's position, so this puts each contrast's targets together.
    cheapest = cheapest.sort_index(kind="stable").reset_index(drop=True)
    blocks: list[Block] = [
        "The detectable effect is the one that a two-sided 5% test finds 80% of the time. These "
        "projections assume that the market stays as volatile, and the arms as different, as "
        'here. The command "effortlab power" takes another target, or a budget.'
        if found
        else ONE_ARM
    ]
    if len(designs):
        blocks.append(_power_finding(cheapest, targets[0]))
        blocks.append(
            Figure(
                "power",
                "The detectable effect against dates and cost",
                "Each line is one comparison. Four times the dates roughly halve the detectable "
                "effect. A year has about 250 formation dates.",
                partial(figures.power_curves, designs=designs, threshold_bps=threshold),
            )
        )
    shown = {
        **ARM_HEADINGS,
        "target_bps": "Target",
        "reached": "Reached",
        "dates": "Dates",
        "generations": "Generations",
        "mde_bps": "Detects",
        "cost_usd": "Dollars",
        "reason": "",
    }
    blocks += [
        Table(
            "power_cheapest",
            "The cheapest design for a target, with the sharp estimate",
            f"In bps a day, within {DATES[-1]:,} dates and {GENERATIONS[-1]} generations. Dollars "
            "are for both arms at this run's cost for a date. The file has the paper's book too.",
            cheapest,
            shown if found else None,
            page=cheapest[cheapest["estimator"] == "sharp"],
        ),
        Table(
            "power_designs",
            "The detectable effect of each design",
            "By dates and generations, with the requests and dollars that each would take.",
            designs,
        ),
    ]
    return Section("What a decision would cost", blocks)


def side_by_side(table: pd.DataFrame, *more_keys: str) -> pd.DataFrame:
    """One row for both estimators: the sharp columns as they are, the book's ending in `_book`."""
    sharp, book = (table[table["estimator"] == name] for name in ("sharp", "book"))
    return sharp.merge(book, on=[*ARM_HEADINGS, *more_keys], suffixes=("", "_book"))


def _sharp_finding(sharp: pd.DataFrame) -> str:
    tested = sharp[sharp["p"].notna()]
    ratios = tested["se_ratio"].dropna()
    ratio = (
        f"its standard error is {span(ratios, 2)} times the paper's, and " if len(ratios) else ""
    )
    return (
        f"Here {ratio}it can detect {span(tested['mde_bps'], 1)} bps a day. After Holm's "
        f"correction it differs from zero in {(tested['p_holm'] < 0.05).sum() or 'none'} of "
        f"{counted(len(tested), 'comparison')}."
    )


def _power_finding(cheapest: pd.DataFrame, target_bps: float) -> str:
    rows = cheapest[(cheapest["estimator"] == "sharp") & (cheapest["target_bps"] == target_bps)]
    missed = rows.loc[~rows["reached"], "mde_bps"].dropna()
    finding = (
        f"Within {DATES[-1]:,} dates, about ten years, the sharp estimate could detect "
        f"{target_bps:g} bps a day in {rows['reached'].sum() or 'none'} of "
        f"{counted(len(rows), 'comparison')}."
    )
    if len(missed):
        finding += f" Where it could not, the most precise design detects {span(missed, 2)}."
    return finding


def _unhedged_note(books: Portfolios) -> list[str]:
    dates = len(books.study.formation_dates)
    if unhedged := dates - books.hedge.hedged_dates:
        return [
            f"{unhedged:,} of {dates:,} formation dates are not hedged, because too few stocks "
            "had enough earlier returns to estimate a factor."
        ]
    return []
