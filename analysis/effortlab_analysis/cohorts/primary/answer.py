"""The first screen: did reasoning pay, how sure is that, and what did it cost."""

import math

import pandas as pd

from effortlab_analysis.cohorts.primary.data import Study
from effortlab_analysis.report.cells import counted, dollars, listed, number, span

MANY_TIES = 0.1


def headline(effects: pd.DataFrame) -> str:
    if effects.empty:
        return "One effort for each model: nothing to compare"
    if effects["reason"].notna().all():
        return "This study cannot say whether more reasoning paid"
    gained, lost = (list(dict.fromkeys(rows["model"])) for rows in _findings(effects))
    tested = effects.loc[effects["reason"].isna(), "model"]
    rest = [model for model in dict.fromkeys(tested) if model not in gained + lost]
    if gained and lost:
        return f"More reasoning paid for {listed(gained, 3)}, and did harm for {listed(lost, 3)}"
    if gained:
        others = f", with no reliable gain for {listed(rest, 3)}" if rest else ""
        return f"More reasoning paid for {listed(gained, 3)}{others}"
    if lost:
        return f"More reasoning did not pay, and did harm for {listed(lost, 3)}"
    return "More reasoning did not reliably pay"


def answer(
    study: Study, effects: pd.DataFrame, audited: pd.DataFrame | None, costs: pd.DataFrame
) -> list[str]:
    spent = f"What did it cost? {spending(study, costs)}"
    if effects.empty:
        return [
            "Did reasoning pay? That needs two efforts of one model, and each model here ran at "
            "one. Add a second to its efforts in the manifest; the answers bought so far still "
            "count. The portfolios are described below.",
            spent,
        ]
    tested = effects[effects["reason"].isna()]
    if tested.empty:
        reasons = "; ".join(dict.fromkeys(effects["reason"]))
        return [f"Did reasoning pay? No comparison can be tested ({reasons}).", spent]
    return [
        f"Did reasoning pay? {_verdict(study, effects, tested)}",
        f"How sure is that? {_certainty(study, tested, audited)}",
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
    exits = study.formation_sessions + study.settings.holding_days
    # A forward run always has open cohorts.
    if not study.chain and (unfinished := int((exits > len(study.sessions)).sum())):
        last = "cohort" if unfinished == 1 else f"{unfinished} cohorts"
        cautions.append(
            f"The prices end before the last {last} can close, so only the days already traded "
            "count."
        )
    return cautions


def _findings(effects: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The supported gains, and the supported losses."""
    supported = effects[effects["supported"]]
    return supported[supported["mean_bps"] > 0], supported[supported["mean_bps"] < 0]


def _described(rows: pd.DataFrame) -> str:
    """Such as "gpt (low against none, numerical input) by 4.2 bps a day"."""
    return listed(
        [
            f"{model} by {span(own['mean_bps'].abs())} bps a day "
            f"({listed(list(dict.fromkeys(own['effort'])))} effort against "
            f"{own['baseline'].iloc[0]}; {listed(list(dict.fromkeys(own['condition'])))} input)"
            for model, own in rows.groupby("model", sort=False)
        ]
    )


def _verdict(study: Study, effects: pd.DataFrame, tested: pd.DataFrame) -> str:
    gains, losses = _findings(effects)
    rest = tested[~tested["supported"]]
    sentences = []
    if len(gains):
        share = f"in {len(gains)} of {counted(len(tested), 'comparison')}"
        sentences += [
            "Yes." if len(gains) == len(tested) else f"Yes, {share}.",
            f"After trading costs, it raised the return of {_described(gains)}.",
        ]
    else:
        sentences.append("No." if rest.empty else "Not reliably.")
    if len(losses):
        sentences.append(f"It lowered the return of {_described(losses)}.")
    if len(rest):
        other = "other " if len(rest) < len(tested) else ""
        subject = (
            f"The one {other}comparison shows no"
            if len(rest) == 1
            else f"None of the {other}{len(rest)} comparisons shows a"
        )
        sentences.append(
            f"{subject} reliable gain or loss: the estimated change in return is "
            f"{span(rest['mean_bps'], signed=True)} bps a day."
        )
    if untested := len(effects) - len(tested):
        reasons = "; ".join(dict.fromkeys(effects["reason"].dropna()))
        sentences.append(f"{untested} more could not be tested ({reasons}).")
    return " ".join([*sentences, "A basis point (bp) is 0.01%."])


def _certainty(study: Study, tested: pd.DataFrame, audited: pd.DataFrame | None) -> str:
    supported, rest = tested[tested["supported"]], tested[~tested["supported"]]
    dates, threshold = span(tested["return_dates"], 0), f"{study.settings.threshold_bps:g}"
    sentences = []
    if len(supported):
        weakest = supported.iloc[int(supported["mean_bps"].abs().argmin())]
        subject = "The finding" if len(supported) == 1 else "Each finding"
        which = "its size" if len(supported) == 1 else "the smallest"
        low, high = sorted(abs(weakest[end]) for end in ("ewc_low_bps", "ewc_high_bps"))
        sentences.append(
            f"{subject} rests on {dates} trading days and survives the stricter checks; a "
            f"95% interval puts {which} between {number(low, 1)} and {number(high, 1)} bps a day."
        )
    if len(unresolved := rest[rest["decision"] == "inconclusive"]):
        sentences.append(
            f"{'Elsewhere the' if len(supported) else 'The'} effect need not be zero: {dates} "
            f"trading days can detect no less than {span(unresolved['mde_bps'])} bps a day, while "
            f"{threshold} would be worth having."
        )
    if fragile := int(rest["decision"].isin(["material_benefit", "harm"]).sum()):
        sentences.append(
            f"In {counted(fragile, 'comparison')}, an apparent effect fails the stricter checks."
        )
    if capped := int((rest["decision"] == "no_material_benefit").sum()):
        sentences.append(
            f"In {counted(capped, 'comparison')}, the unadjusted upper bound rules out a gain of "
            f"{threshold} bps a day."
        )
    if audited is not None:
        for rows, verb in zip(_findings(audited), ("raised", "lowered"), strict=True):
            # The audit is news on the first screen only where the whole study did not say so.
            same = tested["supported"] & ((tested["mean_bps"] > 0) == (verb == "raised"))
            new = rows[~rows["model"].isin(tested.loc[same, "model"])]
            if len(new):
                sentences.append(
                    f"On the audit dates alone, reasoning {verb} the return of {_described(new)}."
                )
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
    if costs["extra_usd_a_day"].notna().any():
        dearest = costs.iloc[int(costs["extra_usd_a_day"].argmax())]
        if dearest["extra_usd_a_day"] > 0:
            bps = float(dearest["inference_bps_a_day"])
            digits = max(2, 1 - math.floor(math.log10(bps)))
            sentences.append(
                f"More reasoning added at most {dollars(dearest['extra_usd_a_day'])} a day to a "
                f"portfolio, or {number(bps, digits)} bps of ${study.settings.capital_usd:,.0f}."
            )
    if (break_even := costs["break_even_usd"].max()) > 0:
        gains = "The gain covers" if costs["break_even_usd"].count() == 1 else "Each gain covers"
        sentences.append(f"{gains} its own inference above ${math.ceil(break_even):,} of capital.")
    return " ".join(sentences)
