"""The short sections that follow a cohort study's first screen, read from its tables."""

from collections.abc import Iterable, Mapping

import pandas as pd

from effortlab_analysis.cohorts.data.study import Contrast, Pair, Study
from effortlab_analysis.cohorts.report.controls import novelty
from effortlab_analysis.cohorts.report.lead import Lead
from effortlab_analysis.report.cells import counted, listed, roughly, span
from effortlab_analysis.report.document import Block, Section
from effortlab_analysis.report.shared import usage_table

Tables = Mapping[str, pd.DataFrame]
_KEY = list(Contrast._fields)
_COST, _SIZE = "at another trading cost", "at another portfolio size"
_PERIOD = "with one half or quarter of the study left out"
_CHECKS = {
    "cost_sensitivity": ("mean_bps", _COST),
    "widths": ("mean_bps", _SIZE),
    "periods": ("mean_without_bps", _PERIOD),
}
_EVERY = {
    _COST: "at each other trading cost",
    _SIZE: "at each other portfolio size",
    _PERIOD: "with any half or quarter of the study left out",
}


def cost(study: Study, costs: pd.DataFrame) -> Section:
    """Set the bill for more reasoning against its gain."""
    sentences = []
    priced = costs[costs["baseline_cost_usd"] > 0].dropna(subset="cost_usd")
    if len(priced):
        ratios = span(priced["cost_usd"] / priced["baseline_cost_usd"])
        sentences.append(f"The higher effort cost {ratios} times as much as the lower.")
        sentences.append("The effects are before that bill, which does not grow with capital.")
    if (break_even := costs["break_even_usd"].max()) > 0:
        gains = "The gain" if costs["break_even_usd"].count() == 1 else "Each gain"
        capital = f"${max(roughly(break_even), 1):,.0f}"
        sentences.append(f"{gains} would pay for it on any capital above {capital}.")
    words = [" ".join(sentences)] if sentences else []
    return Section("What it cost", [*words, usage_table(study.record, study.tasks)])


def certainty(lead: Lead, tables: Tables) -> Section:
    """Say in words what the appendix's checks mean for the findings."""
    blocks: list[Block] = []
    if lead.rows["reason"].isna().any():
        blocks.append(
            "Could it be luck? If no arm were better than another, at most one study in twenty "
            "would show a clear gain or loss in any comparison. The evidence is the number of "
            "trading days, however many stocks were scored."
        )
        blocks += filter(None, [_holds_up(lead, tables), _repeats(tables)])
    if controls := lead.family.study.settings.controls:
        blocks.append(novelty(tables["fama_macbeth"], controls))
    return Section("How sure we are", blocks)


def reversals(pairs: Iterable[Pair], tables: Tables) -> dict[str, list[Pair]]:
    """For each check that was made of any of these pairs, those whose effect changed sign in it."""
    wanted, found = {frozenset(pair): pair for pair in pairs}, dict[str, list[Pair]]()
    for name, (column, words) in _CHECKS.items():
        if name not in tables:
            continue
        effects = tables["effects"][_KEY].assign(effect=tables["effects"]["mean_bps"])
        for key, rows in effects.merge(tables[name], on=_KEY).groupby(_KEY, sort=False):
            pair = wanted.get(frozenset(Contrast(*map(str, key)).arms))
            if pair and rows[column].count():
                flipped = found.setdefault(words, [])
                flipped += [pair] if (rows[column] * rows["effect"] < 0).any() else []
    return found


def _holds_up(lead: Lead, tables: Tables) -> str:
    checks = reversals(lead.winners["pair"], tables)
    kept = [_EVERY[words] for words, flipped in checks.items() if not flipped]
    subject = "The finding" if len(lead.winners) == 1 else "Each finding"
    subject += "" if lead.of_efforts else " on effort"
    sentences = [f"{subject} kept its sign {listed(kept)}."] if kept else []
    sentences += [
        f"{counted(len(flipped), 'finding')} changed sign {words}."
        for words, flipped in checks.items()
        if flipped
    ]
    return " ".join(["Does it hold up?", *sentences]) if sentences else ""


def _repeats(tables: Tables) -> str:
    if "audit_effects" not in tables:
        return ""
    each = tables["generation_effects"]
    means = each[each["estimate"].str.startswith("generation")].groupby(_KEY)["mean_bps"]
    flips, whole = int((means.min() * means.max() < 0).sum()), counted(means.ngroups, "comparison")
    outcome = f"changed sign in {flips} of {whole}" if flips else "kept its sign each time"
    return f"Does it repeat? When some dates were asked again, the effect of effort {outcome}."
