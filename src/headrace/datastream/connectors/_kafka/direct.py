"""Messages between librdkafka and compiled code, with no Python object for any of them.

confluent-kafka still makes, configures and closes the clients, and serves all their callbacks. Only
the messages go past it, through librdkafka's public C functions. The one private fact that this
relies on is where a client keeps its C handle, which `_handle_of` checks. Where that fails, the
connector goes on with objects. Importing this module loads the native tier.

- A callback of confluent-kafka's may only run inside one of its own calls. So partitions are read
  from a queue of our own, which never holds a callback.
- A message that is produced here gets no delivery report. So only a transaction may hold such
  messages, since librdkafka refuses to commit one in which any message failed.
"""

import ctypes
import math
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any

from headrace._engine.core.columns import Column
from headrace._engine.core.text import Joined
from headrace._engine.native.backend.addresses import is_mapped
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled, load
from headrace._engine.native.backend.memory import Region, Words, words_at
from headrace._engine.native.library import kafka, text
from headrace.datastream.connectors._kafka.cluster import library
from headrace.datastream.connectors._kafka.offsets import Partition
from headrace.datastream.connectors._kafka.records import EncodedMessages
from headrace.datastream.connectors._kafka.runs import CopiedRun, ErrorEvent
from headrace.datastream.connectors._kafka.timestamps import EVENT_TIME_HEADER, HINT, Window

_HEADER = ctypes.create_string_buffer(EVENT_TIME_HEADER.encode())
_NAME_BYTES = 128
_POINTER, _TEXT, _INT, _SIZE = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int32, ctypes.c_ssize_t
_SIGNATURES: dict[str, list[Any]] = {
    "name": [_POINTER, _POINTER],
    "queue_new": [_POINTER, _POINTER],
    "queue_get_partition": [_POINTER, _POINTER, _TEXT, _INT],
    "queue_forward": [None, _POINTER, _POINTER],
    "queue_destroy": [None, _POINTER],
    "consume_batch_queue": [_SIZE, _POINTER, _INT, _POINTER, _SIZE],
    "message_errstr": [_TEXT, _POINTER],
    "message_destroy": [None, _POINTER],
    "topic_name": [_TEXT, _POINTER],
    "topic_new": [_POINTER, _POINTER, _TEXT, _POINTER],
    "topic_destroy": [None, _POINTER],
}


@cache
def _extension() -> ctypes.CDLL:
    """Its symbols include those of the librdkafka that it is linked with."""
    return ctypes.CDLL(library().cimpl.__file__)


@cache
def _c(name: str) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(*_SIGNATURES[name])((f"rd_kafka_{name}", _extension()))


@cache
def _api() -> Words:
    load([kafka.run_of, kafka.take_run, kafka.produce, text.count_lines])
    functions = (getattr(_extension(), f"rd_kafka_{name}") for name in kafka.FUNCTIONS)
    return Words([ctypes.cast(each, _POINTER).value or 0 for each in functions])


def _handle_of(client: Any, role: bytes) -> int | None:
    """The client's `rd_kafka_t`, which is its first field, and has a name like `id#producer-1`."""
    if type(client) not in (library().cimpl.Consumer, library().cimpl.Producer):
        return None
    handle: int = ctypes.c_size_t.from_address(id(client) + object.__basicsize__).value
    if not library().__version__.startswith("2.") or not is_mapped(handle):
        return None
    name = _c("name")(handle)  # which only adds an offset
    is_readable = is_mapped(name) and is_mapped(name + _NAME_BYTES)
    return handle if is_readable and role in ctypes.string_at(name, _NAME_BYTES) else None


