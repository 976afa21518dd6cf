"""The first screen: what was found, how sure that is, and what it cost."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.cohorts.report.lead import Lead, efforts_of
from effortlab_analysis.cohorts.report.precision import size_needed
from effortlab_analysis.report.cells import counted, dollars, listed, number, places, span
from effortlab_analysis.report.contrasts import relative_price

MOST_TOLD = 3
_WHAT = {"model": "models", "prompt": "prompts", "condition": "inputs", "effort": "efforts"}
MANY_TIES = 0.1


def headline(lead: Lead) -> str:
    """Say in one line what the comparisons found. A smaller loss is not said to have paid."""
    if lead.rows.empty:
        return "One effort for each model: nothing to compare"
    return _what_effort_did(lead) if lead.of_efforts else _which_arm_won(lead)


def answer(lead: Lead) -> list[str]:
    """Answer the study's question in a paragraph, and say in another how sure that is."""
    rows = lead.rows
    question = "Did reasoning pay?" if lead.of_efforts else "Which did better?"
    if rows.empty:
        return [
            f"{question} That needs two efforts of one model, and each model here ran at one. Add "
            "a second to its efforts in the manifest; the answers bought so far still count. The "
            "portfolios are described in the appendix."
        ]
    tested, reasons = rows[rows["reason"].isna()], "; ".join(dict.fromkeys(rows["reason"].dropna()))
    unclear = [lead.pilots[p] for p in lead.found("could not tell")["pair"] if p in lead.pilots]
    size = size_needed(unclear, lead.family.study.settings.threshold_bps)
    if tested.empty:
        return [f"{question} No comparison can be tested ({reasons}). {size}".strip()]
    told = _effort_findings(lead) if lead.of_efforts else _pair_findings(lead)
    if len(rest := tested[~tested["supported"]]):
        where = f"In the other {counted(len(rest), 'comparison').removeprefix('1 ')}, the"
        told.append(
            f"{where if len(rest) < len(tested) else 'The'} estimated difference is "
            f"{estimates(rest['mean_bps'], signed=True)}, which may be chance."
        )
    if reasons:
        told.append(f"{len(rows) - len(tested)} more could not be tested ({reasons}).")
    return [
        f"{question} {' '.join(told)} A basis point (bp) is 0.01%.",
        f"How sure is that? {_certainty(lead, tested)} {size}".strip(),
    ]


def estimates(bps: pd.Series, *, signed: bool = False) -> str:
    """Print one estimate, or several in a way that cannot be taken for an interval."""
    ends = span(bps, signed=signed).split(" to ")
    if len(ends) == 1:
        return f"{ends[0]} bps a day"
    return f"{ends[0]} bps a day at the lowest and {ends[1]} at the highest"


def study_cautions(study: Study, counts: pd.DataFrame, stranded: Flags) -> list[str]:
    """Warn of what the rules decided. `counts` is the table of such positions.

    `stranded` marks the assets that some arm could not sell.
    """
    cautions = []
    if downward := list(dict.fromkeys(c.model for c in study.contrasts if c != c.upward)):
        cautions.append(
            f"The baseline of {listed(downward)} is not the lowest effort. The words above speak "
            "of more reasoning, while the tables give each effort minus that baseline."
        )
    tied = counts[counts["tied_share"] > MANY_TIES]
    if len(tied):
        cautions.append(
            f"In {len(tied)} of {counted(len(counts), 'arm')}, tied signals left over "
            f"{MANY_TIES:.0%} of positions (at most {tied['tied_share'].max():.0%}) to the tie "
            "rule, which is alike in every arm and knows nothing of returns."
        )
    if delisted := int(counts["delisted"].sum()):
        cautions.append(f"Over all arms, {counted(delisted, 'position')} met a delisting.")
    if unpriced := int(counts["unpriced_days"].sum()):
        then = (
            "and earned nothing then. A cohort that ends in a halt misses what follows it"
            if study.settings.follows_paper
            else "so their moves count at their next price"
        )
        cautions.append(
            f"Over all arms, held names had no price on {counted(unpriced, 'position-day')}, "
            f"{then}."
        )
    cautions += stranded_cautions(np.array(study.tickers)[stranded].tolist())
    exits = study.formation_sessions + study.holds
    # A forward run always has open cohorts.
    if not study.chain and (unfinished := int((exits > len(study.sessions)).sum())):
        last = "cohort" if unfinished == 1 else f"{unfinished} cohorts"
        cautions.append(
            f"The prices end before the last {last} can close, so only the days already traded "
            "count."
        )
    return cautions


def stranded_cautions(tickers: Collection[str]) -> list[str]:
    """Name the stocks that were held when their prices stopped, with no delisting."""
    if not tickers:
        return []
    return [
        f"The prices of {listed(sorted(tickers), 3)} stop while held, with no delisting, so the "
        "position stands at its last price. Give `delistings` to book its end."
    ]


def _models(rows: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(rows["model"]))


def _what_effort_did(lead: Lead) -> str:
    gains, losses = lead.found("gain"), lead.found("loss")
    paid = _models(gains[gains["net_bps"] > 0])
    found = {
        "paid for {}": paid,
        "only cut the losses of {}": [model for model in _models(gains) if model not in paid],
        "did harm for {}": _models(losses),
    }
    rest = lead.rows[~lead.rows["model"].isin([*gains["model"], *losses["model"]])]
    untold = _models(rest[rest["finding"] == "could not tell"])
    found["brought no gain worth having for {}"] = [m for m in _models(rest) if m not in untold]
    clauses = [words.format(listed(models, 3)) for words, models in found.items() if models]
    if not clauses:
        return "This study could not tell whether more reasoning pays"
    unknown = f"; the study could not tell for {listed(untold, 3)}" if untold else ""
    return f"More reasoning {', and '.join(clauses)}{unknown}"


