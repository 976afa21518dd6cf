"""The first screen: did reasoning pay, how sure is that, and what did it cost."""

import pandas as pd

from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.cohorts.effects.pairs import DECIDED
from effortlab_analysis.report.cells import counted, dollars, listed, number, places, span

MANY_TIES = 0.1


def headline(effects: pd.DataFrame) -> str:
    """`effects` also has what each arm earned, since a smaller loss is no profit."""
    if effects.empty:
        return "One effort for each model: nothing to compare"
    gains, losses = findings(effects)
    paid = _models(gains[gains["net_bps"] > 0])
    found = {
        "paid for {}": paid,
        "only cut the losses of {}": [model for model in _models(gains) if model not in paid],
        "did harm for {}": _models(losses),
    }
    rest = effects[~effects["model"].isin([*gains["model"], *losses["model"]])]
    untold = _models(rest[~rest["decision"].isin(["no_material_benefit", "harm"])])
    found["brought no gain worth having for {}"] = [m for m in _models(rest) if m not in untold]
    clauses = [words.format(listed(models, 3)) for words, models in found.items() if models]
    if not clauses:
        return "This study could not tell whether more reasoning pays"
    unknown = f"; the study could not tell for {listed(untold, 3)}" if untold else ""
    return f"More reasoning {', and '.join(clauses)}{unknown}"


def answer(study: Study, effects: pd.DataFrame, costs: pd.DataFrame, size: str) -> list[str]:
    """`size` says what these dates could detect, and how many would detect less."""
    spent = f"What did it cost? {spending(study, costs)}"
    if effects.empty:
        return [
            "Did reasoning pay? That needs two efforts of one model, and each model here ran at "
            "one. Add a second to its efforts in the manifest; the answers bought so far still "
            "count. The portfolios are described in the appendix.",
            spent,
        ]
    tested = effects[effects["reason"].isna()]
    if tested.empty:
        reasons = "; ".join(dict.fromkeys(effects["reason"]))
        untested = f"Did reasoning pay? No comparison can be tested ({reasons}). {size}"
        return [untested.strip(), spent]
    return [
        f"Did reasoning pay? {_verdict(effects, tested)}",
        f"How sure is that? {_certainty(study, tested, size)}",
        spent,
    ]


def study_cautions(study: Study, counts: pd.DataFrame) -> list[str]:
    """`counts` is the table of positions that a rule decided."""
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
        cautions.append(
            f"Over all arms, held names had no price on {counted(unpriced, 'position-day')}, "
            "and earned nothing then."
        )
    exits = study.formation_sessions + study.holds
    # A forward run always has open cohorts.
    if not study.chain and (unfinished := int((exits > len(study.sessions)).sum())):
        last = "cohort" if unfinished == 1 else f"{unfinished} cohorts"
        cautions.append(
            f"The prices end before the last {last} can close, so only the days already traded "
            "count."
        )
    return cautions


def findings(effects: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The supported gains, and the supported losses."""
    supported = effects[effects["supported"]]
    return supported[supported["mean_bps"] > 0], supported[supported["mean_bps"] < 0]


def described(rows: pd.DataFrame) -> str:
    """Such as "gpt (low against none, numerical input) by 4.2 bps a day"."""
    return listed(
        [
            f"{model} by {span(own['mean_bps'].abs())} bps a day "
            f"({listed(list(dict.fromkeys(own['effort'])))} effort against "
            f"{own['baseline'].iloc[0]}; {listed(list(dict.fromkeys(own['condition'])))} input)"
            for model, own in rows.groupby("model", sort=False)
        ]
    )


def _models(rows: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(rows["model"]))


def _verdict(effects: pd.DataFrame, tested: pd.DataFrame) -> str:
    gains, losses = findings(effects)
    rest, losing = tested[~tested["supported"]], gains[gains["net_bps"] <= 0]
    sentences = []
    if len(gains):
        word = "Only by losing less" if len(losing) == len(gains) else "Yes"
        share = f", in {len(gains)} of {counted(len(tested), 'comparison')}"
        sentences += [
            f"{word}{'' if len(gains) == len(tested) else share}.",
            f"After trading costs, it raised the return of {described(gains)}.",
        ]
    else:
        settled = tested["decision"].isin(["no_material_benefit", "harm"])
        sentences.append("No." if settled.all() else "The study could not tell.")
    if len(losing):
        where = "" if len(losing) == len(gains) else f" in {len(losing)} of those"
        sentences.append(
            f"But both portfolios lost money{where}: {span(-losing['net_bps'])} bps a day with "
            f"more reasoning, and {span(-losing['baseline_net_bps'])} with less."
        )
    if len(losses):
        sentences.append(f"It lowered the return of {described(losses)}.")
    if len(rest):
        which = "other" if len(rest) == 1 else f"other {len(rest)}"
        subject = "The" if len(rest) == len(tested) else f"In the {which}, the"
        sentences.append(
            f"{subject} estimated change in return is {span(rest['mean_bps'], signed=True)} bps a "
            "day, which may be chance."
        )
    if untested := len(effects) - len(tested):
        reasons = "; ".join(dict.fromkeys(effects["reason"].dropna()))
        sentences.append(f"{untested} more could not be tested ({reasons}).")
    return " ".join([*sentences, "A basis point (bp) is 0.01%."])


def _certainty(study: Study, tested: pd.DataFrame, size: str) -> str:
    supported, rest = tested[tested["supported"]], tested[~tested["supported"]]
    sentences = []
    if len(supported):
        weakest = supported.iloc[int(supported["mean_bps"].abs().argmin())]
        subject, which = ("The", "its size") if len(supported) == 1 else ("Each", "the smallest")
        low, high = sorted(abs(weakest[f"calibrated_{end}_bps"]) for end in ("low", "high"))
        family = f" and allows for the {len(tested)} comparisons made" if len(tested) > 1 else ""
        sentences.append(
            f"{subject} finding rests on {span(supported['return_dates'], 0)} trading days"
            f"{family}; a 95% interval puts {which} between {number(low, 1)} and "
            f"{number(high, 1)} bps a day."
        )
    if fragile := int(rest["decision"].isin(DECIDED).sum()):
        sentences.append(
            f"In {counted(fragile, 'comparison')}, an apparent effect could be chance, given how "
            "many were made."
        )
    if capped := int((rest["decision"] == "no_material_benefit").sum()):
        sentences.append(
            f"In {counted(capped, 'comparison')}, a one-sided 95% bound rules out a gain of "
            f"{study.settings.threshold_bps:g} bps a day."
        )
    if (rest["decision"] != "no_material_benefit").any():
        where = "Elsewhere the" if len(rest) < len(tested) else "The"
        sentences.append(f"{where} effect need not be zero. {size}".strip())
    return " ".join(sentences)


def spending(study: Study, costs: pd.DataFrame) -> str:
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
            f"More reasoning added at most {dollars(dearest)} a day to a portfolio, which is "
            f"{'under 0.01' if bps < 0.01 else number(bps, places(bps))} bps of "
            f"${study.settings.capital_usd:,.0f}."
        )
    return " ".join(sentences)
