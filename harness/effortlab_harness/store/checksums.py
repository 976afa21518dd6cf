"""Digests of the rows as they were folded, which show a later edit, insertion or deletion.

Each fold adds, for each table and run, the number of its new rows and the sum of their hashes. A
sum does not depend on order, so the totals hold through compaction. They have no secret key:
whoever edits a store can also recompute them.
"""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from effortlab_harness.store import schema
from effortlab_harness.store.database import Connection, literal, transaction

_SELF_EVIDENT = ("prompts",)
"""Bulky, and each row is named by its own hash."""


def exist(con: Connection) -> bool:
    """Tell whether the database attached as `store` keeps digests. Format 1 did not."""
    query = "FROM duckdb_tables() WHERE database_name = 'store' AND table_name = 'checksums'"
    return bool(con.execute(query).fetchall())


def ends(con: Connection) -> dict[str, int]:
    """Give the last `rowid` of each table, after which `add` finds the new rows."""
    each = (
        f"SELECT '{table}', coalesce(max(rowid), -1) FROM store.log_{table}"
        for table in schema.tables()
    )
    return dict(con.execute(" UNION ALL ".join(each)).fetchall())


def add(con: Connection, after: Mapping[str, int], sign: int = 1) -> None:
    """Record the digests of each table's rows after a `rowid`, or with `sign` take them out."""
    for table, rowid in after.items():
        if table not in _SELF_EVIDENT:
            sums = _sums(table, schema.tables()[table], f"rowid > {rowid}")
            con.execute(
                f"INSERT INTO store.checksums SELECT name, scope, {sign} * rows, {sign} * total "
                f"FROM ({sums})"
            )


@contextmanager
def checking(
    con: Connection, scopes: Collection[str] | None = None, ignore: Collection[str] = ()
) -> Iterator[Future[list[str]]]:
    """Find the `mismatches` in another thread, while the block does its own work on `con`."""
    with con.cursor() as own, ThreadPoolExecutor(1) as beside:
        yield beside.submit(transaction, own, lambda: mismatches(own, scopes, ignore))


def mismatches(
    con: Connection, scopes: Collection[str] | None = None, ignore: Collection[str] = ()
) -> list[str]:
    """Say what differs from its digests. `scopes` are the runs and input parts to look at."""
    if not exist(con):
        return []
    # Most tables serve another kind of work, and are empty.
    used = con.execute(
        """SELECT name FROM store.checksums UNION SELECT table_name[5:] FROM duckdb_tables()
        WHERE database_name = 'store' AND estimated_size > 0"""
    ).fetchall()
    checked = {name for (name,) in used}.intersection(schema.tables()) - {*_SELF_EVIDENT, *ignore}
    found = []
    for table, columns in schema.tables_in(con, "store").items():
        if table not in checked:
            continue
        chosen = "$scopes IS NULL OR {0} IS NULL OR {0} IN (SELECT unnest($scopes::VARCHAR[]))"
        differences = con.execute(
            f"""SELECT scope, sum(rows) FROM (
                {_sums(table, columns, chosen.format(_scope(table, columns)), checking=True)}
                UNION ALL
                SELECT name, scope, -rows, -total FROM store.checksums
                WHERE name = '{table}' AND ({chosen.format("scope")})
            ) GROUP BY scope HAVING sum(total) <> 0 ORDER BY scope""",
            {"scopes": None if scopes is None else list(scopes)},
        ).fetchall()
        for scope, extra in differences:
            whose = f' of the run "{scope}"' if "run" in columns else ""
            how = f"{abs(extra):,} {'added' if extra > 0 else 'removed'}" if extra else "edited"
            found.append(f"log_{table}{whose} has changed since it was stored (rows {how})")
    return list(dict.fromkeys(found))


def _scope(table: str, columns: schema.Columns) -> str:
    if "run" in columns:
        return "run"
    if table == "files":  # Bulky, so only a check of the whole store reads them.
        return "'files'"
    # Each input row has a digest of its own, which would make as many sums.
    return "digest" if "digest" in columns and table != "inputs" else "NULL::VARCHAR"


def _sums(table: str, columns: schema.Columns, where: str, *, checking: bool = False) -> str:
    # NULLs are left out, so that a column added later changes no hash.
    cells = ", ".join(f"""{literal(f"{name}=")} || "{name}"::VARCHAR""" for name in sorted(columns))
    if table == "inputs":  # Bulky, and its digest begins with its hash, so a fold need not read it.
        cells = "digest" + ", nullif(left(sha256(input), 16), digest[:16])" * checking
        cells += ", nullif(input IS NULL, false)" * checking
    return f"""SELECT '{table}' AS name, {_scope(table, columns)} AS scope, count(*) AS rows,
        sum(md5_number_lower(concat_ws(chr(31), {cells}))) AS total
        FROM store.log_{table} WHERE {where} GROUP BY ALL"""
