"""An MQTT subscriber for observing."""

import uuid

import numpy as np

from tsgen_operators.blame import blaming
from tsgen_operators.ingest.subscriber import Subscriber, Subscription
from tsgen_operators.mqtt.broker import Broker
from tsgen_operators.observe.observer import Listener


def filter_for(topic_pattern: str) -> str:
    """A filter for every topic of a pattern. A placeholder may stand for several levels."""
    fixed, brace, _ = topic_pattern.partition("{")
    return fixed[: fixed.rfind("/") + 1] + "#" if brace else fixed


class MqttListener(Listener):
    def __init__(self, broker: Broker, topic_filter: str, qos: int, timeout: float) -> None:
        self._broker = broker
        client_id = f"observer-{uuid.uuid4().hex[:12]}"
        with blaming(broker):
            self._subscriber = Subscriber(
                Subscription(broker, client_id, topic_filter, min(qos, 1)), timeout
            )

    def receive(self, wait: float) -> list[bytes]:
        with blaming(self._broker):
            messages = self._subscriber.receive(wait)
            self.waited = self._subscriber.waited
            if not messages:
                return []
            self._subscriber.acknowledge(messages)
        payloads = messages.payloads
        if messages.retained.any():
            # The flag marks only what the broker held before this subscription.
            payloads = payloads.take(np.flatnonzero(~messages.retained))
        received: list[bytes] = payloads.to_pylist()
        return received

    def close(self) -> None:
        self._subscriber.close()
