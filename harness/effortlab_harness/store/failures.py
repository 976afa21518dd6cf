"""Grouping failed requests by what went wrong, whichever value each reason quotes."""

from dataclasses import dataclass

from effortlab_harness.store.database import Connection, literal

_SCHEMA = r"^(breaks the schema: (?:at [^,]*, )?)"
_REWRITES = (
    # A missing property's name is the cause itself.
    (_SCHEMA + r'"(.*)" is a required', r"\1\2 is a required"),
    # A breach opens with the value, which may be any JSON, and ends with the rule.
    (
        _SCHEMA + r".*( (?:is (?:not|greater|less|longer|shorter)|has (?:more|less|non-unique)"
        r"|does not) )",
        r"\1…\2",
    ),
    (r""""(?:[^"\\]|\\.)*"?|“[^”]*”|`[^`]*`""", "…"),
    (r"(^|\W)'(?:[^'\\]|\\.|'\w)*'", r"\1…"),
    (r"\{.*\}|\[.*\]|https?://\S+", "…"),
    # Numbers, ids and tickers.
    (r"\bJSON\b", "json"),
    (r"[-+]?[\w.-]*\d\w*|\b[A-Z][A-Z.-]*[A-Z]\b", "…"),
    (r"…(?:(?:[ ,:]| or | and )*…)+", "…"),
    (r"… were ", "… was "),
)


def cause_of(reason: str) -> str:
    """SQL for a reason with the values that it quotes left out. An HTTP status stays."""
    cause = f"regexp_replace({reason}, '^HTTP \\d+', '')"
    for pattern, replacement in _REWRITES:
        cause = f"regexp_replace({cause}, {literal(pattern)}, {literal(replacement)}, 'gs')"
    return f"regexp_extract({reason}, '^HTTP \\d+') || {cause}"


@dataclass(frozen=True, slots=True)
class Failures:
    """The requests of a run that failed in one way."""

    requests: int
    state: str
    cause: str
    models: list[str]
    key: str
    """One of them, which `id`, `generation` and `reason` belong to."""
    id: str
    generation: int
    reason: str
    of_all: int
    """The run's failed requests, whatever their cause."""

    def __str__(self) -> str:
        return (
            f"{self.requests:,} {self.state} for {', '.join(self.models)}, "
            f"such as {self.key[:12]}: {self.reason}"
        )


def failures_by_cause(con: Connection, run: str, most: int) -> list[Failures]:
    """The `most` commonest causes of a run's invalid and rejected requests."""
    rows = con.execute(
        f"""SELECT count(*) AS requests, state, {cause_of("said")} AS cause,
            list_sort(list(DISTINCT model)),
            unnest(min({{'key': key, 'id': id, 'generation': generation, 'reason': said}})),
            sum(count(*)) OVER ()
        FROM (SELECT *, coalesce(reason, state) AS said FROM states)
        WHERE run = ? AND state IN ('invalid', 'rejected')
        GROUP BY state, cause ORDER BY requests DESC, state, cause LIMIT {most}""",
        [run],
    )
    return [Failures(*row) for row in rows.fetchall()]
