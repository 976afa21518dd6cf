from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure as Canvas

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.power import pilots
from effortlab_analysis.cohorts.effects.tables import sharp_effects
from effortlab_analysis.cohorts.report import precision as sections
from effortlab_analysis.cohorts.report.attribution import attribution
from effortlab_analysis.cohorts.report.rivals import rivals
from effortlab_analysis.report.cells import grid
from effortlab_analysis.report.document import Figure, Table, tables_of
from tests.analysis.cohorts.studies import market, noise, noisy, priced, scored, with_drift


def identical():
    study = market()
    return scored(study, *[[noise(study, 0)] * 2] * 3)


def all_failed():
    study = market()
    return scored(study, *[[np.zeros(study.chunks.shape)] * 2] * 2)


def no_returns_yet():
    study = noisy(market(3), 2)
    past = {name: getattr(study, name)[:120] for name in ("open_to_close", "close_to_close")}
    return replace(study, sessions=study.sessions[:120], **past)


def all_missed():
    study = market()
    return scored(study, *[[np.full(study.chunks.shape, np.nan)] * 2] * 2)


UNTESTABLE = {
    "identical arms": identical,
    "every task failed": all_failed,
    "every morning missed": all_missed,
    "one date": lambda: noisy(market(1), 2),
    "few dates": lambda: noisy(market(15), 2),
    "no returns yet": no_returns_yet,
}
THIN = {
    "one arm": lambda: noisy(market(efforts=("default",)), 2),
    "one generation": lambda: noisy(market()),
    "two stocks": lambda: noisy(market(names=2), 2),
    "no history": lambda: noisy(market(history=0)),
    "no features": lambda: replace(noisy(market()), features={}),
    "held one day": lambda: noisy(market(holding_days=1, threshold_bps=0), 2),
}


def rendered(study):
    """Every table is laid out and every figure is set up."""
    portfolios = Portfolios(study)
    sharp = sharp_effects(portfolios)
    part = attribution(portfolios, sharp)
    free = rivals(portfolios)
    said = [block for block in part.appendix[0].blocks if isinstance(block, str)]
    part = replace(
        part, answer=[*said[-1:], *free.answer], cautions=[*part.cautions, *free.cautions]
    )
    every = [
        *free.appendix,
        sections.sharp_section(portfolios, sharp),
        sections.placebo_section(portfolios),
        sections.power_section(portfolios, pilots(portfolios)),
        *part.appendix,
    ]
    for block in (block for section in every for block in section.on_page):
        if isinstance(block, Figure):
            block.draw(Canvas(layout="constrained"))
        elif isinstance(block, Table):
            assert grid(block).rows
    return part, tables_of(every)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", UNTESTABLE)
def test_an_untestable_effect_gets_a_reason_and_no_p_value(case):
    part, tables = rendered(UNTESTABLE[case]())
    for name in "sharp_effects", "rank_ic_effects", "tilts", "placebo":
        assert tables[name]["p"].isna().all()
        assert tables[name]["reason"].notna().all()
    assert list(tables["sharp_effects"]["decision"]) == ["inconclusive"]
    assert not any("every score finds" in line for line in part.answer)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", THIN)
def test_a_thin_study_of_noise_keeps_every_table_and_claims_nothing(case):
    part, tables = rendered(THIN[case]())
    assert len(tables) == 12
    assert {"model", "condition", "effort", "baseline", "mean_bps", "se_bps"} <= set(
        tables["sharp_effects"]
    )
    assert not part.cautions
    assert not any("a gain" in line or "a loss" in line for line in part.answer)


def test_real_skill_is_told_in_two_short_paragraphs():
    study = priced(noisy(market(120), 2))
    part, _ = rendered(with_drift(study, 30 * study.scores[study.arms[1], 1].signal))
    sharp, rivals = part.answer
    assert "a gain for model low (numerical)" in sharp
    assert "model low (numerical) clearly beat them all" in rivals
    assert len(sharp + rivals) < 400
