"""Scores that cost nothing, through the paper's portfolio: was the model worth calling at all?"""

from collections.abc import Mapping

import pandas as pd

from effortlab_analysis.cohorts.checks.holding import by_holding_day, first_day_flags
from effortlab_analysis.cohorts.data.portfolios import (
    BPS_COLUMNS,
    Portfolios,
    estimate,
)
from effortlab_analysis.cohorts.data.rivals import benchmark_scores
from effortlab_analysis.cohorts.data.study import Arm, Scores
from effortlab_analysis.cohorts.effects.sharp import with_holm
from effortlab_analysis.stats.means import Floats


def rival_effects(portfolios: Portfolios) -> pd.DataFrame:
    """Each arm's net return minus each rival's, on the dates where both form a cohort.

    `portfolios` is what `load_books` returns. The intervals and `p` are the calibrated test's.
    `possible_leak` marks a user's file whose skill is mostly gone after the first holding day,
    as it is when a score is dated by the close that it was made from.
    """
    study, rows, scores = portfolios.study, [], benchmark_scores(portfolios)
    legs = {name: study.legs(Scores.of(score)) for name, score in scores.items()}
    files = list(scores)[len(scores) - len(study.benchmarks) :]
    leaks = leaking(portfolios, {name: scores[name] for name in files})
    needed = study.settings.quantiles or 2 * study.settings.legs
    sparse = f"the rival never scores the {needed} active names that a book needs"
    for arm in study.arms:
        for name, rival in legs.items():
            formed = portfolios.complete(arm) & rival.formed
            ours, theirs = (
                study.ledger(weights, formed).net_bps(study.settings.charge_bps())
                for weights in (portfolios.weights(arm, "book"), rival.weights)
            )
            found = study.effect(ours - theirs)
            levels = estimate(ours).mean, estimate(theirs).mean
            reason = sparse if name in files and not rival.formed.any() else found.reason
            se = max(found.se_bps, estimate(ours - theirs).se)
            tested = (
                found.mean_bps,
                se,
                found.calibrated_low_bps,
                found.calibrated_high_bps,
                found.calibrated_p,
            )
            values = *levels, *tested, name in leaks, reason
            rows.append((*arm, name, found.return_dates, *values))
    columns = [*Arm._fields, "rival", "return_dates", "arm_bps", "rival_bps", *BPS_COLUMNS]
    return with_holm(pd.DataFrame(rows, columns=[*columns, "possible_leak", "reason"]))


def leaking(portfolios: Portfolios, files: Mapping[str, Floats]) -> set[str]:
    """Name the signals that earn mostly on the first holding day."""
    held = {name: portfolios.weights_of(Scores.of(score)) for name, score in files.items()}
    earnings = {
        (name,): by_holding_day(portfolios, w.sharp, w.complete) for name, w in held.items()
    }
    flags = first_day_flags(earnings, ["rival"])
    return set(flags.loc[flags["flagged"], "rival"])


def worth_calling(effects: pd.DataFrame) -> pd.DataFrame:
    """Set each arm against its hardest rival, with a `verdict`. Takes `rival_effects`' table.

    Beating them all needs every comparison to hold, so its p-value is the largest, corrected
    for the number of arms. Losing to one could happen in any row, and is corrected for them all.
    """
    arms, rows = effects.groupby(list(Arm._fields), sort=False), []
    for _, against in arms:
        tested = against[against["p"].notna()]
        pool = tested if len(tested) else against
        hardest = pool.sort_values("mean_bps", kind="stable").index[0]
        if tested.empty:
            verdict = "not tested"
        elif ((tested["mean_bps"] < 0) & (tested["p_holm"] < 0.05)).any():
            verdict = "loses to a rival"
        elif (tested["mean_bps"] > 0).all() and tested["p"].max() * arms.ngroups < 0.05:
            verdict = "beats every rival" if len(tested) == len(against) else "beats those tested"
        else:
            verdict = "inconclusive"
        rows.append((hardest, verdict))
    return (
        effects.loc[[row for row, _ in rows]]
        .assign(verdict=[verdict for _, verdict in rows])
        .reset_index(drop=True)
    )
