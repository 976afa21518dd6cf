"""From a study's files to its dates, universe and packets, and what to know about them."""

from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.confirm import confirmed
from effortlab_harness.market.documents import document_files, load_documents
from effortlab_harness.market.masking.masker import Masker
from effortlab_harness.market.news import load_news
from effortlab_harness.market.panel import Panel, load_panel
from effortlab_harness.market.sheets import find_files
from effortlab_harness.studies.cohorts.audit import audit_dates
from effortlab_harness.studies.cohorts.benchmarks import read_rival
from effortlab_harness.studies.cohorts.features import RankFeatures, choose_features, history_of
from effortlab_harness.studies.cohorts.news import NewsWindows, decision_times, instants
from effortlab_harness.studies.cohorts.own_values import (
    feature_values,
    portfolio_cautions,
    portfolio_files,
    portfolio_values,
)
from effortlab_harness.studies.cohorts.packets import (
    Joined,
    NumericalPackets,
    OwnPackets,
    Packets,
    TextPackets,
    allowances_of,
)
from effortlab_harness.studies.cohorts.requirements import require_controls, require_sectors
from effortlab_harness.studies.cohorts.settings import FREE_SCORES, CohortStudy
from effortlab_harness.studies.cohorts.snapshots import study_span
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
    return Scope(panel, days, names, Universe(panel, study, history_of(names), days=days))


