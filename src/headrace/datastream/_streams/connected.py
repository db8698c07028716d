"""Two streams that feed one operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import (
    CoFlatMapFunction,
    CoMapFunction,
    KeySelector,
    as_function,
)
from headrace._engine.core.generics import Generic, R, T2_co, T_co
from headrace._engine.core.process_functions import (
    BroadcastProcessFunction,
    CoProcessFunction,
    KeyedBroadcastProcessFunction,
    KeyedCoProcessFunction,
)
from headrace._engine.core.state import MapStateDescriptor
from headrace._engine.core.stream_operators import TwoInputStreamOperator
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.operators.base import Operator
from headrace._engine.operators.broadcast import BroadcastOperator
from headrace._engine.operators.custom import CustomOperator
from headrace._engine.operators.mapping import CoMapOperator, FlatMapOperator
from headrace._engine.operators.process import ProcessOperator

if TYPE_CHECKING:
    from headrace.datastream._streams.stream import DataStream


class ConnectedStreams(Generic[T_co, T2_co]):
    """Stands for two streams that feed one operator, whose function has a method for each.

    The operator has keyed state and timers if both streams are keyed.
    """

    def __init__(self, stream1: DataStream[T_co], stream2: DataStream[T2_co]) -> None:
        self.stream1 = stream1
        self.stream2 = stream2

    def key_by(
        self,
        key_selector1: KeySelector[T_co, Any] | Callable[[T_co], Any],
        key_selector2: KeySelector[T2_co, Any] | Callable[[T2_co], Any],
        key_type: TypeInformation | None = None,
    ) -> ConnectedStreams[T_co, T2_co]:
        """Partition both streams, so that their records with equal keys share state and timers."""
        return ConnectedStreams(
            self.stream1.key_by(key_selector1, key_type),
            self.stream2.key_by(key_selector2, key_type),
        )

    @overload
    def map(
        self, func: CoMapFunction[T_co, T2_co, R], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def map(
        self, func: CoMapFunction[T_co, T2_co, Any], output_type: TypeInformation | None
    ) -> DataStream[Any]: ...
    def map(self, func: CoMapFunction, output_type: TypeInformation | None = None) -> DataStream:
        """Apply a `CoMapFunction`. As in PyFlink, a result of None emits no record."""
        operator = CoMapOperator(as_function("map", func, CoMapFunction), "map1", "map2")
        return self._then("map", "Co-Map", operator, output_type)

    @overload
    def flat_map(
        self, func: CoFlatMapFunction[T_co, T2_co, R], output_type: None = None
    ) -> DataStream[R]: ...
    @overload
    def flat_map(
        self, func: CoFlatMapFunction[T_co, T2_co, Any], output_type: TypeInformation | None
    ) -> DataStream[Any]: ...
    def flat_map(
        self, func: CoFlatMapFunction, output_type: TypeInformation | None = None
    ) -> DataStream:
        """Apply a `CoFlatMapFunction`, which yields any number of results for each record."""
        function = as_function("flat_map", func, CoFlatMapFunction)
        operator = FlatMapOperator(function, "flat_map1", "flat_map2")
        return self._then("flat_map", "Co-Flat Map", operator, output_type)

    @overload
    def process(
        self,
        func: CoProcessFunction[T_co, T2_co, R] | KeyedCoProcessFunction[Any, T_co, T2_co, R],
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def process(
        self,
        func: CoProcessFunction[T_co, T2_co, Any] | KeyedCoProcessFunction[Any, T_co, T2_co, Any],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def process(
        self,
        func: CoProcessFunction | KeyedCoProcessFunction,
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Apply a `CoProcessFunction`, or a `KeyedCoProcessFunction` if both streams are keyed."""
        require_instance("process", func, CoProcessFunction, KeyedCoProcessFunction)
        if isinstance(func, KeyedCoProcessFunction) and not self._is_keyed:
            raise InvalidJobError(
                "process() with a KeyedCoProcessFunction needs key_by() on both streams"
            )
        operator = ProcessOperator(func, "process_element1", "process_element2")
        name = "Keyed Co-Process" if self._is_keyed else "Co-Process"
        return self._then("process", name, operator, output_type)

    def transform(
        self,
        operator_name: str,
        output_type: TypeInformation | None,
        operator: TwoInputStreamOperator,
    ) -> DataStream:
        """Add a `TwoInputStreamOperator` of your own to the job. PyFlink does not have this."""
        require_instance("transform", operator_name, str)
        custom = CustomOperator(require_instance("transform", operator, TwoInputStreamOperator))
        return self._then("transform", operator_name, custom, output_type)

    @property
    def _is_keyed(self) -> bool:
        return self.stream1._is_keyed and self.stream2._is_keyed

    def _then(
        self, call: str, name: str, operator: Operator, output_type: TypeInformation | None
    ) -> DataStream:
        stream = self.stream1._then(call, name, operator, output_type, self.stream2)
        stream._operator(call).keyed = self._is_keyed
        return stream


class BroadcastStream(Generic[T_co]):
    """Stands for a stream that every subtask gets in full, and the states that it may write.

    Get one from `DataStream.broadcast`, and pass it to another stream's `connect`.
    """

    def __init__(
        self, input_stream: DataStream, broadcast_state_descriptors: list[MapStateDescriptor]
    ) -> None:
        self.input_stream = input_stream
        self.broadcast_state_descriptors = [
            require_instance("broadcast", each, MapStateDescriptor)
            for each in broadcast_state_descriptors
        ]


class BroadcastConnectedStream(Generic[T_co, T2_co]):
    """Stands for a stream that is connected to a `BroadcastStream`. Follow it with `process`."""

    def __init__(
        self,
        non_broadcast_stream: DataStream,
        broadcast_stream: BroadcastStream,
        broadcast_state_descriptors: list[MapStateDescriptor],
    ) -> None:
        self.non_broadcast_stream = non_broadcast_stream
        self.broadcast_stream = broadcast_stream
        self.broadcast_state_descriptors = broadcast_state_descriptors

    @overload
    def process(
        self,
        func: BroadcastProcessFunction[T_co, T2_co, R]
        | KeyedBroadcastProcessFunction[Any, T_co, T2_co, R],
        output_type: None = None,
    ) -> DataStream[R]: ...
    @overload
    def process(
        self,
        func: BroadcastProcessFunction[T_co, T2_co, Any]
        | KeyedBroadcastProcessFunction[Any, T_co, T2_co, Any],
        output_type: TypeInformation | None,
    ) -> DataStream[Any]: ...
    def process(
        self,
        func: BroadcastProcessFunction[Any, Any, Any]
        | KeyedBroadcastProcessFunction[Any, Any, Any, Any],
        output_type: TypeInformation | None = None,
    ) -> DataStream:
        """Apply a `BroadcastProcessFunction`, or on a keyed stream its keyed counterpart.

        That counterpart is `KeyedBroadcastProcessFunction`.
        """
        stream = self.non_broadcast_stream
        kind = KeyedBroadcastProcessFunction if stream._is_keyed else BroadcastProcessFunction
        require_instance("process", func, kind)
        operator = BroadcastOperator(func, [each.name for each in self.broadcast_state_descriptors])
        name = "Keyed Broadcast Process" if stream._is_keyed else "Broadcast Process"
        return stream._then(
            "process", name, operator, output_type, self.broadcast_stream.input_stream
        )
