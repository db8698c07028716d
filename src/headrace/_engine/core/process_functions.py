"""The functions that see time: timestamps, timers, side outputs and broadcast state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from typing import Any

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.functions import Function
from headrace._engine.core.generics import IN, IN1, IN2, KEY, OUT, Emitted, Generic, K, T_co, V
from headrace._engine.core.state import (
    BroadcastState,
    MapStateDescriptor,
    ReadOnlyBroadcastState,
    StateDescriptor,
)
from headrace._engine.core.typeinfo import TypeInformation, Types


class TimeDomain(Enum):
    """Says whether a timer follows the records' timestamps or the wall clock."""

    EVENT_TIME = 0
    PROCESSING_TIME = 1


class TimerService(ABC):
    """Reads the clocks, and on a keyed stream sets timers for the current key.

    Times are in milliseconds since 1970. A key has at most one timer for each time and clock, so
    setting the same one twice does no harm.
    """

    @abstractmethod
    def current_processing_time(self) -> int:
        """Return the time on the wall clock."""

    @abstractmethod
    def current_watermark(self) -> int:
        """Return the latest watermark, which says how far event time has come."""

    @abstractmethod
    def register_processing_time_timer(self, timestamp: int) -> None:
        """Have `on_timer` called for this key when the wall clock passes `timestamp`."""

    @abstractmethod
    def register_event_time_timer(self, timestamp: int) -> None:
        """Have `on_timer` called for this key when the watermark reaches `timestamp`."""

    def delete_processing_time_timer(self, timestamp: int) -> None:
        """Cancel this key's processing-time timer for `timestamp`, if it has one."""

    def delete_event_time_timer(self, timestamp: int) -> None:
        """Cancel this key's event-time timer for `timestamp`, if it has one."""


class OutputTag(Generic[T_co]):
    """Names a side output, which is a further stream of results from an operator.

    A function writes to it with `yield tag, value`, and `get_side_output(tag)` reads it. Tags with
    the same id are equal. `OutputTag[Order]("late")` tells a type checker what its records are.
    """

    def __init__(
        self, tag_id: str, type_info: TypeInformation | list[TypeInformation] | None = None
    ) -> None:
        if not tag_id:
            raise ValueError("OutputTag() needs a tag_id that is not empty")
        self.tag_id = require_instance("OutputTag", tag_id, str)
        if type_info is None:
            type_info = Types.PICKLED_BYTE_ARRAY()
        elif isinstance(type_info, list):
            type_info = Types.ROW(type_info)
        self.type_info: TypeInformation = require_instance("OutputTag", type_info, TypeInformation)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OutputTag) and self.tag_id == other.tag_id

    def __hash__(self) -> int:
        return hash(self.tag_id)

    def __repr__(self) -> str:
        return f"OutputTag({self.tag_id!r})"


class _Stamped(ABC):
    @abstractmethod
    def timestamp(self) -> Any:
        """Return the record's or the timer's time in milliseconds, or -2**63 if it has none."""


class _Timed(_Stamped):
    @abstractmethod
    def timer_service(self) -> TimerService:
        """Return the service that reads the clocks and sets timers."""


class _Keyed(_Timed):
    @abstractmethod
    def get_current_key(self) -> Any:
        """Return the key of the record or the timer that is being processed."""


class _Fired(ABC):
    @abstractmethod
    def time_domain(self) -> TimeDomain:
        """Return whether the timer that fired was one of event time or of processing time."""


