"""Generate or replay time-series data into TDengine, MQTT, Kafka, InfluxDB or files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tsgen_flow.errors import ClusterError, ConfigError, RunError, StateError, ThresholdError
from tsgen_flow.running.tuning import tune_process, under_bytewax_run
from tsgen_operators.errors import DataError, TargetError, TsgenError

if TYPE_CHECKING:
    from tsgen_flow.api import batches, run
    from tsgen_flow.dataflows import flow, source
    from tsgen_flow.reporting.summary import StepSummary, Summary

__all__ = [
    "ClusterError",
    "ConfigError",
    "DataError",
    "RunError",
    "StateError",
    "StepSummary",
    "Summary",
    "TargetError",
    "ThresholdError",
    "TsgenError",
    "batches",
    "flow",
    "run",
    "source",
]

# Imported on first use, so that `tsgen-flow --help` need not load Arrow.
_MODULES = {
    "batches": "api",
    "run": "api",
    "flow": "dataflows",
    "source": "dataflows",
    "StepSummary": "reporting.summary",
    "Summary": "reporting.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "flow" and under_bytewax_run():
        tune_process()
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
