"""One request for each date, universe and horizon, and the inputs to freeze beside them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.templates import load_template
from effortlab_harness.job import Job, Prompt, Snapshot, Task
from effortlab_harness.manifest.model import Model
from effortlab_harness.market.confirm import confirmed
from effortlab_harness.market.panel import load_panel
from effortlab_harness.shipped import PROMPTS
from effortlab_harness.studies.walk_forward import contract
from effortlab_harness.studies.walk_forward.features import (
    BASIC,
    MARKET,
    RICH,
    moments,
    scale,
    unscaled_features,
)
from effortlab_harness.studies.walk_forward.settings import WalkForwardStudy
from effortlab_harness.studies.walk_forward.snapshots import snapshots
from effortlab_harness.studies.walk_forward.windows import Window, windows

BASELINES = ("ridge", "random_forest")
VARIANTS = ("", "_cal", "_cal_blend")
_UNFIT_FOR_A_LINE = re.compile(r"[\x00-\x1f\x85\u2028\u2029]|<<|>>")


class WalkForwardJob(Job):
    """A walk-forward study, as the tasks to buy and the inputs to freeze beside them."""

    check_version = contract.VERSION
    guards_revisions = True

    def __init__(self, study: WalkForwardStudy, models: Sequence[Model]) -> None:
        self._study = study
        self._forecasters = _forecasters(models)
        self._arms_by_thinking = _arms_by_thinking(models)
        self._paths = {
            "system": study.system_template or PROMPTS / "walk_system.txt",
            "user": study.user_template or PROMPTS / "walk_user.txt",
        }
        self._templates = {role: load_template(path) for role, path in self._paths.items()}
        self._panel = load_panel(study)
        self._panel.require("volume", purpose="The walk-forward study")
        self._windows = windows(self._panel, study)
        tickers = sorted({name for window in self._windows for name in window.liquidity.index})
        for ticker in filter(_UNFIT_FOR_A_LINE.search, tickers):
            raise InputError(
                f"{study.prices}: the ticker {ticker!a} cannot stand in a line of the reply. "
                "Remove its tabs, line breaks and angle brackets."
            )
        later = self._panel.dates[self._panel.dates >= self._windows[-1].test[-1]]
        span = self._windows[0].train[0], later[: study.horizons[-1] + 1][-1]
        self._panel = confirmed(self._panel, study, tickers, *span)
        unscaled = unscaled_features(self._panel, tickers)
        self._unscaled = unscaled.loc[self._windows[0].train[0] : self._windows[-1].test[-1]]
        self._moments = [self._training_moments(window) for window in self._windows]

    def tasks(self) -> Iterator[Task]:
        for window, (mean, sd) in zip(self._windows, self._moments, strict=True):
            rows = scale(self._rows(window, window.test), mean, sd)
            for day, frame in rows.groupby("date"):
                features = dict(
                    zip(
                        frame.index.get_level_values("ticker"),
                        frame.to_dict("records"),
                        strict=True,
                    )
                )
                for universe in self._study.universes:
                    # By name, so that a row's place says nothing of its liquidity.
                    members = sorted(window.liquidity.index[:universe])
                    priced = {name: features[name] for name in members if name in features}
                    if len(priced) >= 2:
                        yield from self._ask(f"{day:%Y-%m-%d}", universe, priced)

    def files(self) -> Sequence[Input]:
        return [*self._panel.files, *self._paths.values()]

    def hashes(self) -> Mapping[str, str]:
        return {f"{role}_template": template.sha256 for role, template in self._templates.items()}

    def facts(self) -> Mapping[str, Any]:
        return {
            **self._panel.facts(),
            "forecasters": self._forecasters,
            "features": {str(size): self._features(size) for size in self._study.universes},
            "volume_as_traded": self._panel.traded_close is not None,
        }

    def snapshots(self) -> Iterator[Snapshot]:
        horizon = self._study.horizons[-1]
        return snapshots(self._panel, self._unscaled, self._windows, self._moments, horizon)

    def _features(self, universe: int) -> tuple[str, ...]:
        return RICH if universe >= self._study.rich_features_from else BASIC

    def _rows(self, window: Window, dates: pd.DatetimeIndex) -> pd.DataFrame:
        rows = self._unscaled.loc[dates[0] : dates[-1]]
        return rows[rows.index.isin(window.liquidity.index, level="ticker")]

    def _training_moments(self, window: Window) -> tuple[pd.DataFrame, pd.DataFrame]:
        mean, sd = moments(self._rows(window, window.train))
        for ticker in window.liquidity.index.difference(mean.index):
            raise InputError(
                f"{self._study.prices}: {ticker} has no features before {window.month:%Y-%m-%d}, "
                "because its price never moved or its volume is missing. Mend or remove its rows."
            )
        return mean, sd

    def _ask(self, day: str, universe: int, rows: Mapping[str, Any]) -> Iterator[Task]:
        tickers = list(rows)
        names = self._features(universe)
        columns = [name for name in names if name not in MARKET]
        lines = [["ticker", *columns]]
        lines += [[t, *(f"{row[name]:z.2f}" for name in columns)] for t, row in rows.items()]
        context = rows[tickers[0]]
        values = {
            "date": day,
            "tickers": tickers,
            "rich": names == RICH,
            "table": "\n".join(map("\t".join, lines)),
            "market": ", ".join(f"{n} = {context[n]:z.4f}" for n in names if n in MARKET),
        }
        check = contract.Contract(tickers, self._study.max_omitted_share)
        for horizon in self._study.horizons:
            messages = [
                {"role": role, "content": template.render({**values, "horizon": horizon})}
                for role, template in self._templates.items()
            ]
            name = f"{day}/u{universe}/k{horizon}"
            labels = {"date": day, "universe": universe, "horizon": horizon, "tickers": tickers}
            task = Task(name, Prompt(messages), scope=name, check=check, labels=labels)
            if not self._study.grammar:
                yield task
                continue
            # One grammar cannot serve both: a small direct model would fill the room for thought.
            for thinks, arms in self._arms_by_thinking.items():
                prompt = Prompt(messages, fields={"grammar": check.grammar(thinks=thinks)})
                named = f"{name}/thinking" if thinks else name
                yield task._replace(id=named, prompt=prompt, arms=arms)


def _arms_by_thinking(models: Sequence[Model]) -> dict[bool, frozenset[tuple[str, str]]]:
    """The arms, by whether their request has llama-server open a thinking block."""
    groups = defaultdict(set)
    for model in models:
        for effort in model.efforts or ("default",):
            fields = model.fields | model.effort_fields.get(effort, {})
            options = fields.get("chat_template_kwargs")
            enabled = isinstance(options, dict) and options.get("enable_thinking") is True
            groups[enabled or model.thinking_budgets.get(effort, 0) > 0].add((model.name, effort))
    return {thinks: frozenset(arms) for thinks, arms in groups.items()}


def _forecasters(models: Sequence[Model]) -> list[dict[str, Any]]:
    """What the report calls each arm. A clash is refused now, before anything is paid for."""
    forecasters = [
        {
            "name": f"{model.name}_{effort}" if len(model.efforts) > 1 else model.name,
            "model": model.name,
            "effort": effort,
            "budget": model.thinking_budgets.get(effort),
        }
        for model in models
        for effort in model.efforts or ("default",)
    ]
    names = [f"{arm['name']}{variant}" for arm in forecasters for variant in VARIANTS]
    for name, count in Counter([*BASELINES, *names]).items():
        if count > 1:
            raise InputError(f'models: two forecasters would be called "{name}". Rename the model.')
    return forecasters
