"""The same answers under rules that were chosen after the run, beside the frozen result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from effortlab_analysis.cohorts.checks.controls import fama_macbeth
from effortlab_analysis.cohorts.checks.factors import factor_table
from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rules import Settings
from effortlab_analysis.cohorts.data.study import OwnValues, Study
from effortlab_analysis.cohorts.effects import tables
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import JOINT
from effortlab_analysis.cohorts.report.contrasts import levels_table
from effortlab_analysis.cohorts.report.controls import controls_section, novelty
from effortlab_analysis.cohorts.report.effects import PAIR
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.document import Block, Part, Section, Table


@dataclass(frozen=True, slots=True)
class Variation:
    """Portfolio rules or contrasts that were edited after the run was frozen."""

    edits: Sequence[str]
    """What differs from the frozen protocol, in words."""
    settings: Mapping[str, Any]
    """`[study]` as it now is."""
    contrasts: Sequence[Sequence[Any]]
    own_values: pd.DataFrame
    """As the view of that name would hold them."""
    cautions: Sequence[str] = ()


def period_starts(study: Study, formation: str) -> Flags:
    """Which formation dates are the first of their day, week or month."""
    days = study.sessions if study.settings.period == 1 else study.formation_dates
    return study.formation_dates.isin(days[~days.to_period(formation[0].upper()).duplicated()])


def varied(study: Study, variation: Variation) -> Study:
    """Apply a variation's rules to the study's answers."""
    settings = replace(Settings.of(variation.settings), conditions=study.settings.conditions)
    kept = period_starts(study, settings.formation)
    if not kept.any():
        raise AnalysisError(f"The study is too short for {settings.formation} formation. Undo it.")
    features = {name: values[kept] for name, values in study.own.features.items()}
    study = on_dates(study, kept)
    own = OwnValues.of(variation.own_values, study.formation_dates, pd.Index(study.tickers))
    return replace(study, settings=settings, own=replace(own, features=features))


def on_dates(study: Study, kept: Flags) -> Study:
    """Cut a study down to the `kept` formation dates, and drop its `own` values."""
    dates = study.formation_dates[kept]
    return replace(
        study,
        formation_dates=dates,
        audit=study.audit[kept],
        chunks=study.chunks[kept],
        scores={
            key: replace(s, signal=s.signal[kept], abstain=s.abstain[kept], imputed=s.imputed[kept])
            for key, s in study.scores.items()
        },
        features={name: values[kept] for name, values in study.features.items()},
        benchmarks={name: values[kept] for name, values in study.benchmarks.items()},
        tasks=study.tasks[study.tasks["formation_date"].isin(dates)],
        own=OwnValues(),
    )


def beside(study: Study, rows: pd.DataFrame, variation: Variation) -> Part:
    """Show a variation beside the frozen contrasts, `rows`.

    The part's one section continues the report's first.
    """
    family, edits = (
        Family(Portfolios(varied(study, variation)), variation.contrasts),
        variation.edits,
    )
    blocks: list[Block] = [
        f"An unregistered variation: {'; '.join(edits)}. Its portfolio "
        f"{family.study.settings.described}. These rules were chosen after the answers were in, so "
        "their intervals do not allow for others that were tried, and they support no finding."
    ]
    if family.pairs:
        before = pd.DataFrame(rows, columns=[*PAIR, "mean_bps"])
        table = tables.contrasts(family).drop(columns=["supported", "finding"])
        table = table.merge(before.rename(columns={"mean_bps": "frozen_bps"}), how="left")
        blocks.append(
            Table(
                "variation",
                "The unregistered variation beside the frozen effect, in bps a day",
                "The same answers, traded by the other rules.",
                table,
                PAIR | {"frozen_bps": "Frozen", "mean_bps": "Variation"} | JOINT | {"reason": ""},
            )
        )
    more: list[Block] = [levels_table(family, tables.levels(family), "variation_arms")]
    if family.study.own.factors is not None:
        more.append(factor_table(family, "variation_factors"))
    if controls := family.study.settings.controls:
        name = "variation_fama_macbeth" if study.settings.controls else "fama_macbeth"
        slopes = fama_macbeth(family)
        blocks.append(novelty(slopes, controls))
        more += controls_section(slopes, controls, name).blocks
    caution = (
        f"The manifest was edited after the run ({'; '.join(edits)}). The answer above is that of "
        "the frozen protocol. The edit is shown beside it as an unregistered variation."
    )
    return Part(
        [Section("", blocks)],
        cautions=[
            caution,
            *(note for note in variation.cautions if note not in study.record.notes),
        ],
        appendix=[Section("The unregistered variation", more)],
    )