def _which_arm_won(lead: Lead) -> str:
    if (won := lead.winners).empty:
        kinds = [kind for kinds in lead.rows["kind"] for kind in kinds.split("+")]
        compared = listed(list(dict.fromkeys(_WHAT.get(kind, "signals") for kind in kinds)))
        if lead.found("could not tell").empty:
            return f"None of the {compared} did better than its baseline by enough to matter"
        return f"This study could not tell the {compared} apart"
    best = won.iloc[0]
    verb = "beat" if best["net_bps"] > 0 else "lost less than"
    more = f", one of {len(won)} clear differences" if len(won) > 1 else ""
    return f"{best['arm']} {verb} {best['baseline']}{more}"


def _effort_findings(lead: Lead) -> list[str]:
    def described(rows: pd.DataFrame) -> str:
        by_model = rows.groupby("model", sort=False)
        return listed(
            [
                f"{m} ({efforts_of(own)}) by {estimates(own['mean_bps'].abs())}"
                for m, own in by_model
            ]
        )

    gains, losses = lead.found("gain"), lead.found("loss")
    tested, losing = lead.rows[lead.rows["reason"].isna()], gains[gains["net_bps"] <= 0]
    if len(gains):
        word = "Only by losing less" if len(losing) == len(gains) else "Yes"
        share = f", in {len(gains)} of {counted(len(tested), 'comparison')}"
        sentences = [
            f"{word}{'' if len(gains) == len(tested) else share}.",
            f"After trading costs, more reasoning raised the return of {described(gains)}.",
        ]
    else:
        unsettled = (tested["finding"] == "could not tell").any()
        sentences = ["The study could not tell." if unsettled else "No."]
    if len(losing):
        where = "" if len(losing) == len(gains) else f" in {len(losing)} of those"
        sentences.append(
            f"But both portfolios lost money{where}: {span(-losing['net_bps'])} bps a day with "
            f"more reasoning, and {span(-losing['baseline_net_bps'])} with less."
        )
    if len(losses):
        sentences.append(f"More reasoning lowered the return of {described(losses)}.")
    return sentences


def _pair_findings(lead: Lead) -> list[str]:
    won, sentences = lead.winners, []
    for row in won.head(MOST_TOLD).to_dict("records"):
        price = relative_price(row["cost_usd"], row["baseline_cost_usd"])
        sentences.append(
            f"{row['arm']} earned {number(row['mean_bps'], 1)} bps a day more than "
            f"{row['baseline']}{f', {price}' if price else ''}."
        )
        if row["net_bps"] <= 0:
            losses = (number(-row[name], 1) for name in ("net_bps", "baseline_net_bps"))
            sentences.append(f"But both lost money: {' and '.join(losses)} bps a day.")
    if len(won) > MOST_TOLD:
        sentences.append(f"The table has {len(won) - MOST_TOLD} more.")
    return sentences or [
        "The study could not tell." if len(lead.found("could not tell")) else "None."
    ]


def _certainty(lead: Lead, tested: pd.DataFrame) -> str:
    many = f", and every interval allows for the {len(lead.rows)} comparisons made"
    sentences = [
        f"The evidence is {span(tested['return_dates'], 0)} trading days"
        f"{many if len(lead.rows) > 1 else ''}."
    ]
    if len(won := lead.winners):
        low, high = (number(won.iloc[-1][f"joint_{end}_bps"], 1) for end in ("low", "high"))
        sentences.append(
            f"With 95% confidence, the {'smallest ' if len(won) > 1 else ''}clear difference is "
            f"between {low} and {high} bps a day."
        )
    if capped := len(lead.found("no gain worth having")):
        threshold = lead.family.study.settings.threshold_bps
        sentences.append(
            f"In {counted(capped, 'comparison')}, the interval rules out a gain of {threshold:g} "
            "bps a day."
        )
    if (tested["finding"] == "could not tell").any():
        sentences.append("Where the study could not tell, there may still be an effect.")
    return " ".join(sentences)


def spending(study: Study, costs: pd.DataFrame) -> str:
    """Say what the whole study cost, and what more reasoning adds to a day's bill."""
    bought = study.tasks.drop_duplicates("key")
    tokens = bought["reasoning_tokens"].sum(min_count=1)
    reasoning = "" if pd.isna(tokens) else f" and {tokens:,.0f} reasoning tokens"
    asked = int(((study.tasks["state"] != "missed") | (study.tasks["replies"] > 0)).sum())
    total, tasks = bought["cost_usd"].sum(min_count=1), counted(asked, "task")
    if not bought["replies"].any():
        return "Nothing has been bought yet." if study.chain else "No task got a reply to pay for."
    if pd.isna(total):
        return f"The study took {tasks}{reasoning}. No price is known for these models."
    took = "would have taken" if study.record.simulated else "took"
    sentences = [f"The study's {tasks} {took} {dollars(total)}{reasoning}."]
    if (dearest := costs["extra_usd_a_day"].max()) > 0:
        bps = costs["inference_bps_a_day"].max()
        sentences.append(
            f"More reasoning added at most {dollars(dearest)} a day to an arm's bill, which is "
            f"{'under 0.01' if bps < 0.01 else number(bps, places(bps))} bps of "
            f"${study.settings.capital_usd:,.0f}."
        )
    return " ".join(sentences)
