"""Joining, against Python's own."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsgen_operators.encode import pieces
from tsgen_operators.encode.pieces import Picks, join, replaced_all

ROWS = 5
texts = st.binary(max_size=4)


def column(values):
    """Sliced, so that it has an offset."""
    return pa.array([b"before", *values], pa.binary())[1:], values


def picks(choices):
    places = st.lists(st.integers(0, len(choices) - 1), min_size=ROWS, max_size=ROWS)
    return places.map(
        lambda each: (Picks(column(choices)[0], np.array(each)), [choices[n] for n in each])
    )


def any_piece(values):
    """A piece, and its text in each row."""
    return (
        texts.map(lambda text: (text, [text] * ROWS))
        | st.lists(values, min_size=ROWS, max_size=ROWS).map(column)
        | st.lists(values, min_size=1, max_size=30).flatmap(picks)
    )


def expected(drawn):
    rows = [[own[row] for _, own in drawn] for row in range(ROWS)]
    return [None if None in row else b"".join(row) for row in rows]


@pytest.mark.parametrize("at_once", [2, 100])
@given(st.lists(any_piece(texts | texts | st.none()), max_size=6))
def test_join(at_once, drawn):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "_ROWS_AT_ONCE", at_once)
        patch.setattr(pieces, "_PIECES_AT_ONCE", at_once)
        assert join([piece for piece, _ in drawn], ROWS).to_pylist() == expected(drawn)


@given(
    st.lists(any_piece(texts), max_size=3), st.lists(st.booleans(), min_size=ROWS, max_size=ROWS)
)
def test_replacing_some_rows(drawn, chosen):
    drawn = [(b"k=", [b"k="] * ROWS), *drawn]
    replaced = replaced_all([piece for piece, _ in drawn], np.array(chosen), b"null")
    wanted = [b"null" if hit else text for hit, text in zip(chosen, expected(drawn), strict=True)]
    assert join(replaced, ROWS).to_pylist() == wanted
