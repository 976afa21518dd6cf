"""Comparing the values of inputs and replies by what they mean, and not by how they are spelt."""

import re
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, literal

TESTS = ("is", "is not", "at least", "at most")

MACROS = r"""
CREATE TEMP MACRO trimmed(t) AS regexp_replace(t, '^[\s\pZ]+|[\s\pZ]+$', '', 'g');
-- A long text is kept as a hash, which is enough to tell whether it is another.
CREATE TEMP MACRO shortened(t) AS if(strlen(t) > 64, chr(31) || hash(lower(t)), t);
CREATE TEMP MACRO comparable(t) AS nullif(shortened(trimmed(t)), '');
CREATE TEMP MACRO number_text(t) AS CASE
    WHEN regexp_full_match(t, '[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?') THEN t
    WHEN regexp_full_match(t, '[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?') THEN replace(t, ',', '') END;
CREATE TEMP MACRO as_number(t) AS try_cast(number_text(t) AS DOUBLE);
CREATE TEMP MACRO as_time(t) AS
    CASE WHEN regexp_matches(t, '^\d{4}-\d\d?-\d\d?') THEN try_cast(t AS TIMESTAMPTZ) END;
SET TimeZone = 'UTC'
"""
_EXAMPLES = {"number": "numbers, such as 1,250.5", "time": "dates, such as 2024-03-31"}


def canonical(text: str) -> str:
    """One spelling for all JSON that means the same. Other text only loses its outer spaces."""
    try:
        value = orjson.loads(text)
        written = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
        if _WHOLE_FLOAT.search(written):
            written = orjson.dumps(_with_integers(value), option=orjson.OPT_SORT_KEYS)
    except (ValueError, TypeError, RecursionError):
        return text.strip()
    return written.decode()


_WHOLE_FLOAT = re.compile(rb"\.0\b")


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_integers(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_integers(inner) for inner in value]
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e16 else value
    )


def field_test(con: Connection, name: str, cell: str, test: str, value: str) -> str:
    """SQL that tests the field `name`, whose value in the table `cells` is `cell`.

    A field holds numbers or dates if most of its filled cells do. Other cells match no range.
    """
    given = f"comparable({literal(value)})"
    [(filled, numbers, times, is_number, is_time)] = con.execute(
        f"""SELECT count(t), count(as_number(t)), count(as_time(t)),
            as_number({given}) IS NOT NULL, as_time({given}) IS NOT NULL
        FROM (SELECT {cell} AS t FROM cells)"""
    ).fetchall()
    kind = "number" if 2 * numbers > filled else "time" if 2 * times > filled else "text"
    mine, theirs = f"as_{kind}({cell})", f"as_{kind}({given})"
    is_typed = {"number": is_number, "time": is_time}.get(kind)
    if kind == "time" and ":" not in value:
        mine, theirs = f"{mine}::DATE", f"{theirs}::DATE"  # A date stands for its whole day.
    if test in ("is", "is not"):
        same = f"lower({cell}) IS NOT DISTINCT FROM lower({given})"
        if is_typed:
            same = f"coalesce({mine} = {theirs}, false)"
        if is_typed and kind == "number":
            # Long identifiers differ in digits that a double does not hold.
            whole = "try_cast(number_text({}) AS HUGEINT)".format
            same += f" AND {whole(cell)} IS NOT DISTINCT FROM {whole(given)}"
        return f"{'NOT ' * (test == 'is not')}({same})"
    if kind == "text":
        raise InputError(
            f'{name} holds text, and "{test}" needs numbers, or dates such as 2024-03-31. '
            'Use "is", or search.'
        )
    if not is_typed:
        raise InputError(f'{name} holds {_EXAMPLES[kind]}, and "{value}" is not one.')
    return f"{mine} {'>=' if test == 'at least' else '<='} {theirs}"
