"""A write step whose rows come from `schema.from_mqtt`."""

from tsgen_flow.compiler.ingest.checks import check_ingest
from tsgen_flow.compiler.ingest.dataset import ingest_dataset
from tsgen_flow.compiler.ingest.mapping import stamps_on_arrival, table_name

__all__ = ["check_ingest", "ingest_dataset", "stamps_on_arrival", "table_name"]
