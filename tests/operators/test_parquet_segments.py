"""A Parquet file written in segments, as an independent reader sees it."""

import duckdb
import pyarrow.parquet as pq
import pytest

from tests.support.rows import chunk_of
from tsgen_operators.sinks.file.destination import Destination
from tsgen_operators.sinks.file.parquet import ParquetFiles
from tsgen_operators.sinks.target import Seat
from tsgen_operators.supervisor import Supervisor
from tsgen_operators.tally import Tally


@pytest.mark.parametrize("batches", [[], [["a", None]], [["a"], [], ["b", "c"], [], [None]]])
def test_rows_after_a_checkpoint_are_cut_off_and_the_rest_is_one_file(tmp_path, batches):
    path, state = tmp_path / "a.parquet", None
    target = ParquetFiles(Destination(path), chunk_of("varchar(9)", ["a"]).layout)

    def resumed():
        writer = target.writer(Seat(0, 1, 30, Tally(), Supervisor(resumable=True), state))
        writer.open()
        return writer

    def send(writer, values):
        for request in target.encode(chunk_of("varchar(9)", values, tag="t")) if values else ():
            writer.send(request)

    for values in batches:
        writer = resumed()
        send(writer, values)
        state = writer.checkpoint()
        send(writer, ["lost"])
        writer.close()
    # The second run follows a kill that came after the file had its name.
    for _ in range(1 + bool(batches)):
        writer = resumed()
        writer.finish()
        writer.close()
    expected = [value for values in batches for value in values]
    assert pq.read_table(path)["v"].to_pylist() == expected
    rows = duckdb.execute("SELECT v, t FROM read_parquet(?)", [str(path)]).fetchall()
    assert rows == [(value, "t") for value in expected]
