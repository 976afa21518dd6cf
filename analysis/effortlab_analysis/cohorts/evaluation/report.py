"""The report on a table of scores."""

from collections.abc import Sequence

import pandas as pd

from effortlab_analysis.cohorts.checks.drivers import drivers_section
from effortlab_analysis.cohorts.checks.factors import factor_table
from effortlab_analysis.cohorts.effects.tables import judged
from effortlab_analysis.cohorts.evaluation.controls import fama_macbeth
from effortlab_analysis.cohorts.evaluation.family import Scored, Signals
from effortlab_analysis.cohorts.evaluation.signals import signals_section
from effortlab_analysis.cohorts.report import answer as first_screen
from effortlab_analysis.cohorts.report import contrasts as sections
from effortlab_analysis.cohorts.report.controls import controls_section, novelty
from effortlab_analysis.cohorts.report.design import portfolio_rules
from effortlab_analysis.cohorts.report.effects import effect_section
from effortlab_analysis.cohorts.report.kinds_of_test import tests_section
from effortlab_analysis.cohorts.report.lead import Lead
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.cells import counted, listed, number
from effortlab_analysis.report.document import Block, Report, Section, Table


def evaluation_report(given: Scored, horizons: Sequence[int]) -> Report:
    """Trade each signal, test what it earned, and set the signals against each other."""
    family = Signals(given)
    study, rows, levels = family.study, family.contrasts(), family.levels()
    if not levels["return_dates"].any():
        most = int((study.chunks >= 0).sum(axis=1).max())
        raise AnalysisError(
            f"No portfolio can be held: {counted(len(study.formation_dates), 'date')} have scores, "
            f"for at most {counted(most, 'stock')}, and one {study.settings.described} for "
            f"{counted(study.settings.holding_days, 'session')}. Add scores, or lower those. If "
            "each stock is scored on its own dates, set score_days to carry scores forward."
        )
    joint = judged([family.effect(arm) for arm in family.arms], 0.0)
    earned: list[Block] = [
        sections.levels_table(family, levels, joint=joint),
        sections.paths_figure(family),
    ]
    levels = levels.join(joint)
    parts = [
        Section("What each signal earned", earned),
        signals_section(family.studies, horizons, study.settings.quantiles or 5),
    ]
    daily = pd.DataFrame({family.name(arm): family.net(arm) for arm in family.arms})
    daily = daily.rename_axis("return_date").melt(None, None, "arm", "net_bps", ignore_index=False)
    factors = [factor_table(family)] if study.own.factors is not None else []
    appendix = [
        Section("Beyond known factors", factors),
        Section(
            "Rules and assumptions",
            [
                *_rules(family, given.entry),
                Table("daily", "Daily returns", "After costs.", daily.dropna().reset_index()),
            ],
        ),
    ]
    headline, answer, cautions = _headline(levels), [_earned(levels)], list(given.cautions)
    if controls := study.settings.controls:
        slopes = fama_macbeth(given, family)
        appendix.insert(0, controls_section(slopes, controls))
        answer.append(novelty(slopes, controls))
    if family.pairs:
        parts.append(effect_section(family, rows, "One against another"))
        appendix[:0] = [drivers_section(family.drivers(), rows), sections.sharp_pairs_section(rows)]
        lead = Lead.pairs(family, rows)
        answer += first_screen.answer(lead)
        if len(lead.winners):
            headline = first_screen.headline(lead)
    cautions += first_screen.stranded_cautions(family.stranded)
    if leaks := family.leaking():
        cautions.insert(
            0,
            f"Possible leak: {listed(leaks, 3)} earned mostly on the first day held, as scores do "
            "that were made after the time at which they are traded here.",
        )
    if leaks:
        headline += f", but {listed(leaks, 3)} may have seen the future"
    appendix.append(tests_section([*parts, *appendix]))
    return Report("scores", False, headline, answer, cautions, parts, appendix)


def _rules(family: Signals, entry: str) -> list[str]:
    """State the rules once, and name the signals where they are held for different times."""
    names: dict[str, list[str]] = {}
    for name, study in family.studies.items():
        for rule in portfolio_rules(study.settings, entry):
            names.setdefault(rule, []).append(name)
    return [
        rule if len(some) == len(family.studies) else f"For {listed(some, 5)}: {rule}"
        for rule, some in names.items()
    ]


def _headline(levels: pd.DataFrame) -> str:
    clear = levels[levels["supported"]]
    found = {"made": clear[clear["net_bps"] > 0], "lost": clear[clear["net_bps"] < 0]}
    clauses = [f"{listed(list(r['arm']), 3)} {verb} money" for verb, r in found.items() if len(r)]
    if clauses:
        return f"After costs, {' and '.join(clauses)}"
    return f"These dates could not tell whether {listed(list(levels['arm']), 3)} made money"


def _earned(levels: pd.DataFrame) -> str:
    told = []
    for row in levels.sort_values("net_bps", ascending=False).head(3).to_dict("records"):
        words = f"{row['arm']} earned {number(row['net_bps'], 1)} bps a day after costs"
        sure = (
            f"a 95% interval runs from {number(row['joint_low_bps'], 1)} to "
            f"{number(row['joint_high_bps'], 1)}"
            if pd.isna(row["reason"])
            else f"no test: {row['reason']}"
        )
        told.append(f"{words} ({sure}), and {number(row['gross_bps'], 1)} before them.")
    if len(levels) > 1:
        told.append(f"Each interval allows for the {len(levels)} signals tried.")
    return f"What did it earn? {' '.join(told)}"
