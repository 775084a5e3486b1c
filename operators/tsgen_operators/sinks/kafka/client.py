"""What producers and consumers share: reaching a topic, and putting errors into words."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from confluent_kafka import KafkaError, KafkaException

from tsgen_operators.errors import AccessError, ConnectionLostError, TargetError, TransientError
from tsgen_operators.sinks.kafka.cluster import Cluster

log = logging.getLogger("tsgen_operators")


class _Handle(Protocol):
    def list_topics(self, topic: str, timeout: float, /) -> Any: ...

    def poll(self, timeout: float, /) -> Any: ...


Handle = TypeVar("Handle", bound=_Handle)

_FIRST_WAIT = 0.25
_DECISIVE_WAIT = 2.0
_TOPIC_CREATION_SECONDS = 10.0
_NO_ACCESS = {
    KafkaError._AUTHENTICATION,
    KafkaError._SSL,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
}
_LOST = {KafkaError._TRANSPORT, KafkaError._MSG_TIMED_OUT, KafkaError._TIMED_OUT}
_PASSING = {
    KafkaError._FATAL,
    KafkaError.KAFKA_STORAGE_ERROR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.REQUEST_TIMED_OUT,
}
_REMEDIES = {
    KafkaError.MSG_SIZE_TOO_LARGE: "lower records_per_message, or raise message.max.bytes in "
    "rdkafka_options and max.message.bytes on the topic",
}
_STATE_NOTE = re.compile(r" \(after \d+ms in state .*")


class Client(Generic[Handle]):
    """A librdkafka handle, and what it has said about its connections."""

    def __init__(
        self,
        kind: Callable[[dict[str, Any]], Handle],
        cluster: Cluster,
        properties: Mapping[str, Any],
        *,
        warns: bool = False,
    ) -> None:
        self._events = _Events(cluster, warns)
        hooks = {"error_cb": self._events.error, "logger": self._events}
        try:
            self.handle: Handle = kind({**properties, **hooks})
        except KafkaException as error:
            cause = cluster.without_secrets(error.args[0].str())
            raise AccessError(f"rdkafka_options: {cause}") from None

    def partitions(self, topic: str, timeout: float) -> list[int]:
        """Connect, and wait for a topic that the broker is creating."""
        deadline = time.monotonic() + timeout
        found = self._describe(topic, timeout)
        deadline = min(deadline, time.monotonic() + _TOPIC_CREATION_SECONDS)
        while found.error:
            late = time.monotonic() > deadline
            if found.error.code() in _NO_ACCESS:
                raise self.failure(found.error)
            if late and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise AccessError("the topic does not exist; create it, or correct `topic`")
            if late:
                raise self.failure(found.error)
            time.sleep(0.05)
            found = self._describe(topic, timeout)
        self.handle.poll(0)
        return sorted(found.partitions)

    def _describe(self, topic: str, timeout: float) -> Any:
        # Errors only show between attempts, while a distant broker needs a long attempt.
        deadline, wait = time.monotonic() + timeout, _FIRST_WAIT
        while (left := deadline - time.monotonic()) > 0:
            try:
                return self.handle.list_topics(topic, min(wait, left)).topics[topic]
            except KafkaException:
                self.handle.poll(0)
            if self._events.refusal:
                raise AccessError(self._events.refusal)
            # Not at once: a name's next address may be the one that answers.
            if self._events.all_down and wait >= _DECISIVE_WAIT:
                raise ConnectionLostError(f"cannot connect: {self._events.last_cause}")
            wait *= 2
        raise self.silence(timeout)

    def connection_broke(self) -> bool:
        """Whether a working connection has ended since this was last asked."""
        broke, self._events.broke = self._events.broke, False
        return broke

    def forget_trouble(self) -> None:
        """A broker has answered, so earlier trouble explains nothing that follows."""
        self._events.last_cause = self._events.refusal = ""
        self._events.all_down = False

    def silence(self, seconds: float) -> TargetError:
        cause = self._events.last_cause
        return ConnectionLostError(f"no answer for {seconds:g} s" + (cause and f"; {cause}"))

    def failure(self, error: KafkaError) -> TargetError:
        code = error.code()
        cause = "; ".join(filter(None, [error.str(), _REMEDIES.get(code)]))
        if code in _NO_ACCESS:
            return AccessError(cause)
        if code in _LOST:
            return ConnectionLostError("; ".join(filter(None, [cause, self._events.last_cause])))
        return TransientError(cause) if code in _PASSING else TargetError(cause)


class _Events:
    """Apart from `Client`, so that no cycle keeps a handle and its threads alive."""

    def __init__(self, cluster: Cluster, warns: bool) -> None:
        self._cluster = cluster
        self._warns = warns
        self.all_down = self.broke = False
        self.last_cause = ""
        self.refusal = ""

    def error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self.all_down = True
            return
        cause = " ".join(self._cluster.without_secrets(error.str()).split())
        self.last_cause = _STATE_NOTE.sub("", cause)
        if error.code() in _NO_ACCESS:
            self.refusal = self.last_cause

    def log(self, level: int, _format: str, facility: str, client: str, message: str) -> None:
        message = self._cluster.without_secrets(message)
        # Only the log tells of this. An idle connection that the broker ends is at debug level.
        if facility == "FAIL" and level > logging.DEBUG and "in state UP" in message:
            self.broke = True
        # An address that librdkafka cannot use, such as one with the wrong scheme, is only logged.
        if facility == "BROKER" and "parse error" in message:
            self.last_cause = message.rpartition("]: ")[2]
        if facility == "CONFWARN" and self._warns:
            log.warning("rdkafka_options: %s", message.rpartition("]: ")[2])
        else:
            log.debug("%s %s %s", client, facility, message)
