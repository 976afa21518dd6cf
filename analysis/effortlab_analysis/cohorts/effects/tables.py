"""Every estimate for each pair of arms in one table, and the CSV files that are views of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import (
    BPS_COLUMNS,
    Estimator,
    Portfolios,
    estimate,
    in_bps,
)
from effortlab_analysis.cohorts.data.study import Arm, Contrast, Pair, Study
from effortlab_analysis.cohorts.effects.family import Family, kind_of
from effortlab_analysis.cohorts.effects.pairs import (
    WHOLE,
    Comparisons,
    holm_within,
    ledgers,
)
from effortlab_analysis.cohorts.effects.power import pilots
from effortlab_analysis.cohorts.effects.sharp import net_differences, sharp_estimate, with_holm
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import PairedEffect, decide, finding, joint_margin
from effortlab_analysis.stats.performance import performance

_PAPER = [field.name for field in fields(PairedEffect)]
_FROM_EVERY_SCORE: tuple[Estimator, ...] = ("all_scores", "sharp")
_COLUMNS = [
    *(*_PAPER, "calibrated_se_bps", "net_bps", "baseline_net_bps", "trading_cost_bps"),
    *(
        f"{estimator}_{name}"
        for estimator in _FROM_EVERY_SCORE
        for name in (*BPS_COLUMNS, "decision", "se_ratio", "ewc_se_bps", "reason")
    ),
]
CONTRAST_COLUMNS = [
    *("arm", "baseline", "kind", "rows", "mean", "se", "ci_low", "ci_high", *BPS_COLUMNS, "p_holm"),
    *("decision", "mde_bps", "net_bps", "baseline_net_bps"),
    *(f"{each}_{name}" for each in _FROM_EVERY_SCORE for name in (*BPS_COLUMNS, "p_holm")),
    *("cost_usd", "baseline_cost_usd", "inference_bps_a_day", "reason", "supported"),
]
_FIRST = [
    *Contrast._fields,
    *("return_dates", "mean_bps", "se_bps", "ci_low_bps", "ci_high_bps", "p", "p_holm", "decision"),
]


def pair_table(portfolios: Portfolios, pairs: Sequence[Pair]) -> pd.DataFrame:
    """One row for each pair, with nothing yet corrected for their number.

    It has the fields of `PairedEffect`, what both arms earned, and the estimates from every score.
    """
    for pair in pairs:
        if ("row", pair) not in portfolios.memo:
            portfolios.memo["row", pair] = _row(portfolios, pair)
    return pd.DataFrame([portfolios.memo["row", pair] for pair in pairs], columns=_COLUMNS)


def effects(comparisons: Comparisons, contrasts: Sequence[Contrast]) -> pd.DataFrame:
    """Each effort against its baseline, in the paper's columns: `effects.csv`."""
    portfolios, pairs = comparisons.portfolios, {each.arms: each for each in contrasts}
    table = pair_table(portfolios, list(pairs))
    return _by_contrast(comparisons, contrasts, table).assign(
        paper_mde_bps=table["mde_bps"],
        mde_bps=_detectable(portfolios, "book", pairs),
        net_bps=table["net_bps"],
        baseline_net_bps=table["baseline_net_bps"],
    )


def paper_effects(comparisons: Comparisons, sample: str = WHOLE) -> pd.DataFrame:
    """The tests of `effects` alone, on either sample: `audit_effects.csv`."""
    contrasts = comparisons.study.contrasts
    rows = [comparisons.row(each, comparisons.difference(each, sample)) for each in contrasts]
    return _by_contrast(comparisons, contrasts, pd.DataFrame(rows, columns=_PAPER))


def contrasts(family: Family) -> pd.DataFrame:
    """Each pair of the family by the calibrated test: `contrasts.csv`. Holm counts every row."""
    if not family.pairs:
        return pd.DataFrame()
    study, table = family.study, pair_table(family.portfolios, family.pairs)
    bps = {"mean": "mean_bps", "se": "calibrated_se_bps"}
    bps |= {"ci_low": "calibrated_low_bps", "ci_high": "calibrated_high_bps"}
    costs = spent(family)
    cost, other = (pd.Series([costs[pair[side]] for pair in family.pairs]) for side in (0, 1))
    a_day = 1e4 * (cost - other) / study.trading_days / study.settings.capital_usd
    sharp = [f"{estimator}_{name}" for estimator in _FROM_EVERY_SCORE for name in BPS_COLUMNS]
    rows = pd.DataFrame(family.labels(pair) | {"kind": kind_of(pair)} for pair in family.pairs)
    rows = rows.assign(
        rows=table["return_dates"],
        **{name: table[column] / 1e4 for name, column in bps.items()},
        **{f"{name}_bps": table[column] for name, column in bps.items()},
        p=table["calibrated_p"],
        decision=table["decision"],
        mde_bps=_detectable(family.portfolios, "book", family.named),
        **{name: table[name] for name in ("net_bps", "baseline_net_bps", *sharp)},
        cost_usd=cost,
        baseline_cost_usd=other,
        inference_bps_a_day=a_day,
        reason=table["reason"],
    )
    for p in "p", "all_scores_p", "sharp_p":
        with_holm(rows, p)
    return rows.join(_judged(study, table))


