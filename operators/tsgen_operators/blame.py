"""Says whose failure an error is, since the code that raises it gives only the cause."""

from collections.abc import Iterator
from contextlib import contextmanager

from tsgen_operators.errors import TargetError


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Puts the culprit's name before the text of a `TargetError`, which keeps its type."""
    try:
        yield
    except TargetError as error:
        raise type(error)(f"{culprit}: {error}") from None
