"""The report's section on hindsight, and its one line on the first screen."""

from collections.abc import Mapping

import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.concentration import skill_concentration
from effortlab_analysis.cohorts.checks.hindsight.cutoff import cutoff_effects, cutoff_skill
from effortlab_analysis.cohorts.checks.hindsight.periods import AFTER, ALL, exposure
from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers
from effortlab_analysis.cohorts.checks.hindsight.recall import recall_test, unmasking_test
from effortlab_analysis.cohorts.checks.hindsight.testing import FEWEST_PROBED, LEVEL
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Arm
from effortlab_analysis.cohorts.effects.family import Family, masking_sign
from effortlab_analysis.cohorts.effects.pairs import (
    ARM_HEADINGS,
    CONTRAST_HEADINGS,
    INTERVAL,
    with_contrast,
)
from effortlab_analysis.cohorts.report.answer import estimates
from effortlab_analysis.report.cells import counted, headed, listed, number
from effortlab_analysis.report.document import Block, Part, Section, Table, tables_of
from effortlab_analysis.report.shared import TAKEN_DECIMALS, in_manifest_order

_PROBED = {"model": "Model", "effort": "Effort", "period": "Period", "dates": "Dates"}
_FINDING = {"p_holm": "Holm p", "found": "Found", "reason": ""}
_SIGNS = {
    "recall": "can recall these stocks' returns",
    "cutoff_skill": "had more skill before the knowledge cutoff than after it",
    "skill_concentration": "had more skill on the stocks that a probe marked as known",
}


def hindsight(portfolios: Portfolios, probes: ProbeAnswers | None) -> Part:
    """Say whether memory of the period could explain the results."""
    models = exposure(portfolios.study)
    details = Section(
        "Knowledge cutoffs and probes",
        [
            *_cutoff_tables(portfolios, models),
            *(_probe_tables(portfolios, probes) if probes else []),
        ],
    )
    tables = tables_of([details])
    words = [_dates_in_doubt(models, tables)]
    if "recall" in tables:
        rows = tables["recall"]
        typical = rows.loc[rows["period"] == ALL, "detectable"].dropna()
        limit = (
            " It would usually find a correlation of "
            f"{number(typical.median())} between recalled and true returns."
            if len(typical)
            else ""
        )
        words.append(
            f"Do the models remember? {_verdict(rows, 'recall', 'can recall returns')}{limit}"
        )
    if "unmasking" in tables:
        named = "can name masked companies more often than by chance"
        words.append(f"Do the masks hold? {_verdict(tables['unmasking'], 'unmasking', named)}")
    if len(words) > 1:
        words.append(
            "A probe that finds nothing does not show that the period is free of memorisation: a "
            "model can use what it cannot, or will not, state."
        )
    section = Section("Could hindsight explain it?", words)
    return Part([section], cautions=_cautions(models, tables), appendix=[details])


