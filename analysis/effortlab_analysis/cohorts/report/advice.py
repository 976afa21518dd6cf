"""What to do next: advice that has been held against every other finding of the report."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.periods import exposure
from effortlab_analysis.cohorts.data.study import Arm, Contrast, Pair, Study
from effortlab_analysis.cohorts.effects.tables import spent
from effortlab_analysis.cohorts.report.attribution import style_bets
from effortlab_analysis.cohorts.report.controls import not_new
from effortlab_analysis.cohorts.report.hindsight import signs_of_memory
from effortlab_analysis.cohorts.report.lead import Lead
from effortlab_analysis.cohorts.report.rivals import beaten, champion
from effortlab_analysis.cohorts.report.summary import Tables, reversals
from effortlab_analysis.report.cells import listed
from effortlab_analysis.report.document import Section


def next_steps(lead: Lead, tables: Tables, needs_names: Collection[Arm]) -> Section:
    """Advise from the findings. `needs_names` are the arms that clearly earn less when masked.

    A free score that beat every arm comes first. A winner is preferred only where no other
    finding speaks against it; otherwise the advice names what does.
    """
    study, steps = lead.family.study, []
    if best := champion(tables["rival_effects"]):
        steps.append(
            f"Do not pay for these models: {best.words}, by more than chance would give."
            if best.clearly == best.arms
            else f"Look at free scores before paying for any model: {best.words}"
            f"{'' if best.clearly else ', though that may be chance'}."
        )
    if lead.rows.empty:
        steps.append("Give a model a second effort in the manifest, and run it again.")
    won = lead.winners
    if len(losing := won[won["net_bps"] <= 0]):
        steps.append(f"Trade neither portfolio of {lead.names(losing)}: both lost money.")
    won = won[won["net_bps"] > 0]
    flips = reversals(won["pair"], tables)
    doubts = [
        "; ".join(_doubts(lead, row, tables, needs_names, flips, best.name if best else None))
        for row in won.to_dict("records")
    ]
    for doubt, rows in won.groupby(pd.Series(doubts, won.index, dtype=object)):
        if doubt:
            steps.append(f"Do not yet act on the result for {lead.names(rows)}: {doubt!s}.")
        else:
            steps += [
                f"If you do use a model, {words}." if best else f"{words[0].upper()}{words[1:]}."
                for words in _preferences(lead, rows)
            ]
    if len(capped := lead.found("no gain worth having")):
        kept = "the lower effort" if lead.of_efforts else "the baseline"
        steps.append(f"Keep {kept} for {lead.names(capped)}.")
    if len(untold := lead.found("could not tell")):
        steps.append(
            f"Draw no conclusion for {lead.names(untold)}. More dates would narrow the intervals, "
            'and the command "effortlab power" says how many, at what price.'
        )
    steps += _precautions(study, tables)
    if lead.of_efforts and len(lead.rows) and len(study.generations) == 1:
        steps.append("To see whether the answers repeat, add [study.audit] to the manifest.")
    return Section("What to do next", steps)


def _preferences(lead: Lead, won: pd.DataFrame) -> Iterator[str]:
    if lead.of_efforts:
        for words, finding in ("prefer the higher", "gain"), ("keep the lower", "loss"):
            if len(rows := won[won["finding"] == finding]):
                yield f"{words} effort for {lead.names(rows)}"
    # An arm that won one comparison and lost another is not the one to choose.
    elif len(unbeaten := won[~won["arm"].isin(lead.winners["baseline"])]):
        yield f"prefer {listed(list(unbeaten['arm'] + ' to ' + unbeaten['baseline']), 4)}"


def _doubts(
    lead: Lead,
    row: dict[Any, Any],
    tables: Tables,
    needs_names: Collection[Arm],
    flips: Mapping[str, Collection[Pair]],
    told: str | None,
) -> Iterator[str]:
    """Each finding that speaks against the better arm of a pair. The rival `told` is known."""
    study, pair = lead.family.study, row["pair"]
    arm, rivals = pair.arm, tables["rival_effects"]
    leaking = rivals.loc[rivals["possible_leak"].astype(bool), "rival"]
    if _of_arm(tables["leak_flags"], arm)["flagged"].any() or (
        not arm.effort and arm.model in set(leaking)
    ):
        yield "the better arm's inputs may leak the future"
    memory = signs_of_memory(tables)
    memory.pop("unmasking", None)
    if arm in needs_names or any(arm.model in set(rows["model"]) for rows in memory.values()):
        yield "the model shows signs of remembering the period"
    flagged = set(study.record.treatment_flags[["model", "effort"]].itertuples(False, None))
    if any((each.model, each.effort) in flagged for each in pair):
        yield "the provider may not have applied the effort that was asked for"
    cost = spent(lead.family)
    capital = study.settings.capital_usd
    if 1e4 * (cost[arm] - cost[pair.baseline]) / study.trading_days / capital > row["mean_bps"]:
        yield f"on ${capital:,.0f} of capital, the extra answers cost more than they gain"
    for words, flipped in flips.items():
        if pair in flipped:
            yield f"the effect changes sign {words}"
    if _has(style_bets(tables["sharp_effects"], tables["explained_effects"]), pair):
        yield "the effect rests on a style of stock that may stop paying"
    if study.settings.controls and lead.family.name(arm) in not_new(tables["fama_macbeth"]):
        yield "the better arm's scores add nothing clear to the controls"
    lost = beaten(_of_arm(rivals, arm))["rival"]
    if better := [f'"{name}"' for name in lost if name != told and name not in set(leaking)]:
        yield f"the free {listed(better)} clearly earned more still"


def _of_arm(table: pd.DataFrame, arm: Arm) -> pd.DataFrame:
    return table[(table[list(Arm._fields)] == list(arm)).all(axis="columns")]


def _has(table: pd.DataFrame, pair: Pair) -> bool:
    """Whether a table of contrasts has this pair, either way round."""
    named = table[list(Contrast._fields)].itertuples(index=False)
    return set(pair) in [set(Contrast(*each).arms) for each in named]


def _precautions(study: Study, tables: Tables) -> list[str]:
    """The steps against hindsight."""
    models, steps = exposure(study), []
    if len(unknown := models[models["unknown"] > 0]):
        steps.append(
            f"Set knowledge_cutoff for {listed(list(unknown['model']))} in the manifest and run "
            "it again, which buys nothing."
        )
    if not models["wholly_after"].all():
        probe = (
            ""
            if "probe_usage" in tables
            else " A [probes] table asks the models what they remember."
        )
        steps.append(
            f"To rule out hindsight, run the study forward: leave out its end date.{probe}"
        )
    return steps
