"""A market whose vendor publishes a file each morning, and a clock that the tests set."""

import importlib
import sys
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import exchange_calendars
import pandas as pd

import effortlab
from effortlab_harness.simulator.market import generate_market
from tests.simulated import model, write_manifest

START = date(2024, 1, 2)
_SESSIONS = exchange_calendars.get_calendar("XNYS", "2022-10-03", "2024-12-31").sessions
DAYS = list(_SESSIONS[pd.Timestamp(START) <= _SESSIONS].date)
STUDY = {
    "design": "cohorts",
    "prices": "prices.parquet",
    "start": START,
    "eligible": 10,
    "active": 8,
    "chunk_size": 4,
    "legs": 2,
    "widths": [2],
    "bootstrap_draws": 200,
}
EACH_MORNING = 4
"""Two chunks at two efforts."""

FORWARD_JOB = "studies.cohorts.forward.job"


class Clock:
    """Moves the wall clock of the harness's modules, in this process alone. It keeps ticking."""

    def __init__(self, monkeypatch):
        self._offset = timedelta()
        clock = self

        class Moved(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + clock._offset

        for late_import in ("live.sender", "batch.sender", "runner.run", FORWARD_JOB):
            importlib.import_module(f"effortlab_harness.{late_import}")
        for name, module in list(sys.modules.items()):
            ours = name.removeprefix("effortlab_harness.").startswith(
                ("dispatch.", "live.", "batch.", "runner.", "transport.", FORWARD_JOB)
            )
            if ours and getattr(module, "datetime", None) is datetime:
                monkeypatch.setattr(module, "datetime", Moved)

    def set(self, day, at="08:00"):
        moment = datetime.combine(day, time.fromisoformat(at), ZoneInfo("America/New_York"))
        self._offset = moment - datetime.now(UTC)


class ForwardFixture:
    """A forward run in `folder`. Edit `prices` to have the vendor revise them."""

    def __init__(self, folder, simulator, clock):
        self.folder, self.simulator, self.clock = folder, simulator, clock
        self.store = folder / "cache.duckdb"
        self.market = generate_market(14)
        self.prices = self.market.prices[self.market.prices["date"].isin(_SESSIONS)].copy()
        self.write()

    def write(
        self, name="shadow", delivery="live", study=None, efforts=("none", "low"), **settings
    ):
        arms = model(self.simulator, "openai", efforts=efforts, delivery=delivery)
        study = STUDY | (study or {})
        self.manifest = write_manifest(self.folder, [arms], name=name, study=study, **settings)

    def publish(self, day, window=None):
        """The bars before `day`: all of them, or those of the last `window` sessions."""
        known = _SESSIONS[pd.Timestamp(day) > _SESSIONS][-(window or 0) :]
        self.prices[self.prices["date"].isin(known)].to_parquet(self.folder / "prices.parquet")

    def morning(self, day, at="08:00", window=None, **flags):
        self.publish(day, window)
        return self.run(day, at, **flags)

    def run(self, day, at="08:00", **flags):
        self.clock.set(day, at)
        return effortlab.run(self.manifest, self.store, **flags)

    @property
    def bought(self):
        return len(self.simulator.ledger.charges)

    def rows(self, query):
        with effortlab.connect(self.store) as con:
            return con.execute(query).df()

    def states(self, day):
        query = f"SELECT state FROM answers WHERE run = 'shadow' AND starts_with(id, '{day}')"
        return self.rows(query)["state"].value_counts().to_dict()

    def standings(self):
        from effortlab import forward_results

        return list(forward_results(self.manifest, self.store).mornings["standing"])
