"""What the sharp estimate and its attribution say on the first screen."""

import pandas as pd

from effortlab_analysis.report.cells import counted, listed, number


def _names(rows: pd.DataFrame) -> str:
    """Each model and effort once, with its one condition or the number of them."""
    names = []
    for (model, effort), group in rows.groupby(["model", "effort"], sort=False):
        where = group["condition"].iloc[0] if len(group) == 1 else f"{len(group)} conditions"
        names.append(f"{model} {effort} ({where})")
    return listed(names, most=3)


def sharp_answer(sharp: pd.DataFrame, explained: pd.DataFrame) -> list[str]:
    if sharp["p"].isna().all():
        return []
    sure = (sharp["p_holm"] < 0.05) & sharp["decision"].isin(["material_benefit", "harm"])
    findings = [
        f"{word} for {_names(rows)}"
        for word, decision in (("a gain", "material_benefit"), ("a loss", "harm"))
        if len(rows := sharp[sure & (sharp["decision"] == decision)])
    ]
    answer = (
        "What does a sharper test say? It finds "
        f"{', and '.join(findings) or 'no clear gain or loss'}, and can typically detect "
        f"{number(sharp['mde_bps'].median(), 1)} bps a day."
    )
    split = explained[explained["estimator"] == "sharp"].reset_index(drop=True)
    unclear = (split["rest_low_bps"] <= 0) & (split["rest_high_bps"] >= 0)
    if len(tilted := sharp[sure & unclear & (split["explained_share"] > 0.25)]):
        answer += f" For {_names(tilted)} that rests on a style that may stop paying."
    return [answer]


def benchmarks_answer(worth: pd.DataFrame, effects: pd.DataFrame) -> list[str]:
    tested = worth[worth["verdict"] != "not tested"]
    if tested.empty:
        return []
    free = listed(list(dict.fromkeys(effects.loc[effects["p"].notna(), "rival"])))
    winners = tested[tested["verdict"].isin(["beats every rival", "beats those tested"])]
    who = _names(winners) if len(winners) else "no arm"
    losers = int((tested["verdict"] == "loses to a rival").sum())
    lost = f"; {counted(losers, 'arm')} lost to one of them" if losers else ""
    return [
        f"Was the model worth calling? Against free scores ({free}), {who} clearly beat them "
        f"all{lost}."
    ]


def leak_cautions(leaks: pd.DataFrame) -> list[str]:
    flagged = leaks[leaks["flagged"]]
    if flagged.empty:
        return []
    return [
        f"Possible leak: the skill of {_names(flagged)} is mostly gone after the first holding "
        "day, as it would be if inputs stamped before the open were made after it. Check the "
        "timestamps, or delay the news, before trusting these returns."
    ]


def benchmark_cautions(effects: pd.DataFrame) -> list[str]:
    names = list(dict.fromkeys(effects.loc[effects["possible_leak"].astype(bool), "rival"]))
    if not names:
        return []
    return [
        f"Possible leak: the scores of {listed(names, most=3)} earn mostly on the first holding "
        "day, as they would if dated by the close that they were made from. Date each score by "
        "the next session."
    ]
