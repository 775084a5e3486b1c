"""A consumer of one topic that joins no group and commits nothing."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from tsgen_operators.sinks.kafka.client import Client
from tsgen_operators.sinks.kafka.cluster import Cluster

_TRACELESS = {
    # The client insists on a group, but assigning partitions never joins it.
    "group.id": "tsgen-flow",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "earliest",
}


class TopicConsumer(Client[Consumer]):
    def __init__(self, cluster: Cluster, topic: str, name: str, tuning: Mapping[str, Any]) -> None:
        super().__init__(
            Consumer, cluster, cluster.client_properties(name) | _TRACELESS | {**tuning}
        )
        self._topic = topic

    def extents(self, timeout: float) -> dict[int, range]:
        """The offsets that each partition holds now."""
        ask = self.handle.get_watermark_offsets
        try:
            return {
                number: range(*ask(TopicPartition(self._topic, number), timeout))
                for number in self.partitions(self._topic, timeout)
            }
        except KafkaException as error:
            raise self.failure(error.args[0]) from None

    def start_at(self, offsets: Mapping[int, int]) -> None:
        """Read these partitions, each from its offset."""
        self.handle.assign([TopicPartition(self._topic, *place) for place in offsets.items()])

    def close(self) -> None:
        self.handle.close()
