"""From a study's files to its dates, universe and packets, and what to know about them."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.masking.masker import Masker
from effortlab_harness.market.news import load_news
from effortlab_harness.market.panel import Panel, load_panel
from effortlab_harness.market.sheets import find_files
from effortlab_harness.studies.cohorts.audit import audit_dates
from effortlab_harness.studies.cohorts.benchmarks import read_rival
from effortlab_harness.studies.cohorts.features import RankFeatures, choose_features, history_of
from effortlab_harness.studies.cohorts.news import NewsWindows
from effortlab_harness.studies.cohorts.packets import NewsPackets, NumericalPackets, Packets
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Universe, formation_dates, sessions_before

_NO_COMPANIES = pd.DataFrame(columns=["ticker", "symbol", "name", "sector"])


class Scope(NamedTuple):
    """What is asked about: which prices, on which dates, with which features and names."""

    panel: Panel
    days: list[date]
    features: list[str]
    universe: Universe


def load_prices(study: CohortStudy) -> Panel:
    panel = load_panel(study)
    panel.require("open", purpose="buying each cohort at the open")
    return panel


def _start_to_end(study: CohortStudy) -> Scope:
    panel = load_prices(study)
    days, names = formation_dates(panel, study), choose_features(panel, study)
    return Scope(panel, days, names, Universe(panel, study, history_of(names)))


class Inputs:
    def __init__(self, study: CohortStudy, scope: Scope | None = None) -> None:
        self._study = study
        self.panel, days, names, self.universe = scope or _start_to_end(study)
        self.audit_dates = audit_dates(days, study.audit, study.holding_days) if study.audit else []
        self.formations = [self.universe.formation(day) for day in days]
        self.features = RankFeatures(self.panel, self.universe, self.formations, names)
        self.rivals = {
            rival: read_rival(path, study, self.formations) for rival, path in study.rivals.items()
        }

        companies = load_companies(study) if study.companies else _NO_COMPANIES
        self.sectors = {t: sector for t, sector in companies[["ticker", "sector"]].values if sector}
        self.packets: dict[str, Packets] = {
            "numerical": NumericalPackets(self.features, self.universe.assets)
        }
        self._news = None if study.conditions == ("numerical",) else self._add_news(companies)

    @property
    def files(self) -> list[Path]:
        study = self._study
        others = [study.companies, study.news if self._news else None, *study.rivals.values()]
        return [*self.panel.files, *(file for path in others if path for file in find_files(path))]

    def facts(self) -> dict[str, Any]:
        panel = self.panel.facts()
        return {
            "cautions": panel["cautions"] | dict(self._cautions()),
            "panel": panel,
            "features": self.features.names,
            "price_level_omitted": "price_level" not in self.features.names,
            "formation_dates": len(self.formations),
            "audit_dates": [day.isoformat() for day in self.audit_dates],
            "universe": {
                "panel": len(self.universe.ranked),
                "eligible": len(self.universe.eligible),
                "fewest_active": min(len(formation.tickers) for formation in self.formations),
            },
            "news": self._news.coverage() if self._news else None,
        }

    def _add_news(self, companies: pd.DataFrame) -> NewsWindows:
        study, assets = self._study, self.universe.assets
        windows = NewsWindows(load_news(study, self.panel.tickers), self.formations, study)
        named = {
            ticker: {"ticker": symbol, "company": name}
            for ticker, symbol, name in companies[["ticker", "symbol", "name"]].to_numpy()
        }
        identities = {ticker: named.get(ticker, {"ticker": ticker}) for ticker in assets}
        self.packets["identifiable"] = NewsPackets(windows, assets, study, identities, None)
        if "masked" in study.conditions:
            if unnamed := [ticker for ticker in windows.tickers if ticker not in named]:
                raise InputError(
                    f"{study.companies} has no name for {len(unnamed)} of the stocks with news "
                    f"({', '.join(unnamed[:10])}), so their articles cannot be masked. "
                    'Add them, or take "masked" out of conditions.'
                )
            # The rank panel is fixed before the start, so a later listing changes no mask.
            masker = Masker(companies, self.universe.ranked)
            self.packets["masked"] = NewsPackets(windows, assets, study, identities, masker)
        return windows

    def _cautions(self) -> Iterator[tuple[str, str]]:
        study, dates = self._study, len(self.formations)
        traded_unknown = (
            self.panel.traded_close is None and "price_level" not in study.omit_features
        )
        if traded_unknown and "numerical" in study.conditions:
            yield (
                "The price-level feature is left out. The prices are not known to be as traded, "
                "and an adjusted level gives away later splits.",
                "no_price_level",
            )
        if len(self.universe.eligible) < study.eligible:
            yield (
                f"Only {len(self.universe.eligible)} names were eligible, not {study.eligible}.",
                "few_eligible",
            )
        if study.forward:
            # What follows concerns particular dates, which a forward run tallies as they come.
            return
        if thin := sum(len(formation.tickers) < study.active for formation in self.formations):
            yield (
                f"On {thin} of {dates} formation dates fewer than {study.active} eligible names "
                "had a previous close, so fewer were scored.",
                "thin_dates",
            )
        held = len(self.panel.dates) - sessions_before(self.panel, self.formations[-1].day)
        if held < study.holding_days:
            yield (
                f"The prices end early: the last cohort is followed for {held} of its "
                f"{study.holding_days} sessions.",
                "prices_end_early",
            )
        if self._news and (covered := self._news.coverage()["dates_with_news"]) < dates:
            yield (
                f"Only {covered} of {dates} formation dates have any news. On the others the "
                "news conditions were asked with no article.",
                "dates_without_news",
            )
        if self.rivals:
            yield (
                f"The scores of {', '.join(self.rivals)} are taken to have been known before the "
                "open of their dates. The file cannot prove that.",
                "benchmark_timing",
            )
