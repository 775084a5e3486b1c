"""What the TDengine actions share: checks, sessions that heed a stop, and the database."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from tsgen_flow.actions.base import Setting
from tsgen_flow.actions.tdengine.block import TDengine
from tsgen_flow.config.block import OptionError
from tsgen_flow.config.schema import Schema
from tsgen_flow.step import Step
from tsgen_operators.blame import blaming
from tsgen_operators.errors import DataError
from tsgen_operators.layout import Layout, Tables
from tsgen_operators.sinks.tdengine import catalog, ddl
from tsgen_operators.sinks.tdengine.names import check_table_names, layout_mistakes
from tsgen_operators.sinks.tdengine.session import Session, connect
from tsgen_operators.sinks.tdengine.target import target_name
from tsgen_operators.supervisor import StoppedError

log = logging.getLogger("tsgen_flow")

T = TypeVar("T")
AnyStep = Step[Any, TDengine]

_POLL_SECONDS = 0.1


def schema_mistakes(layout: Layout) -> Iterator[OptionError]:
    return (OptionError(("schema", part), message) for part, message in layout_mistakes(layout))


def prefix_mistakes(schema: Schema) -> Iterator[OptionError]:
    try:
        check_table_names(Tables.numbered(schema.tbname.prefix, 1, schema.tbname.first))
    except DataError as error:
        yield OptionError(("schema", "tbname", "prefix"), str(error))


def in_sessions(
    step: AnyStep, setting: Setting, timeout: float, work: Callable[[Session], T], count: int = 1
) -> list[T]:
    """Do `work` on each of `count` connections. A stop request does not wait for the server."""
    dsn = step.connection.server(setting.context)

    def serve(result: Future[T]) -> None:
        try:
            with blaming(target_name(dsn)), connect(dsn, timeout, use_database=False) as session:
                value = work(session)
            result.set_result(value)
        except Exception as error:
            result.set_exception(error)

    def heed_stop() -> None:
        if setting.supervisor.stopping:
            raise StoppedError(f"{target_name(dsn)}: stopped during set-up")

    heed_stop()
    results: list[Future[T]] = [Future() for _ in range(count)]
    for result in results:
        threading.Thread(target=serve, args=[result], daemon=True).start()
    while True:
        done, running = wait(results, _POLL_SECONDS, "FIRST_EXCEPTION")
        values = [result.result() for result in done]
        if not running:
            return values
        heed_stop()


def database_statements(server: TDengine) -> list[bytes]:
    name = server.dsn.database
    drop = [ddl.drop_database(name)] if server.drop_if_exists else []
    return [*drop, ddl.create_database(name, server.props)]


def ensure_database(step: AnyStep, setting: Setting, timeout: float) -> None:
    """Once per run, so that no job drops what another one, or the run being resumed, wrote."""
    server = step.connection

    def create(session: Session) -> None:
        # Asking first spares the user the right to create databases.
        if not server.drop_if_exists and catalog.find_database(session, server.dsn.database):
            if server.props:
                log.info("%s exists, so `props` does not apply to it", server.dsn.database)
            return
        for statement in database_statements(server):
            session.execute([statement])

    def work() -> None:
        in_sessions(step, setting, timeout, create)

    setting.once(f"tdengine {server.dsn.address}/{server.dsn.database}", work)