def _dates_in_doubt(models: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> str:
    if len(models) and models["wholly_after"].all():
        return (
            "Hardly. Every date lies after the knowledge cutoff that the manifest gives each model."
        )
    sentences = [
        "It could. A model that was trained on these dates may remember what happened, and more "
        "reasoning may draw more of that out."
    ]
    if len(unknown := models[models["unknown"] > 0]):
        sentences.append(
            f"The knowledge cutoff of {_models(unknown)} is unknown, and an unknown cutoff is not "
            "clean: any of these dates may be in the training data."
        )
    if len(inside := models[(models["unknown"] == 0) & (models[AFTER] == 0)]):
        sentences.append(f"The whole study lies before the cutoff of {_models(inside)}.")
    if "cutoff_effects" in tables:
        rows = tables["cutoff_effects"]
        divided = rows["model"].isin(models.loc[~models["wholly_after"].astype(bool), "model"])
        later = rows[divided & (rows["period"] == AFTER) & rows["reason"].isna()]
        effects = [
            f"for {model} ({counted(own['return_dates'].max(), 'day')}) is "
            f"{estimates(own['mean_bps'], signed=True)}"
            for model, own in later.groupby("model", sort=False)
        ]
        if effects:
            sentences.append(
                f"After the cutoff alone, the estimated effect {', and '.join(effects)}."
            )
    if len(skill := tables.get("cutoff_skill", models[:0])) and skill["p"].count():
        who = _models(skill[skill["found"]])
        whose = f"The skill of {who}" if who else "No model's skill"
        sentences.append(f"{whose} clearly dropped at the cutoff.")
    return " ".join(sentences)


def _models(rows: pd.DataFrame) -> str:
    return listed(list(dict.fromkeys(rows["model"])), most=3)


def signs_of_memory(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows of each table of hindsight that found something, if any did.

    The first screen speaks for all the tables at once, so they share the level between them.
    """
    tested = {
        n: tables[n] for n in (*_SIGNS, "unmasking") if n in tables and tables[n]["p"].count()
    }
    found = {name: rows[rows["p_holm"] < LEVEL / len(tested)] for name, rows in tested.items()}
    return {name: rows for name, rows in found.items() if len(rows)}


def masking(family: Family, rows: pd.DataFrame) -> tuple[list[str], list[Arm]]:
    """Say what hiding the names did in `contrasts.csv`, and which arms clearly earn less so."""
    tested = [
        (pair, sign, row)
        for pair, row in zip(family.pairs, rows.to_dict("records"), strict=True)
        if (sign := masking_sign(pair)) and pd.isna(row["reason"])
    ]
    if not tested:
        return [], []
    named = [
        pair.baseline if sign > 0 else pair.arm
        for pair, sign, row in tested
        if row["supported"] and sign * row["mean_bps"] < 0
    ]
    pairs = counted(len(tested), "pair")
    verdict = (
        f"That happened: {len(named)} of {pairs} showed a clear drop."
        if named
        else f"There is no sign of that: none of {pairs} showed a clear drop."
    )
    return [
        f"Hiding the names would lower returns if the models relied on memory. {verdict}"
    ], named


def _cautions(models: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> list[str]:
    signs = signs_of_memory(tables)
    unmasked = signs.pop("unmasking", models.iloc[:0])
    findings = [f"{_models(rows)} {_SIGNS[name]}" for name, rows in signs.items()]
    flagged = {model for rows in signs.values() for model in rows["model"]}
    doubted = models[~models["wholly_after"].astype(bool) & ~models["model"].isin(flagged)]
    unknown = doubted["unknown"] > 0
    doubts = [
        words.format(_models(rows))
        for words, rows in (
            ("the knowledge cutoff of {} is unknown", doubted[unknown]),
            ("the training data of {} reaches into the study", doubted[~unknown]),
        )
        if len(rows)
    ]
    cautions = []
    if findings:
        cautions.append(f"Signs of hindsight: {'; '.join(findings)}. Skill here may be memory.")
    if doubts:
        cautions.append(f"Hindsight is not ruled out: {', and '.join(doubts)}.")
    if len(unmasked):
        cautions.append(f"The masks leak: {_models(unmasked)} can name masked companies.")
    return cautions


def _cutoff_tables(portfolios: Portfolios, models: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    if (models["unknown"] > 0).all():
        return blocks
    blocks.append(
        Table(
            "cutoffs",
            "Cohorts on each side of the knowledge cutoff",
            "A cohort that was held across the cutoff counts for neither side. The cutoff is the "
            "manifest's word: later training or a search tool can bring newer knowledge.",
            models,
            headed("model", "cutoff", "before", "straddling", "after"),
        )
    )
    if len(effects := cutoff_effects(portfolios)):
        blocks.append(
            Table(
                "cutoff_effects",
                "The effect of reasoning before and after the cutoff, in bps a day",
                "The effect and its stock-specific part, from each period's cohorts alone. Only "
                "the rows after the cutoff lie outside the stated training data. The intervals are "
                "not adjusted for the number of rows.",
                effects,
                CONTRAST_HEADINGS
                | {
                    "period": "Period",
                    "return_dates": "Dates",
                    "mean_bps": "Effect",
                    INTERVAL: "95% interval",
                    "sharp_bps": "Stock-specific",
                    "sharp_low_bps..sharp_high_bps": "95% interval",
                    "reason": "",
                },
                page=with_contrast(effects),
            )
        )
    skill = cutoff_skill(portfolios)
    divided = skill[(skill["before_dates"] > 0) & (skill["after_dates"] > 0)]
    headings = {
        "before_bps": "Before",
        "after_bps": "After",
        "mean_bps": "Drop",
        "ci_low_bps..ci_high_bps": "95% interval",
    }
    blocks.append(
        Table(
            "cutoff_skill",
            "Skill before and after the cutoff, in bps a day",
            "Every score on hedged returns, before costs. Memory would leave a drop, which is "
            "tested one-sided. So would a signal that faded for any other reason.",
            skill,
            ARM_HEADINGS | headings | _FINDING,
            page=divided,
        )
    )
    return blocks


def _probe_tables(portfolios: Portfolios, probes: ProbeAnswers) -> list[Block]:
    blocks: list[Block] = []
    if len(probes.recall):
        rows = recall_test(portfolios, probes)
        blocks += [
            Table(
                "recall",
                "Recall of returns from a name and the dates",
                "The rank correlation, within a date, of the answers with the returns that are "
                "left once each stock's share of the market's move is taken out. Knowing only "
                "what the market did earns nothing. The test is one-sided, across dates.",
                rows,
                _PROBED
                | {"answered": "Answers", "mean": "Correlation", "ci_low..ci_high": "95% interval"}
                | _FINDING,
            ),
        ]
    if len(probes.unmask):
        rows = unmasking_test(portfolios, probes)
        blocks += [
            Table(
                "unmasking",
                "Masked companies that the model could name",
                "The model saw the masked condition's articles. Chance is what the same guesses "
                "would score if they were shuffled within their date. Naming a company takes no "
                "memory of its returns, but it opens the door to one.",
                rows,
                _PROBED | {"answered": "Answers", "named": "Named", "chance": "Chance"} | _FINDING,
                percent=["named", "chance"],
            ),
        ]
    if len(rows := skill_concentration(portfolios, probes)):
        blocks.append(
            Table(
                "skill_concentration",
                "Whether skill concentrates where the model knows more, in bps a day",
                "For recall, the known stocks are the half that earlier probes show best "
                "recalled. For unmasking, they are those that the model named on that date. A "
                "memory that is spread evenly leaves little gap, and the numerical condition, "
                "which shows no name, is a control.",
                rows,
                ARM_HEADINGS
                | {
                    "probe": "Probe",
                    "known_bps": "Known",
                    "other_bps": "Other",
                    "mean_bps": "Gap",
                    "ci_low_bps..ci_high_bps": "95% interval",
                }
                | _FINDING,
            )
        )
    blocks.append(
        Table(
            "probe_usage",
            "What the probes took",
            "These tasks and dollars are in no other table of this report.",
            in_manifest_order(probes.usage, portfolios.study.record),
            headed("model", "effort", "probe", "tasks", "failed") | {"cost_usd": "Cost ($)"},
            decimals=TAKEN_DECIMALS,
        )
    )
    return blocks


def _verdict(rows: pd.DataFrame, probe: str, finding: str) -> str:
    if rows["found"].any():
        return f"The {probe} probe finds that {_models(rows[rows['found']])} {finding}."
    outcome = "found nothing" if (rows["dates"] >= FEWEST_PROBED).any() else "gave nothing to test"
    return f"The {probe} probe {outcome}."
