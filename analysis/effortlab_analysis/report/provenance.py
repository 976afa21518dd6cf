"""When a run's answers were bought, and from which served model."""

from collections.abc import Iterable
from datetime import datetime

from effortlab_analysis.report.cells import listed
from effortlab_analysis.report.record import RunRecord


def provenance(record: RunRecord) -> str:
    """Say it in one sentence, naming each model only where their dates differ."""
    served: dict[str, set[str]] = {}
    times: dict[str, list[datetime]] = {}
    for model, efforts in record.efforts.items():
        for arm in ((model, effort) for effort in efforts if (model, effort) in record.bought):
            served.setdefault(model, set()).update(record.served_models.get(arm) or [""])
            times.setdefault(model, []).extend(record.bought[arm])

    def source(names: Iterable[str]) -> str:
        return listed(sorted({name or "a model that gave no name" for name in names}), 12)

    when = {model: _dates(own) for model, own in times.items()}
    if len(dates := set(when.values())) == 1:
        everyone = source(name for own in served.values() for name in own)
        return f"The answers were bought {dates.pop()} (UTC), from {everyone}."
    each = (f"for {model} {when[model]}, from {source(served[model])}" for model in when)
    return f"The answers were bought {'; '.join(each)}. Dates are in UTC."


def _dates(times: list[datetime]) -> str:
    first, last = min(times).date(), max(times).date()
    return f"on {first}" if first == last else f"between {first} and {last}"
