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
    """The clock that a timer follows."""

    EVENT_TIME = 0
    PROCESSING_TIME = 1


class TimerService(ABC):
    """The clocks, in milliseconds, and on a keyed stream the timers of the current key.

    A key has at most one timer for each time and clock.
    """

    @abstractmethod
    def current_processing_time(self) -> int:
        """The wall clock."""

    @abstractmethod
    def current_watermark(self) -> int:
        """How far event time has come."""

    @abstractmethod
    def register_processing_time_timer(self, timestamp: int) -> None:
        """Call `on_timer` when the wall clock passes `timestamp`."""

    @abstractmethod
    def register_event_time_timer(self, timestamp: int) -> None:
        """Call `on_timer` when a watermark reaches `timestamp`."""

    def delete_processing_time_timer(self, timestamp: int) -> None:
        """Drop the timer, if there is one."""

    def delete_event_time_timer(self, timestamp: int) -> None:
        """Drop the timer, if there is one."""


class OutputTag(Generic[T_co]):
    """Names a side output: `yield tag, value` writes to it. Tags with one id are one tag."""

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
        """The time of the record or timer in milliseconds, or -2**63 if it has none."""


class _Timed(_Stamped):
    @abstractmethod
    def timer_service(self) -> TimerService:
        """The clocks and timers."""


class _Keyed(_Timed):
    @abstractmethod
    def get_current_key(self) -> Any:
        """The key of the record or timer."""


class _Fired(ABC):
    @abstractmethod
    def time_domain(self) -> TimeDomain:
        """The clock whose timer fired."""


class ProcessFunction(Function, Generic[IN, OUT]):
    """A flat map that can read timestamps and write side outputs."""

    class Context(_Timed):
        """Describes the current record, during the call only."""

    @abstractmethod
    def process_element(self, value: IN, ctx: ProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for `value`."""


class KeyedProcessFunction(Function, Generic[KEY, IN, OUT]):
    """A process function with state and timers for each key."""

    class Context(_Keyed):
        """Describes the current record, during the call only."""

    class OnTimerContext(Context, _Fired):
        """Describes the current timer, during the call only."""

    @abstractmethod
    def process_element(self, value: IN, ctx: KeyedProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for `value`."""

    def on_timer(self, timestamp: int, ctx: KeyedProcessFunction.OnTimerContext) -> Emitted[OUT]:
        """Yield the results for a timer that is due."""


class CoProcessFunction(Function, Generic[IN1, IN2, OUT]):
    """A process function over two connected streams."""

    class Context(_Timed):
        """Describes the current record, during the call only."""

    @abstractmethod
    def process_element1(self, value: IN1, ctx: CoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the first stream."""

    @abstractmethod
    def process_element2(self, value: IN2, ctx: CoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the second stream."""


class KeyedCoProcessFunction(Function, Generic[KEY, IN1, IN2, OUT]):
    """A process function over two keyed streams, which share state and timers."""

    class Context(_Keyed):
        """Describes the current record, during the call only."""

    class OnTimerContext(Context, _Fired):
        """Describes the current timer, during the call only."""

    @abstractmethod
    def process_element1(self, value: IN1, ctx: KeyedCoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the first stream."""

    @abstractmethod
    def process_element2(self, value: IN2, ctx: KeyedCoProcessFunction.Context) -> Emitted[OUT]:
        """Yield the results for a record of the second stream."""

    def on_timer(self, timestamp: int, ctx: KeyedCoProcessFunction.OnTimerContext) -> Emitted[OUT]:
        """Yield the results for a timer that is due."""


class BaseBroadcastProcessFunction(Function):
    """What the keyed and the plain broadcast functions share."""

    class BaseContext(_Stamped):
        """Describes the current record, during the call only."""

        @abstractmethod
        def current_processing_time(self) -> int:
            """The wall clock, in milliseconds."""

        @abstractmethod
        def current_watermark(self) -> int:
            """How far event time has come."""

    class Context(BaseContext):
        """The context of a broadcast record."""

        @abstractmethod
        def get_broadcast_state(
            self, state_descriptor: MapStateDescriptor[K, V]
        ) -> BroadcastState[K, V]:
            """The state, to change. Every subtask must make the same changes."""

    class ReadOnlyContext(BaseContext):
        """The context of a record that was not broadcast."""

        @abstractmethod
        def get_broadcast_state(
            self, state_descriptor: MapStateDescriptor[K, V]
        ) -> ReadOnlyBroadcastState[K, V]:
            """The state, to read."""


class BroadcastProcessFunction(BaseBroadcastProcessFunction, Generic[IN1, IN2, OUT]):
    """Processes a stream in the light of state that a broadcast stream maintains."""

    class Context(BaseBroadcastProcessFunction.Context):
        """The context of a broadcast record."""

    class ReadOnlyContext(BaseBroadcastProcessFunction.ReadOnlyContext):
        """The context of a record that was not broadcast."""

    @abstractmethod
    def process_element(self, value: IN1, ctx: ReadOnlyContext) -> Emitted[OUT]:
        """Yield the results for a record of the plain stream."""

    @abstractmethod
    def process_broadcast_element(self, value: IN2, ctx: Context) -> Emitted[OUT]:
        """Take in a broadcast record, and yield any results."""


class KeyedBroadcastProcessFunction(BaseBroadcastProcessFunction, Generic[KEY, IN1, IN2, OUT]):
    """A broadcast function whose other stream is keyed, and so has state and timers."""

    class Context(BaseBroadcastProcessFunction.Context):
        """The context of a broadcast record."""

        @abstractmethod
        def apply_to_keyed_state(
            self, state_descriptor: StateDescriptor, function: Callable[[Any, Any], object]
        ) -> None:
            """Call `function(key, state)` for each of this subtask's keys that has the state."""

    class ReadOnlyContext(BaseBroadcastProcessFunction.ReadOnlyContext, _Keyed):
        """The context of a keyed record."""

    class OnTimerContext(ReadOnlyContext, _Fired):
        """The context of a timer."""

    @abstractmethod
    def process_element(self, value: IN1, ctx: ReadOnlyContext) -> Emitted[OUT]:
        """Yield the results for a record of the keyed stream."""

    @abstractmethod
    def process_broadcast_element(self, value: IN2, ctx: Context) -> Emitted[OUT]:
        """Take in a broadcast record, and yield any results."""

    def on_timer(self, timestamp: int, ctx: OnTimerContext) -> Emitted[OUT]:
        """Yield the results for a timer that is due."""


class ProcessJoinFunction(Function, Generic[IN1, IN2, OUT]):
    """Sees each pair of an interval join."""

    class Context(ABC):
        """Describes the current pair, during the call only."""

        @abstractmethod
        def get_left_timestamp(self) -> int:
            """The time of the left record."""

        @abstractmethod
        def get_right_timestamp(self) -> int:
            """The time of the right record."""

        @abstractmethod
        def get_timestamp(self) -> int:
            """The later of the two, which the results carry."""

    @abstractmethod
    def process_element(
        self, left: IN1, right: IN2, ctx: ProcessJoinFunction.Context
    ) -> Emitted[OUT]:
        """Yield the results for this pair."""
