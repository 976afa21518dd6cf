"""The report's forward section: the confidence sequences, the mornings and the chain."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.chain import STANDINGS
from effortlab_analysis.cohorts.data.study import Contrast, Study
from effortlab_analysis.cohorts.effects.pairs import CONTRAST_HEADINGS, with_contrast
from effortlab_analysis.cohorts.forward.looks import Forward
from effortlab_analysis.report.cells import counted, headed
from effortlab_analysis.report.document import Block, Figure, Section, Table
from effortlab_analysis.report.style import INK, MUTED, PALETTE

if TYPE_CHECKING:
    import matplotlib.figure

_PANELS_ACROSS = 3


def forward_section(study: Study, forward: Forward) -> Section:
    blocks: list[Block] = [
        "A score is forward if it was stored before the open of its formation date and has not "
        "changed since it was sealed. No other score enters this report. The bounds in this "
        "section hold however often you look. The intervals and p-values of the appendix assume "
        "one look at a sample fixed beforehand: read them as description, and never stop on them."
    ]
    if len(forward.sequence):
        blocks.append(
            Figure(
                "confidence_sequence",
                "The effect of more reasoning, look by look",
                "The line is the running mean. The band is the confidence sequence, which starts "
                "once there are dates enough, and may at first run off the scale. The dashed line "
                f"is the smallest gain worth having, {study.settings.threshold_bps:g} bps a day.",
                partial(_draw, rows=forward.sequence, threshold_bps=study.settings.threshold_bps),
                height_inches=0.5 + 2.0 * math.ceil(len(forward.effects) / _PANELS_ACROSS),
            )
        )
    blocks += [*_effect_tables(study, forward), *_morning_tables(forward), *_chain(forward)]
    if revised := study.record.facts["forward"]["revised_returns"]:
        blocks.append(
            f"Later downloads corrected the returns of {counted(revised, 'stock-day')}, and the "
            "corrected ones are used. No question or score changed."
        )
    return Section("The forward run", blocks)


def _effect_tables(study: Study, forward: Forward) -> list[Table]:
    rows = forward.effects
    bounded = np.isfinite(rows["high_bps"].astype(float))
    page = with_contrast(rows).assign(
        low_bps=rows["low_bps"].where(bounded),
        high_bps=rows["high_bps"].where(bounded),
        reason=pd.Series("too few return dates for bounds", rows.index).mask(bounded),
    )
    return [
        Table(
            "forward_effects",
            "The latest look, in bps a day",
            "More reasoning minus less, after trading costs. With 95% confidence, every row's "
            "bounds hold its true mean at every look. They move every "
            f"{2 * study.settings.holding_days} return dates. It is safe to stop once they lie "
            f"wholly above or below {study.settings.threshold_bps:g}.",
            rows,
            CONTRAST_HEADINGS
            | {
                "return_dates": "Dates",
                "mean_bps": "Effect",
                "low_bps..high_bps": "Confidence sequence",
                "decision": "Decision",
                "safe_to_stop": "Safe to stop",
                "reason": "",
            },
            page=page,
        ),
        Table(
            "confidence_sequence",
            "Every look",
            "Each comparison's running mean and bounds, by return date.",
            forward.sequence,
        ),
    ]


def _morning_tables(forward: Forward) -> list[Table]:
    mornings, by = forward.mornings, ["model", "condition"]
    flags = {name: mornings["standing"] == name for name in STANDINGS[::-1]}
    counts = mornings[by].assign(sessions=1, **flags, sealed_late=mornings["sealed_late"])
    return [
        Table(
            "forward_record",
            "Mornings",
            "A morning is forward only if every effort's tasks are; otherwise no effort of that "
            "model and condition has a cohort. Pending means not yet answered or sealed. Sealed "
            "late counts forward mornings that were stored before the open but sealed after it.",
            counts.groupby(by, as_index=False).sum(),
            headed(*counts.columns),
        ),
        Table("mornings", "Every morning", "Its standing and its times, in UTC.", mornings),
    ]


def _chain(forward: Forward) -> list[Block]:
    chain = forward.chain
    if chain.head is None:
        return ["Nothing has been sealed yet."]
    verdict = (
        "Every link and every sealed answer was hashed again for this report, and all agree."
        if chain.intact
        else "Hashed again for this report, it does not agree with the store."
    )
    return [
        f"The hash chain has {counted(len(chain.links), 'link')}. {verdict} Whoever holds the "
        "store could rebuild the whole chain, so it convinces others only as far as its head was "
        "published before the open. The head is:",
        chain.head,
        Table(
            "seals", "The chain", "One link for each task. Any earlier head is here.", chain.links
        ),
    ]


def _draw(figure: matplotlib.figure.Figure, rows: pd.DataFrame, threshold_bps: float) -> None:
    from matplotlib.ticker import MaxNLocator

    paths = [path for _, path in with_contrast(rows).groupby(list(Contrast._fields), sort=False)]
    across = min(len(paths), _PANELS_ACROSS)
    panels = figure.subplots(math.ceil(len(paths) / across), across, squeeze=False).ravel()
    for axes, path in zip(panels, paths, strict=False):
        dates, last = path["return_dates"], path.iloc[-1]
        low, high = (path[end].where(np.isfinite(path[end])) for end in ("low_bps", "high_bps"))
        axes.fill_between(dates, low, high, step="post", color=PALETTE[0], alpha=0.16, lw=0)
        axes.plot(dates, path["mean_bps"], color=PALETTE[0], marker="o", markevery=[-1], ms=3.5)
        axes.axhline(0, color=INK, lw=0.6)
        axes.axhline(threshold_bps, color=MUTED, lw=0.7, ls=(0, (4, 3)))
        if math.isfinite(last["high_bps"]):
            reach = 2.5 * max(abs(last["low_bps"]), abs(last["high_bps"]), threshold_bps)
            axes.set_ylim(-reach, reach)
        else:
            axes.text(0.98, 0.96, "no bounds yet", transform=axes.transAxes, ha="right", va="top")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.set_title(f"{last['model']}, {last['condition']}\n{last['contrast']}")
    for axes in panels[len(paths) :]:
        axes.remove()
    figure.supxlabel("Return dates", size=8.5)
    figure.supylabel("Net difference (bps a day)", size=8.5)
