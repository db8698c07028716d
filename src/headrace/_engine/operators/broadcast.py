"""Process functions on a stream that is connected to a broadcast one."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import Function
from headrace._engine.core.state import MapStateDescriptor, StateDescriptor
from headrace._engine.operators.context import require_keyed
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.operators.process import ProcessContext, ProcessOperator
from headrace._engine.state.handles import NO_KEY
from headrace._engine.state.operator_store import BROADCAST, MapReader, ReadOnlyMap, WritableMap


class _ReadingContext(ProcessContext):
    def __init__(self, operator: ProcessOperator, states: dict[str, MapReader]) -> None:
        super().__init__(operator)
        self._states = states

    def current_processing_time(self) -> int:
        return self._operator.clock.now_ms()

    def current_watermark(self) -> int:
        return self._operator.watermark

    def get_broadcast_state(self, state_descriptor: MapStateDescriptor) -> Any:
        if state_descriptor.name not in self._states:
            raise InvalidJobError(
                f"there is no broadcast state {state_descriptor.name!r}: pass its descriptor to "
                "broadcast()"
            )
        return self._states[state_descriptor.name]


class _WritingContext(_ReadingContext):
    def apply_to_keyed_state(
        self, state_descriptor: StateDescriptor, function: Callable[[Any, Any], object]
    ) -> None:
        store = require_keyed(self._operator.keyed_store)
        state = store.state(state_descriptor)
        for key in store.keys(state_descriptor):
            store.cursor.key = key
            function(key, state)
        store.cursor.key = NO_KEY


class BroadcastOperator(ProcessOperator):
    kind = "broadcast"

    def __init__(self, function: Function, state_names: Sequence[str]) -> None:
        super().__init__(function, "process_element", "process_broadcast_element")
        self._state_names = state_names

    def has_operator_state(self) -> bool:
        return True

    def new_contexts(self) -> list[ProcessContext]:
        maps = {name: self.operator_store.raw(name, BROADCAST) for name in self._state_names}
        return [
            _ReadingContext(self, {name: ReadOnlyMap(each) for name, each in maps.items()}),
            _WritingContext(self, {name: WritableMap(each) for name, each in maps.items()}),
        ]

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        if input_index == 1:
            record = record._replace(key=loop.bind(NO_KEY, "no_key"))
        super().write(loop, record, input_index, emit)
