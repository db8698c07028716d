"""Holding records back until the watermark shows that no earlier one can come."""

from collections.abc import Iterator
from typing import Any

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.process_functions import KeyedProcessFunction, OutputTag
from headrace._engine.core.state import MapStateDescriptor, ValueStateDescriptor
from headrace._engine.core.stored_names import WAITING_RECORDS
from headrace._engine.core.typeinfo import Types

ANY = Types.PICKLED_BYTE_ARRAY()


class TimeBuffer:
    """A key's records by timestamp. Records with the same timestamp keep their order of arrival.

    Each operation takes constant time, however many records wait. Most keys have only one waiting
    record at a time, so the first goes in a value state, which is cheaper than a map.
    """

    def __init__(self, context: RuntimeContext, name: str) -> None:
        self._only = context.get_state(ValueStateDescriptor(name, ANY))
        """`(timestamp, record)`. It arrived before all that the maps hold."""
        self._firsts = context.get_map_state(MapStateDescriptor(f"{name}.firsts", ANY, ANY))
        """For a timestamp, `(how many more there are, the first record)`."""
        self._others = context.get_map_state(MapStateDescriptor(f"{name}.others", ANY, ANY))
        """The further records, by `(timestamp, number)`."""

    def hold(self, timestamp: int, record: Any) -> None:
        if self._only.value() is None and self._firsts.is_empty():
            self._only.update((timestamp, record))
            return
        first = self._firsts.get(timestamp)
        if first is None:
            self._firsts.put(timestamp, (0, record))
        else:
            self._others.put((timestamp, first[0]), (record,))
            self._firsts.put(timestamp, (first[0] + 1, first[1]))

    def take(self, timestamp: int) -> list[Any]:
        """Remove the records that have this timestamp, and return them."""
        records = []
        only = self._only.value()
        if only is not None and only[0] == timestamp:
            records.append(only[1])
            self._only.clear()
        first = self._firsts.get(timestamp)
        if first is not None:
            records.append(first[1])
            self._firsts.remove(timestamp)
            for number in range(first[0]):
                other = self._others.get((timestamp, number))
                assert other is not None
                records.append(other[0])
                self._others.remove((timestamp, number))
        return records


class InEventTimeOrder(KeyedProcessFunction):
    """Emits each key's records in order of timestamp. A subclass does more in `on_timer`.

    `call` is the method that made the operator, for messages.
    """

    def __init__(self, call: str, late_tag: OutputTag | None) -> None:
        self._late_tag = late_tag
        self._untimed = f"{call}() needs timestamps: call assign_timestamps_and_watermarks() first"

    def open(self, runtime_context: RuntimeContext) -> None:
        self._waiting = TimeBuffer(runtime_context, WAITING_RECORDS)

    def process_element(self, value: Any, ctx: Any) -> Iterator[Any]:
        timestamp, timers = ctx.timestamp(), ctx.timer_service()
        if timestamp > timers.current_watermark():
            if self._matters(value):
                self._waiting.hold(timestamp, value)
                timers.register_event_time_timer(timestamp)
        elif timestamp == MIN_TIMESTAMP:
            raise BadRecordError(self._untimed)
        elif self._late_tag is not None:
            yield self._late_tag, value
        else:
            ctx.count_late_record()

    def _matters(self, value: Any) -> bool:
        """False for a record that can change no result, and so need not wait."""
        return True

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Any]:
        yield from self._waiting.take(timestamp)
