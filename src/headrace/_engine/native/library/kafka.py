"""Loops over librdkafka's messages, which call its C functions and make no Python object.

`api` is a table with the addresses of `FUNCTIONS`. The layouts here are those of `rdkafka.h`, which
librdkafka keeps from release to release. A column is the three words of `core.columns.Column`: the
addresses of its data, its offsets and its flags of presence, each 0 if it has none.
"""

from headrace._engine.native.backend.primitives import (
    byte,
    call_int,
    call_word,
    copy,
    inline,
    load,
    load_half,
    set_byte,
    stack,
    store,
)
from headrace._engine.native.library.numbers import OK, is_digit, parse_int

FUNCTIONS = (
    *("message_timestamp", "message_headers", "header_get", "message_destroy"),
    *("produceva", "error_code", "error_destroy"),
)
_TIMESTAMP_OF, _HEADERS_OF, _HEADER, _DESTROY, _PRODUCE, _CODE_OF, _DESTROY_ERROR = range(7)

TOPIC, PAYLOAD, SIZE, OFFSET = 1, 3, 4, 7
"""Words of an `rd_kafka_message_t`."""
ERROR, PARTITION = 0, 4
"""Its 32-bit fields."""

_DATA, _OFFSETS, _PRESENT = range(3)
_ARGUMENT_BYTES = 72
_OF_TOPIC, _OF_VALUE, _OF_KEY, _OF_FLAGS, _OF_TIMESTAMP = 2, 4, 5, 7, 8
_COPY_VALUE = 2
_MAX_DIGITS = 18

NO_TIMESTAMP = -(2**63)
LACKING, UNENDED = 1, 2
"""A message has no value or no timestamp. A message does not end with LF."""


def run_of(messages: int, count: int, size: int) -> int:
    """How many messages at the start are of one partition and no error. `size` gets their size."""
    first, total = load(messages, 0), 0
    for n in range(count):
        message = load(messages, n)
        is_other = load(message, TOPIC) != load(first, TOPIC)
        is_other |= load_half(message, PARTITION) != load_half(first, PARTITION)
        if is_other or load_half(message, ERROR):
            return n
        total += load(message, SIZE)
        store(size, 0, total)
    return count


def _time_in_header(api: int, message: int, name: int) -> int:
    found, index = stack(3), 0
    if call_int(load(api, _HEADERS_OF), message, found):
        return NO_TIMESTAMP
    while not call_int(load(api, _HEADER), load(found, 0), index, name, found + 8, found + 16):
        start, size, index = load(found, 1), load(found, 2), index + 1
        at = start + int(size > 0 and byte(start) == ord("-"))
        if 0 < start + size - at <= _MAX_DIGITS and is_digit(byte(at)):
            text = stack(5)  # the header has no padding
            copy(text, start, size)
            number, verdict = parse_int(text, size)
            if verdict == OK and is_digit(byte(start + size - 1)):
                return number
    return NO_TIMESTAMP


def take_run(
    api: int, messages: int, count: int, data: int, words: int, header: int, hint: int
) -> int:
    """Copy messages out, destroy them, and return which of `LACKING` and `UNENDED` holds.

    `data` gets the values, each followed by LF. `words` gets three arrays of `count`: the values'
    sizes or -1, the offsets, and the event times, for which `header` and `hint` are the rule.
    """
    findings = 0
    for n in range(count):
        message = load(messages, n)
        size = load(message, SIZE)
        copy(data, load(message, PAYLOAD), size)
        set_byte(data + size, 10)
        data += size + 1
        time = call_word(load(api, _TIMESTAMP_OF), message, 0)
        if time == -1:
            time = NO_TIMESTAMP
        elif time & hint == hint:
            written = _time_in_header(api, message, header)
            time = time if written == NO_TIMESTAMP else written
        store(words, n, size if load(message, PAYLOAD) else -1)
        store(words, count + n, load(message, OFFSET))
        store(words, 2 * count + n, time)
        findings |= LACKING * int(time == NO_TIMESTAMP or not load(message, PAYLOAD))
        findings |= UNENDED * int(size == 0 or byte(data - 2) != 10)
        call_word(load(api, _DESTROY), message)
    return findings


@inline
def _is_present(column: int, index: int) -> bool:
    flags = load(column, _PRESENT)
    return load(column, _DATA) != 0 and (flags == 0 or byte(flags + index) != 0)


@inline
def _set_bytes(argument: int, column: int, index: int) -> None:
    store(argument, 1, 0)
    store(argument, 2, 0)
    if _is_present(column, index):
        start = load(load(column, _OFFSETS), index)
        store(argument, 1, load(column, _DATA) + start)
        store(argument, 2, load(load(column, _OFFSETS), index + 1) - start)


def produce(
    api: int, client: int, topic: int, columns: int, index: int, count: int, state: int
) -> int:
    """Queue messages from `index` on, and return the index of the first that was not queued.

    `columns` are the values, the keys and the timestamps. `state` has the first and the last
    timestamp that may be sent, and then gets librdkafka's error code if there is one.
    """
    arguments = stack(45)
    value, key = arguments + _ARGUMENT_BYTES, arguments + 2 * _ARGUMENT_BYTES
    stamp, flags = key + _ARGUMENT_BYTES, key + 2 * _ARGUMENT_BYTES
    store(arguments, 0, _OF_TOPIC)
    store(arguments, 1, topic)
    store(value, 0, _OF_VALUE)
    store(key, 0, _OF_KEY)
    store(stamp, 0, _OF_TIMESTAMP)
    store(flags, 0, _OF_FLAGS)
    store(flags, 1, _COPY_VALUE)
    store(state, 2, 0)
    while index < count:
        _set_bytes(value, columns, index)
        _set_bytes(key, columns + 24, index)
        store(stamp, 1, 0)  # which stands for the time of sending
        if _is_present(columns + 48, index):
            store(stamp, 1, load(load(columns + 48, _DATA), index))
            if not load(state, 0) <= load(stamp, 1) <= load(state, 1):
                break
        error = call_word(load(api, _PRODUCE), client, arguments, 5)
        if error:
            store(state, 2, call_int(load(api, _CODE_OF), error))
            call_word(load(api, _DESTROY_ERROR), error)
            break
        index += 1
    return index
