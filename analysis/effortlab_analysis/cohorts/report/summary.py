"""The short sections that follow a cohort study's first screen, read from its tables."""

from collections.abc import Mapping

import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.periods import exposure
from effortlab_analysis.cohorts.data.study import Contrast, Study
from effortlab_analysis.cohorts.report.answer import described, findings
from effortlab_analysis.cohorts.report.precision import sharp_table
from effortlab_analysis.report.cells import counted, dollars, listed, roughly, span
from effortlab_analysis.report.document import Block, Section
from effortlab_analysis.report.shared import usage_table

Tables = Mapping[str, pd.DataFrame]
_KEY = list(Contrast._fields)


def cost(study: Study, costs: pd.DataFrame) -> Section:
    sentences = []
    priced = costs[costs["baseline_cost_usd"] > 0].dropna(subset="cost_usd")
    if len(priced):
        ratios = span(priced["cost_usd"] / priced["baseline_cost_usd"])
        sentences.append(f"The higher effort cost {ratios} times as much as the lower.")
        sentences.append("The effects are before that bill, which does not grow with capital.")
    if (break_even := costs["break_even_usd"].max()) > 0:
        gains = "The gain covers" if costs["break_even_usd"].count() == 1 else "Each gain covers"
        sentences.append(f"{gains} it above ${max(roughly(break_even), 1):,.0f} of capital.")
    words = [" ".join(sentences)] if sentences else []
    return Section("What it cost", [*words, usage_table(study.record, study.tasks)])


def certainty(effects: pd.DataFrame, sharp: pd.DataFrame, tables: Tables) -> Section:
    blocks: list[Block] = []
    if effects["reason"].isna().any():
        blocks.append(
            "Could it be luck? If reasoning changed nothing, at most one study in twenty would "
            "show a clear gain or loss in any comparison. The evidence is the number of trading "
            "days, however many stocks were scored."
        )
        blocks += filter(None, [_holds_up(effects, tables), _repeats(effects, tables)])
    return Section("How sure we are", [*blocks, sharp_table(sharp)])


def next_steps(study: Study, effects: pd.DataFrame, tables: Tables) -> Section:
    """`effects` are of more reasoning minus less."""
    steps = []
    if effects.empty:
        steps.append("Give a model a second effort in the manifest, and run it again.")
    gains, losses = findings(effects)
    if len(paying := gains[gains["net_bps"] > 0]):
        steps.append(f"Prefer the higher effort for {_where(paying)}.")
    if len(losing := gains[gains["net_bps"] <= 0]):
        steps.append(f"Trade neither portfolio of {_where(losing)}: both lost money.")
    capped = effects[effects["decision"] == "no_material_benefit"]
    if len(cheaper := pd.concat([losses, capped])):
        steps.append(f"Keep the lower effort for {_where(cheaper)}.")
    if len(untold := effects[~effects["supported"]].drop(capped.index)):
        steps.append(
            f"Draw no conclusion for {_where(untold)}. {_longer(untold, tables)}"
            'The command "effortlab power" prices a longer study for any target.'
        )
    steps += precautions(study, tables)
    if len(effects) and len(study.generations) == 1:
        steps.append("To see whether the answers repeat, add [study.audit] to the manifest.")
    return Section("What to do next", steps)


def precautions(study: Study, tables: Tables) -> list[str]:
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


def _where(rows: pd.DataFrame) -> str:
    """Such as "gpt (low against none; masked input)"."""
    return listed(
        [
            f"{model} ({listed(list(dict.fromkeys(own['effort'])))} against "
            f"{listed(list(dict.fromkeys(own['baseline'])))}; "
            f"{listed(list(dict.fromkeys(own['condition'])))} input)"
            for model, own in rows.groupby("model", sort=False)
        ]
    )


def _longer(untold: pd.DataFrame, tables: Tables) -> str:
    """The cheapest way to detect the smallest target that is within reach for all these rows."""
    designs = tables["power_cheapest"].merge(untold[_KEY])
    for target, rows in designs[designs["estimator"] == "all_scores"].groupby("target_bps"):
        if rows["reached"].all() and rows["dates"].max() > rows["pilot_dates"].max():
            usd = rows["cost_usd"].max(skipna=False)
            price = "" if pd.isna(usd) else f", at up to {dollars(roughly(usd))} a comparison"
            asked = f", each asked {most} times," if (most := rows["generations"].max()) > 1 else ""
            return (
                f"Using every score, about {roughly(rows['dates'].max()):,.0f} dates{asked} would "
                f"detect {target:g} bps a day{price}. "
            )
    return ""


def _holds_up(effects: pd.DataFrame, tables: Tables) -> str:
    if not len(found := effects[effects["supported"]]):
        return ""
    checks = {
        "cost_sensitivity": ("mean_bps", "at each other trading cost"),
        "widths": ("mean_bps", "at each other portfolio size"),
        "periods": ("mean_without_bps", "with any half or quarter of the study left out"),
    }
    kept, lost = [], []
    for name, (column, words) in checks.items():
        if name in tables:
            rows = found[_KEY].assign(effect=found["mean_bps"]).merge(tables[name], on=_KEY)
            if rows[column].count():
                flips = rows[rows[column] * rows["effect"] < 0].drop_duplicates(_KEY)
                if len(flips):
                    lost.append(f"{len(flips)} of {len(found)} did not keep its sign {words}.")
                else:
                    kept.append(words)
    subject = "The finding" if len(found) == 1 else "Each finding"
    sentences = [f"{subject} kept its sign {listed(kept)}."] if kept else []
    return " ".join(["Does it hold up?", *sentences, *lost]) if kept or lost else ""


def _repeats(effects: pd.DataFrame, tables: Tables) -> str:
    if "audit_effects" not in tables:
        return ""
    each = tables["generation_effects"]
    means = each[each["estimate"].str.startswith("generation")].groupby(_KEY)["mean_bps"]
    flips = int((means.min() * means.max() < 0).sum())
    sentences = [
        "Does it repeat? When some dates were asked again, the effect changed sign in "
        f"{flips or 'none'} of {counted(means.ngroups, 'comparison')}."
    ]
    new = tables["audit_effects"][~effects["supported"]]
    for rows, verb in zip(findings(new), ("raised", "lowered"), strict=True):
        if len(rows):
            sentences.append(
                f"On those dates alone, effort {verb} the return of {described(rows)}."
            )
    return " ".join(sentences)