class ProcessFunction(Function, Generic[IN, OUT]):
    """Turns each record into any number of results, and can read timestamps and the clocks.

    Its type arguments are those of the input and the output.
    """

    class Context(_Timed):
        """Describes the current record. It is valid only during the call."""

    @abstractmethod
    def process_element(self, value: IN, ctx: ProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for `value`, and `(output_tag, result)` pairs for side outputs."""


class KeyedProcessFunction(Function, Generic[KEY, IN, OUT]):
    """Handles each record with the state and the timers of its key.

    Its type arguments are those of the key, the input and the output.

    Examples:
        >>> class Changes(KeyedProcessFunction):
        ...     def open(self, runtime_context):
        ...         descriptor = ValueStateDescriptor("last", Types.INT())
        ...         self.last = runtime_context.get_state(descriptor)
        ...
        ...     def process_element(self, reading, ctx):
        ...         if reading[1] != self.last.value():
        ...             self.last.update(reading[1])
        ...             yield reading
        >>> readings = env.from_collection([("a", 1), ("a", 1), ("b", 1), ("a", 2)])
        >>> list(readings.key_by(lambda r: r[0]).process(Changes()).execute_and_collect())
        [('a', 1), ('b', 1), ('a', 2)]
    """

    class Context(_Keyed):
        """Describes the current record and its key. It is valid only during the call."""

    class OnTimerContext(Context, _Fired):
        """Describes the current timer and its key. It is valid only during the call."""

    @abstractmethod
    def process_element(self, value: IN, ctx: KeyedProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for `value`, and `(output_tag, result)` pairs for side outputs."""

    def on_timer(self, timestamp: int, ctx: KeyedProcessFunction.OnTimerContext) -> Emitted[OUT]:
        """Yield the results for a timer that is due. State is that of the timer's key."""


class CoProcessFunction(Function, Generic[IN1, IN2, OUT]):
    """Handles the records of two connected streams, and can read timestamps and the clocks.

    Its type arguments are those of the first input, the second input and the output.
    """

    class Context(_Timed):
        """Describes the current record. It is valid only during the call."""

    @abstractmethod
    def process_element1(self, value: IN1, ctx: CoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the first stream."""

    @abstractmethod
    def process_element2(self, value: IN2, ctx: CoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the second stream."""


class KeyedCoProcessFunction(Function, Generic[KEY, IN1, IN2, OUT]):
    """Handles the records of two keyed streams, which share each key's state and timers.

    Its type arguments are those of the key, the first input, the second input and the output.
    """

    class Context(_Keyed):
        """Describes the current record and its key. It is valid only during the call."""

    class OnTimerContext(Context, _Fired):
        """Describes the current timer and its key. It is valid only during the call."""

    @abstractmethod
    def process_element1(self, value: IN1, ctx: KeyedCoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the first stream."""

    @abstractmethod
    def process_element2(self, value: IN2, ctx: KeyedCoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the second stream."""

    def on_timer(self, timestamp: int, ctx: KeyedCoProcessFunction.OnTimerContext) -> Emitted[OUT]:
        """Yield the results for a timer that is due."""


class BaseBroadcastProcessFunction(Function):
    """This is the base of the keyed and the plain broadcast function. Subclass one of those."""

    class BaseContext(_Stamped):
        """Describes the current record. It is valid only during the call."""

        @abstractmethod
        def current_processing_time(self) -> int:
            """Return the time on the wall clock, in milliseconds since 1970."""

        @abstractmethod
        def current_watermark(self) -> int:
            """Return the latest watermark, which says how far event time has come."""

    class Context(BaseContext):
        """Describes a broadcast record, and lets the function change the broadcast state."""

        @abstractmethod
        def get_broadcast_state(
            self, state_descriptor: MapStateDescriptor[K, V]
        ) -> BroadcastState[K, V]:
            """Return the state for changing. Every subtask must make the same changes."""

    class ReadOnlyContext(BaseContext):
        """Describes a record that was not broadcast, and lets the function read the state."""

        @abstractmethod
        def get_broadcast_state(
            self, state_descriptor: MapStateDescriptor[K, V]
        ) -> ReadOnlyBroadcastState[K, V]:
            """Return the broadcast state, which this side may only read."""


class BroadcastProcessFunction(BaseBroadcastProcessFunction, Generic[IN1, IN2, OUT]):
    """Handles a stream with the help of state, such as rules, that a broadcast stream updates.

    Its type arguments are those of the plain input, the broadcast input and the output.
    """

    class Context(BaseBroadcastProcessFunction.Context):
        """Describes a broadcast record, and lets the function change the broadcast state."""

    class ReadOnlyContext(BaseBroadcastProcessFunction.ReadOnlyContext):
        """Describes a record that was not broadcast, and lets the function read the state."""

    @abstractmethod
    def process_element(self, value: IN1, ctx: ReadOnlyContext) -> Emitted[OUT]:
        """Yield the results for a record of the plain stream."""

    @abstractmethod
    def process_broadcast_element(self, value: IN2, ctx: Context) -> Emitted[OUT]:
        """Take in a broadcast record, and yield any results."""


class KeyedBroadcastProcessFunction(BaseBroadcastProcessFunction, Generic[KEY, IN1, IN2, OUT]):
    """Handles a keyed stream, with state and timers, and a broadcast stream beside it.

    Its type arguments are those of the key, the keyed input, the broadcast input and the output.
    """

    class Context(BaseBroadcastProcessFunction.Context):
        """Describes a broadcast record, and lets the function change the broadcast state."""

        @abstractmethod
        def apply_to_keyed_state(
            self, state_descriptor: StateDescriptor, function: Callable[[Any, Any], object]
        ) -> None:
            """Call `function(key, state)` for each of this subtask's keys that has the state."""

    class ReadOnlyContext(BaseBroadcastProcessFunction.ReadOnlyContext, _Keyed):
        """Describes a keyed record, and lets the function read the broadcast state."""

    class OnTimerContext(ReadOnlyContext, _Fired):
        """Describes the current timer, and lets the function read the broadcast state."""

    @abstractmethod
    def process_element(self, value: IN1, ctx: ReadOnlyContext) -> Emitted[OUT]:
        """Yield the results for a record of the keyed stream."""

    @abstractmethod
    def process_broadcast_element(self, value: IN2, ctx: Context) -> Emitted[OUT]:
        """Take in a broadcast record, and yield any results."""

    def on_timer(self, timestamp: int, ctx: OnTimerContext) -> Emitted[OUT]:
        """Yield the results for a timer that is due."""


class ProcessJoinFunction(Function, Generic[IN1, IN2, OUT]):
    """Turns each pair of an interval join into any number of results.

    Its type arguments are those of the left input, the right input and the output.
    """

    class Context(ABC):
        """Describes the current pair. It is valid only during the call."""

        @abstractmethod
        def get_left_timestamp(self) -> int:
            """Return the left record's event time, in milliseconds."""

        @abstractmethod
        def get_right_timestamp(self) -> int:
            """Return the right record's event time, in milliseconds."""

        @abstractmethod
        def get_timestamp(self) -> int:
            """Return the later of the two timestamps, which is the one that the results get."""

    @abstractmethod
    def process_element(
        self, left: IN1, right: IN2, ctx: ProcessJoinFunction.Context
    ) -> Emitted[OUT]:
        """Yield the results for this pair."""
