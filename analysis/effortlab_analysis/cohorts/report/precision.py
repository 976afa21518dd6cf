"""The report's tables and words on the sharp estimate, the placebo and power."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.pairs import ARM_HEADINGS, CONTRAST_HEADINGS, with_contrast
from effortlab_analysis.cohorts.effects.placebo import placebo_effects, variance_split
from effortlab_analysis.cohorts.effects.power import (
    DATES,
    GENERATIONS,
    Pilot,
    cheapest_designs,
    design_grid,
)
from effortlab_analysis.cohorts.effects.sharp import rank_ic_effects
from effortlab_analysis.cohorts.report import power_figures as figures
from effortlab_analysis.report.cells import roughly, span, trading_days
from effortlab_analysis.report.document import Block, Figure, Section, Table

TARGETS_BPS = (2.0, 5.0)
SHARP_TITLE = "The effect estimated from every score, in bps a day"
SHARP_READING = (
    "The book's gain estimates the main text's effect from the rank of every stock, and so more "
    "precisely. The stock-specific gain leaves out what came from stocks that move together, such "
    "as a sector or a style."
)


def sharp_table(sharp: pd.DataFrame) -> Table:
    return Table(
        "sharp_effects",
        SHARP_TITLE,
        SHARP_READING,
        sharp,
        CONTRAST_HEADINGS
        | {
            "all_scores_bps": "Book's gain",
            "all_scores_low_bps..all_scores_high_bps": "95% interval",
        }
        | {"mean_bps": "Stock-specific", "ci_low_bps..ci_high_bps": "95% interval", "reason": ""},
        page=with_contrast(sharp[sharp["p"].notna()]),
    )


def size_needed(found: Sequence[Pilot], threshold_bps: float) -> str:
    """Say what the study could detect, and what a longer one could, by the same sums as `power`.

    A study longer than `power`'s own limit is nobody's option, so none is mentioned.
    """
    if not (found := [pilot for pilot in found if pilot.noise]):
        return ""
    now, sentences = pd.Series([pilot.detectable for pilot in found]).dropna(), []
    if len(now):
        size = span(now, 0 if now.min() >= 3 else 1)
        sentences.append(f"A study of this length would find {size} bps a day four times in five.")
    for bps in sorted({threshold_bps, *TARGETS_BPS, 10.0, 20.0}):
        if bps > 0 and bps >= threshold_bps and not now.max() <= bps:
            dates = max(pilot.dates_for(bps) for pilot in found)
            if dates <= DATES[-1]:
                sentences.append(
                    f"To detect {bps:g} bps a day would take about {trading_days(dates)}."
                )
                break
    return " ".join(sentences)


def sharp_section(portfolios: Portfolios, sharp: pd.DataFrame) -> Section:
    blocks: list[Block] = []
    if len(tested := sharp[sharp["se_ratio"].notna()]):
        blocks.append(
            "The paper's book keeps only the extreme scores. The sharp estimate weights every "
            "stock by the rank of its score, averages over generations, and bears the book's "
            f"trading costs. Here that leaves {span(tested['all_scores_se_ratio'])} of the paper's "
            "standard error. Hedging each stock with factors estimated before the formation date "
            f"leaves {span(tested['se_ratio'])}, but measures only the stock-specific gain. Both "
            "dilute skill that is confined to the extremes."
        )
        dates = len(portfolios.study.formation_dates)
        if unhedged := dates - portfolios.hedge.hedged_dates:
            blocks.append(
                f"{unhedged:,} of {dates:,} formation dates are not hedged, because too few stocks "
                "had enough earlier returns to estimate a factor."
            )
    blocks.append(sharp_table(sharp))
    blocks.append(
        Table(
            "rank_ic_effects",
            "The change in rank IC, averaged over formation dates",
            "Rank IC is Spearman's correlation of a date's signals with the returns over the "
            "holding period, unhedged. The change is paired by date, with an EWC interval.",
            rank_ic_effects(portfolios),
            ARM_HEADINGS
            | {"baseline_ic": "Baseline IC", "effort_ic": "IC", "mean": "Change"}
            | {"ci_low..ci_high": "95% interval", "p_holm": "Holm p", "reason": ""},
        )
    )
    return Section("The sharp estimate and rank IC", blocks)


def placebo_section(portfolios: Portfolios) -> Section:
    placebo, split = placebo_effects(portfolios), variance_split(portfolios)
    shares = ["sampling_share_book", "sampling_share"]
    blocks = [
        Table(
            "placebo",
            "The baseline against itself, in bps a day",
            "Asked twice, a model gives different scores. A later generation minus the first is "
            "an effect that is zero by construction, so about one interval in twenty should "
            "exclude zero.",
            placebo,
            {"model": "Model", "condition": "Condition", "generation": "Generation"}
            | {"return_dates": "Dates", "mean_bps_book": "Book"}
            | {"ci_low_bps_book..ci_high_bps_book": "95% interval", "mean_bps": "Stock-specific"}
            | {"ci_low_bps..ci_high_bps": "95% interval", "reason": ""},
            page=side_by_side(placebo, "generation"),
        ),
        Table(
            "variance_split",
            "Where the noise comes from",
            "The expected standard error with one generation, in bps a day, and the share of its "
            "square that is the model's sampling, which more generations would shrink. The rest "
            "is the market's, which only more dates would.",
            split,
            ARM_HEADINGS
            | {"se_bps_book": "Book SE", shares[0]: "Of which sampling"}
            | {"se_bps": "Stock-specific SE", shares[1]: "Of which sampling"},
            dict.fromkeys(shares, 0),
            percent=shares,
            page=side_by_side(split).dropna(subset=shares, how="all"),
        ),
    ]
    return Section("A placebo", blocks)


def power_section(portfolios: Portfolios, found: list[Pilot]) -> Section:
    threshold = portfolios.study.settings.threshold_bps
    designs = design_grid(found, portfolios.study.trading_days)
    targets = sorted({threshold, *TARGETS_BPS} - {0.0})
    cheapest = pd.concat([cheapest_designs(found, target) for target in targets])
    # The index is the pilot's position, so this puts each contrast's targets together.
    cheapest = cheapest.sort_index(kind="stable").reset_index(drop=True)
    page = cheapest[(cheapest["estimator"] == "all_scores") & cheapest["reached"]]
    curves = Figure(
        "power",
        "The detectable effect against dates and cost",
        "The effect that this report would find four times in five, for the median comparison. "
        "It assumes that the market stays as volatile, and the arms as different, as here. Four "
        "times the dates roughly halve it.",
        partial(figures.power_curves, designs=designs, threshold_bps=threshold),
    )
    blocks: list[Block] = [
        *([curves] if len(designs) else []),
        Table(
            "power_cheapest",
            "The cheapest design that detects a target from every score",
            f"In bps a day, within {DATES[-1]:,} dates and {GENERATIONS[-1]} generations. Dollars "
            "are for both arms. The file has the other estimates, and targets out of reach.",
            cheapest,
            ARM_HEADINGS
            | {"target_bps": "Target", "dates": "Dates", "generations": "Generations"}
            | {"cost_usd": "Dollars"},
            {"target_bps": 2, "dates": 0, "cost_usd": 0 if page["cost_usd"].min() >= 10 else 2},
            page=page.assign(**{c: page[c].map(roughly) for c in ("dates", "cost_usd")}),
        ),
        Table(
            "power_designs",
            "The detectable effect of each design",
            "By dates and generations, with the requests and dollars that each would take.",
            designs,
        ),
    ]
    return Section("What a longer study could detect", blocks)


def side_by_side(table: pd.DataFrame, *more_keys: str) -> pd.DataFrame:
    """Put two estimators in one row: the sharp columns, and the book's ending in `_book`."""
    sharp, book = (table[table["estimator"] == name] for name in ("sharp", "book"))
    return sharp.merge(book, on=[*ARM_HEADINGS, *more_keys], suffixes=("", "_book"))
