"""The contrasts' place in a cohort study's report."""

from collections.abc import Sequence
from dataclasses import replace

import duckdb

from effortlab_analysis.cohorts.checks.drivers import drivers, drivers_section, with_evidence
from effortlab_analysis.cohorts.checks.factors import factor_table
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.report import contrasts as sections
from effortlab_analysis.cohorts.report.variation import Variation, beside
from effortlab_analysis.report.document import Block, Part, Report, Section, Table


def with_contrasts(
    of_efforts: Report,
    portfolios: Portfolios,
    shared: Part,
    precautions: Sequence[str],
    con: duckdb.DuckDBPyConnection | None,
    variation: Variation | None,
) -> Report:
    """The contrasts lead unless the study asks the paper's question: what more effort buys.

    `shared` has the sections and the first screen's lines that stand whichever leads.
    """
    study = portfolios.study
    family = Family(portfolios, study.record.facts.get("contrasts", ()))
    rows, levels = family.contrasts(), sections.levels_table(family, family.levels())
    behind = drivers(family)
    if con and len(behind):
        behind = with_evidence(behind, family, con)
    added = [drivers_section(behind, rows)]
    factors = [factor_table(family)] if study.own.factors is not None else []

    report = of_efforts
    if family.leads:
        displaced = [
            block
            for s in report.sections
            if not any(s is each for each in shared.sections)
            for block in s.blocks
        ]
        kept: list[Block] = [block for block in displaced if not isinstance(block, str)]
        added.append(Section("Efforts and tokens" if study.contrasts else "Tokens", kept))
        report = replace(
            report,
            headline=sections.headline(rows),
            answer=[*sections.answer(family, rows), *shared.answer],
            sections=[
                sections.effect_section(family, rows, "The effect"),
                Section("What each arm earned and cost", [levels, sections.paths_figure(family)]),
                sections.certainty_section(rows),
                *shared.sections,
                Section("What to do next", [*sections.next_steps(rows), *precautions]),
            ],
        )
    elif len(family.pairs) > len(study.contrasts):
        added.insert(0, sections.effect_section(family, rows, "Every arm against its neighbours"))
    elif family.pairs:
        # The page has these very rows already.
        added.append(Section("", [Table("contrasts", "Contrasts", "The effects, by arm.", rows)]))

    main, cautions = list(report.sections), report.cautions
    if shared.sections and len(rows):
        memory = shared.sections[0]
        at = [section.title for section in main].index(memory.title)
        main[at] = Section(memory.title, [*memory.blocks, *sections.masking(family, rows)])
    if factors:
        main[2] = Section(main[2].title, [*main[2].blocks, *factors])
    if variation:
        part = beside(study, rows, variation)
        main[0] = Section(main[0].title, [*main[0].blocks, *part.sections[0].blocks])
        added, cautions = [*part.appendix, *added], [*part.cautions, *cautions]
    return replace(report, cautions=cautions, sections=main, appendix=[*added, *report.appendix])
