"""The tables that messages have named so far."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsgen_operators.arrays import Ints, from_numpy, to_numpy
from tsgen_operators.encode import text
from tsgen_operators.encode.pieces import Piece, join, or_else
from tsgen_operators.ingest.limits import Limits
from tsgen_operators.layout import TICKS_PER_SECOND, Layout, Tables, rescale
from tsgen_operators.roster import Roster
from tsgen_operators.timing.restamp import Stamper

log = logging.getLogger("tsgen_operators")

_NOTABLE_LEAD_SECONDS = 10


class SeenTables:
    """A name that turns up with other tags gets another code, if the target can tell."""

    def __init__(self, layout: Layout, limits: Limits, most: int) -> None:
        self._layout = layout
        self._most = most
        self._tags_vary = not limits.first_tags_stay
        self._taken = pa.array(limits.taken_names, pa.string())
        self._tick = min(layout.precision, limits.resolution, key=TICKS_PER_SECOND.__getitem__)
        self._by_name = Roster(Tables(pa.array(limits.ahead, pa.string())))
        latest = [min(nanos, 2**62) for nanos in limits.ahead.values()]
        self._stamper = Stamper(rescale(np.array(latest, "<i8"), "ns", self._tick).tobytes())
        self._warned = False
        self.forget_tags()

    def forget_tags(self) -> None:
        """Start the codes anew. Targets format all tables at once, so one bad tag spoils all."""
        self.tables = Tables.empty(self._layout)
        self._by_key = Roster(Tables(pa.nulls(0, pa.binary())))

    def refusals(self, names: pa.Array, rows: Ints) -> dict[int, str]:
        """Those of `rows` that may not have the table which they name."""
        reasons = {}
        room = self._most - len(self._by_name.tables)
        if len(rows) > room:
            new = rows[self._by_name.find(names)[rows] < 0]
            order_seen = to_numpy(pc.dictionary_encode(names.take(from_numpy(new))).indices)
            full = f"there are already {self._most:,} tables, which is max_tables"
            reasons = dict.fromkeys(new[order_seen >= room].tolist(), full)
        if len(self._taken):
            for row in np.flatnonzero(to_numpy(pc.is_in(names, self._taken))).tolist():
                reasons[row] = f"{names[row]} exists, but with another schema"
        return reasons

    def enrol(self, names: pa.Array, tags: list[pa.Array]) -> Ints:
        """Each row's place in `tables`."""

        def add(first_rows: Ints) -> list[pa.Array]:
            rows = from_numpy(first_rows)
            new_names = names.take(rows)
            self.tables = self.tables.extended(new_names, [tag.take(rows) for tag in tags])
            self._by_name.enrol(new_names, lambda _: [])
            return []

        if len(self.tables) > self._most:
            self.forget_tags()
        pieces: list[Piece] = [names.view(pa.binary())]
        for tag in tags * self._tags_vary:
            # UTF-8 holds neither of these bytes.
            pieces += [b"\xff", or_else(text.plain(tag), b"\xfe")]
        return self._by_key.enrol(join(pieces, len(names)), add)

    def stamp(self, names: pa.Array, arrived: int) -> Ints:
        """The time of arrival, or the next tick that is free in the row's table."""
        ticks = self._stamper.stamp(self._by_name.find(names), rescale(arrived, "ns", self._tick))
        lead = int(ticks.max()) / TICKS_PER_SECOND[self._tick] - arrived / 1e9
        if lead > _NOTABLE_LEAD_SECONDS and not self._warned:
            self._warned = True
            cause = f"it has rows in the future, or gets more than one each {self._tick}"
            table = names[int(ticks.argmax())]
            log.warning("arrival times in %s are %.0f s ahead: %s", table, lead, cause)
        stamps: Ints = rescale(ticks, self._tick, self._layout.precision)
        return stamps
