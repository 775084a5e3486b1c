"""What a database would refuse or overwrite of rows that publishers choose."""

import re
import time
from collections.abc import Iterator

from tsgen_operators.blame import blaming
from tsgen_operators.errors import TargetError, TransientError
from tsgen_operators.ingest.limits import Limits
from tsgen_operators.layout import Layout, rescale
from tsgen_operators.sinks.tdengine import catalog
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.names import literal, quoted
from tsgen_operators.sinks.tdengine.preflight import Preflight
from tsgen_operators.sinks.tdengine.session import Session, connect
from tsgen_operators.sinks.tdengine.target import target_name

# A row that is just within KEEP on arrival must still be so when it is written.
_KEEP_MARGIN_SECONDS = 600


def find_limits(
    dsn: Dsn, timeout: float, layout: Layout, names: re.Pattern[str], *, on_arrival: bool
) -> Limits:
    """`names` matches the tables that messages can name."""
    with blaming(target_name(dsn)), connect(dsn, timeout) as session:
        return _limits(session, dsn.database, layout, names, on_arrival)


def _limits(
    session: Session, database: str, layout: Layout, names: re.Pattern[str], on_arrival: bool
) -> Limits:
    found = catalog.find_database(session, database)
    if found is None:
        raise TargetError("the database does not exist; add a tdengine/create-database step")
    ours: set[str] = set()
    taken: set[str] = set()
    for name, parent in _tables(session, database):
        if parent == layout.name:
            ours.add(parent)
        elif names.fullmatch(name):
            is_ours = not parent and not layout.tags and _fits(session, database, layout, name)
            (ours if is_ours else taken).add(name)
    ahead = {}
    for table in ours if on_arrival else ():
        now = rescale(time.time_ns(), "ns", found.precision)
        for name, latest in _latest_rows(session, database, table, now):
            ahead[name] = rescale(latest, found.precision, "ns")
    keep = (found.keep_seconds - _KEEP_MARGIN_SECONDS) * 10**9
    return Limits(keep, found.precision, frozenset(taken), ahead, first_tags_stay=True)


def _tables(session: Session, database: str) -> Iterator[tuple[str, str | None]]:
    """Each table with its super table. A super table has none."""
    where = f"WHERE db_name={literal(database)}"
    for (name,) in session.rows(f"SELECT stable_name FROM information_schema.ins_stables {where}"):
        yield name, None
    sql = f"SELECT table_name, stable_name FROM information_schema.ins_tables {where}"
    for names, parents in session.query(sql):
        yield from zip(names.to_pylist(), parents.to_pylist(), strict=True)


def _fits(session: Session, database: str, layout: Layout, table: str) -> bool:
    """Whether this is a plain table with the layout's columns."""
    try:
        Preflight(session, database, layout).check_table(table, with_tags=False)
    except TransientError:
        raise
    except TargetError:
        return False
    return True


def _latest_rows(session: Session, database: str, table: str, since: int) -> list[tuple[str, int]]:
    stored = catalog.describe(session, database, table)
    if not stored:
        return []
    timestamp, source = quoted(stored[0].name), quoted(database, table)
    where = f"WHERE {timestamp} >= {since} GROUP BY TBNAME"
    rows = session.rows(f"SELECT TBNAME, LAST({timestamp}) FROM {source} {where}")
    return [(name, latest) for name, latest in rows if latest is not None]