def sharp_effects(portfolios: Portfolios) -> pd.DataFrame:
    """Estimate each effort's effect from the rank of every score. `p_holm` is over all the rows.

    `mean_bps` is the stock-specific gain. The `all_scores` columns estimate the book's own gain.
    """
    pairs = {each.arms: each for each in portfolios.study.contrasts}
    table = pair_table(portfolios, list(pairs))
    for estimator in _FROM_EVERY_SCORE:
        table[f"{estimator}_mde_bps"] = _detectable(portfolios, estimator, pairs)
    judged = "p", "decision", "mde_bps", "se_ratio"
    sources = {
        "return_dates": "return_dates",
        **{name: f"sharp_{name}" for name in (*BPS_COLUMNS, *judged)},
        "all_scores_bps": "all_scores_mean_bps",
        "all_scores_se_bps": "all_scores_se_bps",
        **{f"all_scores_{end}_bps": f"all_scores_ci_{end}_bps" for end in ("low", "high")},
        **{f"all_scores_{name}": f"all_scores_{name}" for name in judged},
        "ewc_se_bps": "sharp_ewc_se_bps",
        "cost_bps": "trading_cost_bps",
        "book_bps": "mean_bps",
        "book_se_bps": "se_bps",
        "reason": "all_scores_reason",
    }
    rows = pd.DataFrame(list(pairs.values()), columns=list(Contrast._fields))
    rows = rows.assign(**{name: table[source] for name, source in sources.items()})
    return with_holm(with_holm(rows), "all_scores_p")


def levels(family: Family) -> pd.DataFrame:
    """Each arm on its own, tested against earning nothing."""
    study, costs, rows = family.study, spent(family), []
    for arm in family.arms:
        (ledger,) = ledgers(family.portfolios, arm)
        net = ledger.net_bps(study.settings.charge_bps())
        effect, path = study.effect(net), performance(net)
        rows.append(
            {
                "arm": family.name(arm),
                "return_dates": len(net),
                "gross_bps": pd.Series(ledger.gross_bps).mean(),
                "net_bps": effect.mean_bps,
                "ci_low_bps": effect.calibrated_low_bps,
                "ci_high_bps": effect.calibrated_high_bps,
                "p": effect.calibrated_p,
                "sharpe": path.sharpe,
                "max_drawdown": path.max_drawdown,
                "turnover": pd.Series(ledger.traded).mean() / 2,
                "cost_usd": costs[arm],
                "reason": effect.reason,
            }
        )
    return with_holm(pd.DataFrame(rows))


def judged(tests: Sequence[PairedEffect], threshold_bps: float) -> pd.DataFrame:
    """What a report may claim of each test in a family, from intervals that all hold together."""
    rows = []
    for effect in tests:
        margin = joint_margin(effect, len(tests))
        low, high = effect.mean_bps - margin, effect.mean_bps + margin
        found = finding(low, high, threshold_bps)
        rows.append((found in ("gain", "loss"), low, high, found))
    kinds = {"supported": bool, "joint_low_bps": float, "joint_high_bps": float, "finding": str}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def _row(portfolios: Portfolios, pair: Pair) -> dict[str, Any]:
    study, daily = portfolios.study, net_differences(portfolios, pair)
    effect, charge = study.effect(daily["book"]), study.settings.charge_bps()
    net, other = (pd.Series(each.net_bps(charge)).mean() for each in ledgers(portfolios, *pair))
    se = math.nan if effect.reason else max(effect.se_bps, estimate(daily["book"]).se)
    row = asdict(effect) | {"calibrated_se_bps": se, "net_bps": net, "baseline_net_bps": other}
    for estimator in _FROM_EVERY_SCORE:
        found = sharp_estimate(portfolios, pair, daily[estimator], estimator)
        values = in_bps(found) | {
            "decision": decide(found, study.settings.threshold_bps),
            "se_ratio": found.se / effect.se_bps if effect.se_bps > 0 else math.nan,
            "ewc_se_bps": estimate(daily[estimator]).se,
            "reason": found.reason,
        }
        row |= {f"{estimator}_{name}": value for name, value in values.items()}
    return row | {"trading_cost_bps": estimate(daily["cost"]).mean}


def _by_contrast(
    comparisons: Comparisons, named: Sequence[Contrast], table: pd.DataFrame
) -> pd.DataFrame:
    """Name each row, and correct for their number.

    `p_holm` is the paper's, across conditions. `p_holm_all` is on the calibrated test, and counts
    every row, as the joint intervals do.
    """
    heads = [(*each, comparisons.is_primary(each)) for each in named]
    rows = pd.DataFrame(heads, columns=[*Contrast._fields, "primary"]).join(table[_PAPER])
    rows["p_holm"] = holm_within(rows, ["model", "effort"])
    rows["p_holm_all"] = holm(rows["calibrated_p"])
    rows = rows.join(_judged(comparisons.study, table))
    return rows[[*_FIRST, *(name for name in rows if name not in _FIRST)]]


def _judged(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    tests = [PairedEffect(*values) for values in table[_PAPER].itertuples(index=False)]
    return judged(tests, study.settings.threshold_bps)


def _detectable(
    portfolios: Portfolios, estimator: Estimator, pairs: Mapping[Pair, Contrast]
) -> list[float]:
    return [pilot.detectable for pilot in pilots(portfolios, [estimator], pairs)]


def spent(family: Family) -> dict[Arm, float]:
    """What each arm's primary generation cost. Scores that no model made are free."""
    tasks = family.study.tasks
    primary = tasks[tasks["generation"] == 1].groupby(list(Arm._fields))
    paid = primary["cost_usd"].sum(min_count=1).to_dict() if family.study.arms else {}
    return {arm: float(paid.get(arm, math.nan)) if arm.effort else 0.0 for arm in family.arms}