class Inputs:
    """All that a study reads from its files: prices, universe, features, news and packets."""

    def __init__(self, study: CohortStudy, scope: Scope | None = None) -> None:
        self._study = study
        self.panel, days, names, self.universe = scope or _start_to_end(study)
        kept = self.panel.dates[study_span(self.panel, study, days[-1], self.universe.eligible)]
        self.panel = confirmed(self.panel, study, self.universe.eligible, kept[0], kept[-1])
        audit = study.audit
        self.audit_dates = audit_dates(days, audit, study.holding_periods) if audit else []
        self.formations = [self.universe.formation(day) for day in days]
        self.features = RankFeatures(self.panel, self.universe, self.formations, names)
        self.rivals = {
            rival: read_rival(path, study, self.panel, self.formations)
            for rival, path in study.rivals.items()
        }

        companies = load_companies(study, self.panel.tickers) if study.companies else _NO_COMPANIES
        self.sectors = {t: sector for t, sector in companies[["ticker", "sector"]].values if sector}
        scored = [(f.day, ticker) for f in self.formations for ticker in f.tickers]
        members = pd.DataFrame(scored, columns=["date", "ticker"])
        self._own = feature_values(study, members) if study.features else None
        require_sectors(study, self.sectors, members["ticker"])
        own = [] if self._own is None else list(self._own["name"].unique())
        require_controls(study, [*FREE_SCORES, *study.rivals], [*self.features.names, *own])
        values = [self._own, portfolio_values(study, members)]
        self.own_values = pd.concat([v for v in values if v is not None and len(v)] or values)
        self._news_notes: dict[str, str] = {}
        self._news, self._documents = self._windows()
        self.packets = self._packets(companies)

    @property
    def files(self) -> list[Input]:
        study = self._study
        others = [study.companies, study.news if self._news else None, *study.rivals.values()]
        return [
            *self.panel.files,
            *(file for path in (*others, study.features) if path for file in find_files(path)),
            *(document_files(study.documents) if study.documents else ()),
            *(file for files in portfolio_files(study).values() for file in files),
        ]

    def facts(self) -> dict[str, Any]:
        panel = self.panel.facts()
        return {
            "cautions": panel["cautions"]
            | dict(self._cautions())
            | self._news_notes
            | portfolio_cautions(self._study),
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
        } | ({"documents": self._documents.coverage()} if self._documents else {})

    def _windows(self) -> tuple[NewsWindows | None, NewsWindows | None]:
        study, formations, panel = self._study, self.formations, self.panel
        decisions = decision_times([formation.day for formation in formations], study)
        news = documents = None
        if study.shows("news"):
            back = [max(sessions_before(panel, f.day) - study.news_sessions, 0) for f in formations]
            opens = instants(list(panel.dates[back].date), study.news_from, study)
            stories = load_news(study, panel.tickers)
            news = NewsWindows(stories.rows, formations, opens, decisions, study.articles)
            self._news_notes = stories.notes() | dict(self._unshown(news))
        if study.documents:
            rows = load_documents(study.documents, study, self.universe.eligible)
            opens = decisions - pd.Timedelta(days=study.document_days)
            documents = NewsWindows(rows, formations, opens, decisions, study.document_count)
        return news, documents

    def _packets(self, companies: pd.DataFrame) -> dict[str, Packets]:
        study, assets = self._study, self.universe.assets
        named = {
            ticker: {"ticker": symbol, "company": name}
            for ticker, symbol, name in companies[["ticker", "symbol", "name"]].to_numpy()
        }
        identities = {ticker: named.get(ticker, {"ticker": ticker}) for ticker in assets}
        # The first rank panel is fixed before the start, so a later listing changes no mask.
        masker = (
            Masker(companies, self.universe.periods[0].ranked) if study.shows("masked") else None
        )
        own = None if self._own is None else OwnPackets(self._own, assets)
        packets: dict[str, Packets] = {}
        for condition, shown in study.shown.items():
            parts: list[Packets] = []
            if shown.prices and self.features.names:
                parts.append(NumericalPackets(self.features, assets))
            if shown.features and own:
                parts.append(own)
            news = self._news if shown.news else None
            documents = self._documents if shown.documents else None
            covered = {ticker for texts in (news, documents) if texts for ticker in texts.tickers}
            if shown.masked and (unnamed := sorted(covered - named.keys())):
                raise InputError(
                    f"{study.companies} has no name for {len(unnamed)} of the stocks with "
                    f"{'news' if news else 'documents'} ({', '.join(unnamed[:10])}), so their "
                    'articles cannot be masked. Add them, or take "masked" out of conditions.'
                )
            if news or documents:
                mask = masker if shown.masked else None
                parts.append(TextPackets(news, documents, assets, study, identities, mask))
            packets[condition] = Joined(parts)
        return packets

    def _cautions(self) -> Iterator[tuple[str, str]]:
        study, dates = self._study, len(self.formations)
        traded_unknown = (
            self.panel.traded_close is None and "price_level" not in study.omit_features
        )
        if traded_unknown and study.shows("prices"):
            yield (
                "The price-level feature is left out. The prices are not known to be as traded, "
                "and an adjusted level gives away later splits.",
                "no_price_level",
            )
        if (fewest := min(len(names.eligible) for names in self.universe.periods)) < study.eligible:
            yield (
                f"Only {fewest} names were eligible, not {study.eligible}.",
                "few_eligible",
            )
        if (
            self._own is not None
            and study.shows("features")
            and (unknown := self._own["value"].isna()).any()
        ):
            counts = unknown.groupby(self._own["name"].to_numpy()).sum()
            yield (
                f"Some of your features were unknown and sent as na, most often {counts.idxmax()}: "
                f"on {counts.max():,} of {len(unknown) // len(counts):,} stock-dates.",
                "unknown_features",
            )
        if self._documents:
            yield from self._document_cautions(self._documents)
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
                f"The scores of {', '.join(self.rivals)} are taken to have been known "
                f"{'before the open' if study.rivals_entry == 'open' else 'by the end'} of their "
                "dates. The file cannot prove that.",
                "benchmark_timing",
            )

    def _unshown(self, news: NewsWindows) -> Iterator[tuple[str, str]]:
        study = self._study
        cuts = [
            length - shown
            for lengths in news.lengths_by_stock()
            for length, shown in zip(lengths, allowances_of(lengths, study), strict=True)
            if shown < length
        ]
        if cuts:
            yield (
                f"Articles cut to fit article_characters ({study.article_characters:,}) or "
                f"stock_characters ({study.stock_characters:,}): {len(cuts):,}, which lose "
                f"{sum(cuts):,} characters in all.",
                "articles_cut",
            )
        if news.passed_over:
            yield (
                f"Articles left out because their stock had {study.articles} later ones: "
                f"{news.passed_over:,}.",
                "articles_passed_over",
            )

    def _document_cautions(self, documents: NewsWindows) -> Iterator[tuple[str, str]]:
        limit, coverage = self._study.document_characters, documents.coverage()
        if len(long := documents.lengths[documents.lengths > limit]):
            yield (
                f"{len(long):,} of {len(documents.lengths):,} documents were cut at {limit:,} "
                f"characters, which left out {(long - limit).sum():,}. The prompt marks each cut; "
                "raise document_characters to show more.",
                "cut_documents",
            )
        if coverage["with_news"] < coverage["stock_dates"] / 2:
            yield (
                f"Only {coverage['with_news']:,} of {coverage['stock_dates']:,} stock-dates have a "
                f"document from the {self._study.document_days} days before.",
                "few_documents",
            )
