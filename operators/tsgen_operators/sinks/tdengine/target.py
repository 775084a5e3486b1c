"""TDengine as a target."""

import threading
from collections.abc import Iterable

import numpy as np

from tsgen_operators.chunk import Chunk
from tsgen_operators.errors import DataError, TargetError
from tsgen_operators.layout import Layout
from tsgen_operators.sinks.target import Seat, Target, Writer
from tsgen_operators.sinks.tdengine.codes import StaleError
from tsgen_operators.sinks.tdengine.collisions import CollisionGuard
from tsgen_operators.sinks.tdengine.ddl import create_table
from tsgen_operators.sinks.tdengine.destination import Destination
from tsgen_operators.sinks.tdengine.dsn import Dsn
from tsgen_operators.sinks.tdengine.line_format import LineEncoder, schemaless_mistakes
from tsgen_operators.sinks.tdengine.names import layout_mistakes
from tsgen_operators.sinks.tdengine.overwrites import History, RowKeys
from tsgen_operators.sinks.tdengine.preflight import Format, Preflight
from tsgen_operators.sinks.tdengine.session import Session, connect
from tsgen_operators.sinks.tdengine.sql_format import SqlEncoder
from tsgen_operators.sinks.tdengine.stmt_format import StmtEncoder
from tsgen_operators.sinks.tdengine.writes import Encoder, Write


class TDengineTarget(Target[Write]):
    """Writes to a database and a super table that exist; `ddl` has the statements for those.

    Each writer is a connection with one request in flight. A row counts as delivered once the
    server has confirmed it, and sending it again only overwrites it.

    Without a `destination`, the first writer to connect compares the layout with the server.
    A layout without tags goes to plain tables. `table_tag` is for the schemaless format.
    """

    def __init__(
        self,
        dsn: Dsn | str,
        layout: Layout,
        form: Format = "stmt",
        *,
        auto_create: bool = True,
        table_tag: str = "",
        max_connections: int | None = None,
        destination: Destination | None = None,
    ) -> None:
        mistakes = [message for _, message in layout_mistakes(layout)]
        mistakes += schemaless_mistakes(layout) if form == "schemaless" else ()
        if mistakes:
            raise DataError(mistakes[0])
        self.dsn = Dsn.parse(dsn) if isinstance(dsn, str) else dsn
        self.layout = layout
        self.creates_plain_tables = auto_create and not layout.tags and form != "schemaless"
        self._form = form
        self._auto_create = auto_create
        self._table_tag = table_tag
        self._max_connections = max_connections
        self._lock = threading.Lock()
        self._encoder = destination and self._encoder_for(destination)
        self._collisions = CollisionGuard()

    @property
    def encodes_text(self) -> bool:
        return self._form != "stmt"

    def __str__(self) -> str:
        return target_name(self.dsn)

    def writer_count(self, wanted: int) -> int:
        return min(wanted, self._max_connections or wanted)

    def writer(self, seat: Seat) -> Writer[Write]:
        return _Writer(self, seat)

    def destination(self, session: Session) -> Destination:
        with self._lock:
            if not self._encoder:
                preflight = Preflight(session, self.dsn.database, self.layout)
                found = preflight.destination(self._form, self._auto_create, None)
                self._encoder = self._encoder_for(found)
            return self._encoder.destination

    def _encoder_for(self, destination: Destination) -> Encoder:
        if self._form == "schemaless":
            return LineEncoder(self.layout, destination, True, self._table_tag)
        encoder = StmtEncoder if self._form == "stmt" else SqlEncoder
        return encoder(self.layout, destination, self._auto_create and bool(self.layout.tags))

    def encode(self, chunk: Chunk) -> Iterable[Write]:
        encoder = self._encoder or self._encoder_for(Destination(self.layout.precision))
        if chunk.on_refused:
            # Here the row at fault can be singled out. A writer can only refuse a whole request.
            encoder.destination.check_times(chunk.timestamps, chunk.layout.precision)
        self._collisions.check(chunk, encoder.destination)
        return encoder.encode(encoder.destination.converted(chunk))

    def preview(self, request: Write) -> Iterable[bytes]:
        return request.preview()


def target_name(dsn: Dsn) -> str:
    return f"TDengine at {dsn}"


class _Writer(Writer[Write]):
    def __init__(self, target: TDengineTarget, seat: Seat) -> None:
        self._target = target
        self._seat = seat
        self._session: Session | None = None
        self._history = History()
        self._tables_changed = False
        self._plain_tables = np.zeros(0, np.uint64)

    def open(self) -> None:
        self._session = connect(self._target.dsn, self._seat.timeout)
        self._destination = self._target.destination(self._session)

    def send(self, request: Write) -> None:
        assert self._session
        keys, destination = request.keys, self._destination
        try:
            destination.check_times(keys.span, destination.precision)
        except TargetError:
            # The row at fault may be in another request.
            destination.check_times(keys.timestamps, destination.precision)
        if self._target.creates_plain_tables:
            self._create_plain_tables(self._session, keys)
        affected = self._run(request)
        # The server counts rows with the same key once.
        if affected < request.rows and affected < (distinct := keys.distinct()):
            raise TargetError(f"the server stored {affected:,} of {distinct:,} rows in a request")
        if not destination.rows_are_distinct and (overwritten := self._history.add(keys)):
            self._seat.tally.counts["rows_overwritten"] += overwritten

    def _run(self, request: Write) -> int:
        """Once the server has said that a table changed, none is taken to exist any more."""
        try:
            assert self._session
            return (request.cautious() if self._tables_changed else request).run(self._session)
        except StaleError:
            self._tables_changed = True
        self.close()
        self._session = connect(self._target.dsn, self._seat.timeout)
        return request.cautious().run(self._session)

    def _create_plain_tables(self, session: Session, keys: RowKeys) -> None:
        """No INSERT can create a table that has no super table."""
        codes = np.unique(keys.codes)
        new = codes[~np.isin(keys.tables.keys[codes], self._plain_tables)]
        for name in keys.tables.names.take(new).to_pylist() if len(new) else ():
            session.execute([create_table(self._target.dsn.database, self._target.layout, name)])
        self._plain_tables = np.append(self._plain_tables, keys.tables.keys[new])

    def pending(self, wait: float) -> int:
        # Straight after a request, a lost connection must not cast doubt on what was confirmed.
        if self._session and wait:
            self._session.keep_alive()
        return 0

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None
