"""What was asked of whom, and what the backtest assumes (section 3, table 1 and figure 1)."""

from functools import partial

import pandas as pd

from effortlab_analysis.cohorts.checks import figures
from effortlab_analysis.cohorts.data.study import Settings, Study
from effortlab_analysis.report.cells import counted, headed
from effortlab_analysis.report.document import Block, Figure, Section, Table


def design_section(study: Study) -> Section:
    settings, tasks = study.settings, study.tasks.groupby("model").size()
    model_ids = {arm["model"]: arm["model_id"] for arm in study.record.arms}
    rows = pd.DataFrame(
        {
            "model": model,
            "model_id": model_ids[model],
            "efforts": ", ".join(efforts),
            "conditions": ", ".join(settings.conditions),
            "formation_dates": len(study.formation_dates),
            "audit_dates": int(study.audit.sum()),
            "generations": len(study.generations),
            "tasks": int(tasks.get(model, 0)),
        }
        for model, efforts in study.record.efforts.items()
    )
    active = int((study.chunks >= 0).sum(axis=1).max())
    size = f"1/{settings.quantiles}" if settings.quantiles else settings.legs
    sides = f"{size} long" + ("" if settings.long_only else f", {size} short")
    stages = [
        ("Same input", "\n".join(list(dict.fromkeys(arm.inputs for arm in study.arms))[:3])),
        ("Effort varies", "the baseline, or\nmore reasoning"),
        ("Scores", f"{active} stocks\non each date"),
        (
            "Cohort",
            f"{sides},\n{settings.holding_days} sessions",
        ),
        ("Net return", f"{settings.cost_bps:g} bps\none way"),
        ("Paired effect", "the difference on\neach return date"),
    ]
    first, last = study.formation_dates[[0, -1]]
    blocks: list[Block] = [
        'The design is that of Chen and Wang, "The Price of Thought" (arXiv 2609.30705), with '
        f"{counted(len(study.formation_dates), 'formation date')} from {first:%Y-%m-%d} to "
        f"{last:%Y-%m-%d}.",
        Figure(
            "pipeline",
            "The controlled pipeline",
            "Within a model, only the second stage differs between the two sides of a comparison.",
            partial(figures.pipeline, stages=stages),
            height_inches=0.85,
        ),
        Table(
            "design",
            "The design",
            "The first effort is the baseline. A task scores one chunk of a date's stocks.",
            rows,
            {"model": "Model"}
            | {"model_id": "Provider's name"}
            | headed("efforts", "formation_dates", "audit_dates", "generations", "tasks"),
        ),
    ]
    return Section("Design and assumptions", [*blocks, *_assumptions(study)])


def _assumptions(study: Study) -> list[str]:
    memory = (
        "Every score was stored before its returns existed."
        if study.chain
        else "A model may remember the period from its training, and masking names does not rule "
        "that out."
    )
    return [
        "A stock's signal is its score times (0.5 + 0.5 \N{MULTIPLICATION SIGN} confidence), and 0 "
        "if the model abstained or the score was imputed. Names that the model abstained on are "
        "left out unless too few would remain to fill both legs.",
        *portfolio_rules(study.settings, "at the open of its formation date"),
        f"The unit of evidence is the return date, not the score. {memory} The results hold for "
        "these models, inputs, dates and portfolio rules alone.",
    ]


def portfolio_rules(settings: Settings, entry: str) -> list[str]:
    """Describe in words how a portfolio is formed, held and charged."""
    held = f"for {counted(settings.holding_days, 'session')}"
    if settings.period > 1:
        periods = settings.holding_days // settings.period
        held = f"for {counted(periods, settings.formation.removesuffix('ly'))}"
    measured = "Its return is measured beyond the benchmark's" if settings.long_only else ""
    base = "half of all" if settings.cost_convention == "half" else "all"
    ties, closing = "Tied names share the weight.", ""
    holding = (
        "It holds shares, day and night, and is set back to that average whenever a cohort opens "
        "or closes. A trade waits until its stock has a price."
    )
    if settings.follows_paper:
        ties = "An opaque identifier breaks ties."
        closing = "The final closing trade is not charged. "
        holding = (
            "As in the paper, weights are constant and a cohort ends at its last close, even in a "
            "halt. A name that passes from an old cohort to a new one pays no cost and misses that "
            "night's gap."
        )
    return [
        f"A cohort {settings.described}. {measured or 'Each side is one dollar'}. {ties}",
        f"A cohort enters {entry} and is held {held}. The portfolio is the simple average of "
        "active cohorts, and the days on which the first ones build up are dropped. " + holding,
        f"Trades are netted across cohorts, and {settings.cost_bps:g} bps is charged on {base} "
        f"that is bought or sold, and {settings.borrow_bps:g} bps a year on what is held short, "
        f"unless a file of costs gives a stock its own. {closing}"
        "Market impact, the supply of shares to short and delays in execution are not modelled.",
    ]