class MessageQueue:
    """Gets the messages of the partitions that are routed to it. Close it before its consumer."""

    def __init__(self, consumer: Any, handle: int, batch_size: int) -> None:
        self._consumer, self._handle, self._batch_size = consumer, handle, batch_size
        self._api, self._size = _api().address, Words([0])
        self._messages = Region(batch_size * WORD)
        self._queue = _c("queue_new")(handle)

    @staticmethod
    def of(consumer: Any, batch_size: int) -> "MessageQueue | None":
        handle = _handle_of(consumer, b"#consumer-")
        return MessageQueue(consumer, handle, batch_size) if handle else None

    def route(self, partition: Partition) -> None:
        """Call it first while the partition is not assigned, so that no message goes elsewhere."""
        topic, number = partition
        if own := _c("queue_get_partition")(self._handle, topic.encode(), number):
            _c("queue_forward")(own, self._queue)
            _c("queue_destroy")(own)

    def consume(self) -> list[Any]:
        """Runs of messages, as `Fetcher` has them. An error is a run by itself."""
        at, runs = self._messages.address, list[Any]()
        left = _c("consume_batch_queue")(self._queue, 0, at, self._batch_size)
        while left > 0:
            count = compiled(kafka.run_of)(at, left, self._size.address)
            runs.append(self._copy_run(at, count) if count else [self._error(words_at(at)[0])])
            at, left = at + max(count, 1) * WORD, left - max(count, 1)
        return runs

    def _copy_run(self, messages: int, count: int) -> CopiedRun:
        topic, partition = _place_of(words_at(messages)[0])
        data, words = Region(self._size.values[0] + count), array("q", bytes(3 * count * WORD))
        outputs = data.address, words.buffer_info()[0]
        rule = ctypes.addressof(_HEADER), HINT
        findings = compiled(kafka.take_run)(self._api, messages, count, *outputs, *rule)
        line_ends = compiled(text.count_lines)(data.address, data.size) // 4
        values = Joined(ctypes.string_at(data.address, data.size), words[:count], line_ends)
        times: Any = words[2 * count :]
        values.are_lines = not findings & kafka.UNENDED
        if findings & kafka.LACKING:
            values.line_ends = None
            times = [None if each == kafka.NO_TIMESTAMP else each for each in times]
        return CopiedRun(topic or "", partition, values, words[count : 2 * count], times)

    def _error(self, message: int) -> ErrorEvent:
        code, offset = _INT.from_address(message).value, words_at(message)[kafka.OFFSET]
        reason = (_c("message_errstr")(message) or b"").decode(errors="replace")
        event = ErrorEvent(*_place_of(message), offset, library().KafkaError(code, reason))
        _c("message_destroy")(message)
        return event

    def close(self) -> None:
        if queue := vars(self).pop("_queue", None):
            _c("queue_destroy")(queue)

    __del__ = close  # the consumer could not end while the queue has its messages


def _place_of(message: int) -> tuple[str | None, int]:
    topic = words_at(message)[kafka.TOPIC]
    partition = _INT.from_address(message + 4 * kafka.PARTITION).value
    return _c("topic_name")(topic).decode() if topic else None, partition


def produce(
    producer: Any, messages: EncodedMessages, window: Window, make_room: Callable[[], bool]
) -> int:
    """Queue messages in an open transaction, up to the first unusual one, and say how many.

    That is one whose timestamp is outside the window, or that librdkafka refuses. If its queue is
    full, `make_room` waits a little, and says whether to try again.
    """
    handle = _handle_of(producer, b"#producer-")
    if not handle or not (topic := _c("topic_new")(handle, messages.topic.encode(), None)):
        return 0
    try:
        columns = Words([word for column in messages[1:] for word in _words_of(column)])
        state = Words([math.ceil(window.first), math.floor(window.last), 0])
        given, sent = (_api().address, handle, topic, columns.address), 0
        while True:
            sent = compiled(kafka.produce)(*given, sent, len(messages.values), state.address)
            if state.values[2] != library().KafkaError._QUEUE_FULL or not make_room():
                return int(sent)
    finally:
        _c("topic_destroy")(topic)


def _words_of(column: Column | None) -> tuple[int, int, int]:
    if column is None:
        return 0, 0, 0
    data, present = (
        ctypes.cast(_TEXT(each), _POINTER).value for each in (column.data, column.present)
    )
    offsets = column.offsets.buffer_info()[0] if isinstance(column.offsets, array) else 0
    return data or 0, offsets, present or 0
