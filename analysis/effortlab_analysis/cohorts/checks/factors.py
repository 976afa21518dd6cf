"""What is left of each arm's return, and of each difference, once known factors are allowed for."""

import pandas as pd

from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.report.cells import counted, number
from effortlab_analysis.report.document import Table
from effortlab_analysis.stats.means import Estimate
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import FEWEST_DATES
from effortlab_analysis.stats.regression import regress


def fit(study: Study, net_bps: pd.Series) -> dict[str, Estimate]:
    """Regress net returns on the factors: `alpha` in bps a day, then each loading."""
    factors, days = study.own.factors, 1.0
    assert factors is not None
    if study.own.monthly:
        months = net_bps.groupby(pd.DatetimeIndex(net_bps.index).to_period("M").to_timestamp())
        whole = pd.Series(study.sessions.to_period("M").to_timestamp()).value_counts()
        # The last month of the prices may be only a part of one.
        whole = whole[whole >= whole.median() - 3]
        kept = months.size().eq(whole.reindex(months.size().index))
        net_bps, days = months.sum()[kept], float(months.size()[kept].mean())
    both = 1e4 * factors.reindex(net_bps.index).dropna()
    fewest = len(both) + 1 if study.too_few_periods else FEWEST_DATES
    alpha, *loadings = regress(net_bps[both.index].to_numpy(), both.to_numpy(), fewest)
    reason = study.too_few_periods or alpha.reason
    alpha = Estimate(alpha.mean / days, alpha.se / days, alpha.n, alpha.df, reason)
    return {"alpha": alpha, **dict(zip(factors.columns, loadings, strict=True))}


def factor_table(family: Family, name: str = "factors") -> Table:
    """Tabulate the alpha and loadings of each arm, and of each pair's difference."""
    series = {(family.name(arm), ""): family.net(arm) for arm in family.arms}
    for pair in family.pairs:
        difference = family.net(*pair) - family.net(*reversed(pair))
        series[family.name(pair.arm), family.name(pair.baseline)] = difference
    rows, cells = [], []
    for (arm, baseline), net in series.items():
        sides = [each for each in family.arms if family.name(each) in (arm, baseline)]
        fitted = fit(family.study_of(*sides), net)
        alpha = fitted.pop("alpha")
        rows.append(
            {"arm": arm, "baseline": baseline, "periods": alpha.n, "alpha_bps": alpha.mean}
            | {"se_bps": alpha.se, "ci_low_bps": alpha.ci_low, "ci_high_bps": alpha.ci_high}
            | {"p": alpha.p, "reason": alpha.reason}
            | {factor: loading.mean for factor, loading in fitted.items()}
            | {f"{factor}_se": loading.se for factor, loading in fitted.items()}
        )
        cells.append(
            {
                factor: number(loading.mean) + ("" if alpha.reason else f" ({number(loading.se)})")
                for factor, loading in fitted.items()
            }
        )
    table = pd.DataFrame(rows)
    table.insert(list(table.columns).index("p") + 1, "p_holm", holm(table["p"]))
    unit = "month" if family.study.own.monthly else "day"
    return Table(
        name,
        "Alpha in bps a day, and factor loadings",
        f"Net returns on {counted(int(table['periods'].max()), unit)}, regressed on the factors. A "
        "row with a baseline is the difference of two portfolios. Standard errors are in brackets.",
        table,
        {"arm": "Arm", "baseline": "Baseline", "alpha_bps": "Alpha"}
        | {"ci_low_bps..ci_high_bps": "95% interval", "p_holm": "Holm p"}
        | {factor: factor for factor in cells[0]}
        | {"reason": ""},
        page=table.assign(**pd.DataFrame(cells)),
    )
