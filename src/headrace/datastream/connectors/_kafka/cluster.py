"""Makes the clients of one source or sink, asks the cluster questions, and words its errors."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, TypeVar

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.log import log
from headrace.datastream.connectors._kafka.properties import (
    Properties,
    choice,
    secrets_in,
    translate,
    whole_number,
)
from headrace.datastream.connectors._kafka.security import check_security

if TYPE_CHECKING:
    from confluent_kafka import KafkaError

T = TypeVar("T")

NO_GROUP = "headrace-no-group"
"""librdkafka wants a group even for a consumer that joins none and commits nothing."""

_WARNING_SECONDS = 30
_BATCH_BYTES = 256 << 10
_COMMON = {
    "client.id": "headrace",
    "log_level": 0,
    "reconnect.backoff.max.ms": 1000,
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
}
_CONSUMER = {
    "group.id": NO_GROUP,
    "isolation.level": "read_committed",
    "check.crcs": True,
    "fetch.queue.backoff.ms": 10,  # the default of a second starves a reader that keeps up
    "fetch.wait.max.ms": 100,  # a partition that is assigned waits this long for its first fetch
}
_CONSUMER_FIXED = {
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
}
_PRODUCER = {
    "batch.size": _BATCH_BYTES,
    "linger.ms": 2,
    "message.max.bytes": 1 << 20,  # these three as in Java
    "partitioner": "murmur2_random",
    "queue.buffering.max.kbytes": 32 << 10,
    "retry.backoff.ms": 20,
}
_LASTING = "AUTHORIZATION_FAILED", "INVALID_TRANSACTION_TIMEOUT", "_INVALID_ARG", "TOPIC_EXCEPTION"


def library() -> Any:
    return import_extra("confluent_kafka", "kafka", "The Kafka connector")


def admin_library() -> Any:
    return import_extra("confluent_kafka.admin", "kafka", "The Kafka connector")


class Cluster:
    """It keeps no client, so it can be pickled."""

    def __init__(self, properties: Properties) -> None:
        self.config = translate(properties)
        check_security(properties, self.config)
        self.name = f"Kafka at {self.config['bootstrap.servers']}"
        patience_ms = whole_number(properties, "max.block.ms", 30_000)
        self.patience = whole_number(properties, "default.api.timeout.ms", patience_ms) / 1000
        isolation = choice(properties, "isolation.level", "read_committed", "read_uncommitted")
        self.reads_committed = isolation == "read_committed"
        self._cause = ""
        self._is_turned_away = False
        self._warned_at = -math.inf
        self._warned_of: set[str] = set()

    def admin(self) -> Any:
        return self._client(admin_library().AdminClient, self.config)

    def consumer(self, overrides: Mapping[str, Any]) -> Any:
        config = {**_CONSUMER, **self.config, **_CONSUMER_FIXED, **overrides}
        return self._client(library().Consumer, config)

    def producer(self, overrides: Mapping[str, Any]) -> Any:
        given = self.config
        is_idempotent = "transactional.id" in overrides or (
            given.get("acks", "all") in ("all", "-1")
            and whole_number(given, "retries", 1) > 0
            and whole_number(given, "max.in.flight.requests.per.connection", 5) <= 5
        )
        config = {**_PRODUCER, "enable.idempotence": is_idempotent, **given, **overrides}
        if "transactional.id" not in config:
            config.setdefault("delivery.timeout.ms", 120_000)
            config.pop("transaction.timeout.ms", None)
        else:  # Java lets these outlast a transaction, which ends them anyway
            longest = whole_number(given, "transaction.timeout.ms", 60_000)
            for key in given.keys() & {"delivery.timeout.ms", "socket.timeout.ms"}:
                config[key] = min(whole_number(given, key, longest), longest)
        return self._client(library().Producer, config)

    @property
    def batch_bytes(self) -> int:
        return whole_number(self.config, "batch.size", _BATCH_BYTES)

    @property
    def compresses(self) -> bool:
        codecs = (self.config.get(key, "none") for key in ("compression.type", "compression.codec"))
        return any(codec != "none" for codec in codecs)

    @property
    def max_message_bytes(self) -> int:
        return whole_number(self.config, "message.max.bytes", 1 << 20)

    def _client(self, make: Callable[[dict[str, Any]], Any], config: Mapping[str, Any]) -> Any:
        debugging = {"log_level": 7} if "debug" in config else {}
        self._is_turned_away = False
        try:
            return make({**_COMMON, **debugging, **config, "error_cb": self.note})
        except library().KafkaException as error:
            why = self.words(error.args[0])
            raise InvalidJobError(f"the Kafka properties cannot be used: {why}") from None

    def note(self, error: "KafkaError") -> None:
        """Clients try again by themselves, so this only keeps the cause and tells the user."""
        if error.name() == "_ALL_BROKERS_DOWN":
            return
        self._cause = self.words(error)
        # A broker that is shutting down also breaks a handshake off.
        is_refusal = error.name() in ("_AUTHENTICATION", "_SSL") and "isconnect" not in self._cause
        self._is_turned_away |= is_refusal
        if not is_refusal and time.monotonic() >= self._warned_at + _WARNING_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("waiting for %s: %s", self.name, self._cause)

    def warn_once(self, subject: str, text: str) -> None:
        if subject not in self._warned_of:
            self._warned_of.add(subject)
            log.warning("%s", text)

    def words(self, error: "KafkaError") -> str:
        text = str(error.str())
        for secret in secrets_in(self.config):
            text = text.replace(secret, "***")
        return " ".join(text.split())

    def failure(self, purpose: str, error: "KafkaError | None") -> Exception:
        """A ConnectionError if a restart may help."""
        if error is None or error.name() in ("_TIMED_OUT", "_TRANSPORT", "_MSG_TIMED_OUT"):
            why = self._cause or "it did not answer in time"
            return ConnectionError(f"could not {purpose} in {self.name}: {why}")
        message = f"could not {purpose} in {self.name}: {self.words(error)}"
        if error.name() == "INVALID_TRANSACTION_TIMEOUT":
            message += ". Lower transaction.timeout.ms, which need not cover a checkpoint interval"
        return (InvalidJobError if error.name().endswith(_LASTING) else ConnectionError)(message)

    def check_admitted(self, purpose: str) -> None:
        if self._is_turned_away:
            raise self.failure(purpose, None)

    def metadata(self, client: Any, topic: str | None, seconds: float | None = None) -> Any:
        """In short waits at first, so that a wrong password or certificate is reported at once."""
        purpose = "list the topics" if topic is None else f"look up the topic {topic!r}"
        deadline, timeout = time.monotonic() + (seconds or self.patience), 0.25
        while (left := deadline - time.monotonic()) > 0:
            try:
                return client.list_topics(topic, timeout=min(timeout, left))
            except library().KafkaException:
                client.poll(0)
                self.check_admitted(purpose)
                timeout = min(timeout * 1.5, 10)
        raise self.failure(purpose, None)

    def wait_for(self, admin: Any, purpose: str, futures: Collection[Future[Any]]) -> None:
        while wait(futures, timeout=0.1).not_done:
            admin.poll(0)
            self.check_admitted(purpose)

    def answers(
        self,
        admin: Any,
        purpose: str,
        futures: Mapping[T, Future[Any]],
        passable: Iterable[str] = (),
    ) -> dict[T, Any]:
        """The results, without those whose error is one of `passable`."""
        self.wait_for(admin, purpose, futures.values())
        results = {}
        for key, future in futures.items():
            try:
                results[key] = future.result()
            except library().KafkaException as error:
                if error.args[0].name() not in passable:
                    raise self.failure(purpose, error.args[0]) from None
        return results

    def count_partitions(self, producer: Any, topic: str) -> int:
        """Of a topic to write to. Asking has the broker create it, if it does that."""
        deadline = time.monotonic() + min(self.patience, 10)
        while True:
            found = self.metadata(producer, topic).topics[topic]
            if not found.error:
                return len(found.partitions)
            if found.error.name().endswith(_LASTING):
                raise self.failure(f"write to the topic {topic!r}", found.error)
            if time.monotonic() > deadline:
                raise InvalidJobError(f"{self.name} has no topic {topic!r}, and did not create it")
            time.sleep(0.05)
