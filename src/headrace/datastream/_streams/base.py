"""A stream's place in the job's graph, and how operators are added after it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from headrace._engine.core.arguments import describe, require_instance, require_int
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace._engine.operators.base import Operator
from headrace._engine.plan.graph import Node, Origin
from headrace._engine.state.key_groups import MAX_KEY_GROUPS
from headrace.common.execution_config import ExecutionConfig
from headrace.datastream._streams.operator_settings import OperatorSettings

if TYPE_CHECKING:
    from headrace.datastream._streams.stream import DataStream
    from headrace.datastream.stream_execution_environment import StreamExecutionEnvironment

UNTYPED = Types.PICKLED_BYTE_ARRAY()


class StreamBase(OperatorSettings):
    """The part of `DataStream` that does not depend on what its records are."""

    _environment: StreamExecutionEnvironment
    _origins: tuple[Origin, ...]
    _type: TypeInformation
    _is_keyed = False

    def _repr_html_(self) -> str:
        """What a notebook shows: the operators that lead to this stream."""
        from headrace._engine.plan.drawing import as_svg

        return as_svg([origin.node for origin in self._origins])

    def get_name(self) -> str:
        """Return the name of the operator that produces this stream."""
        return (self._node or self._origins[0].node).name

    def get_type(self) -> TypeInformation:
        """Return the records' declared type, which is `Types.PICKLED_BYTE_ARRAY()` if none is."""
        return self._type

    def get_execution_environment(self) -> StreamExecutionEnvironment:
        """Return the environment of the job that this stream belongs to."""
        return self._environment

    def get_execution_config(self) -> ExecutionConfig:
        """Return the settings of the job that this stream belongs to."""
        return self._environment.get_config()

    def set_max_parallelism(self, max_parallelism: int) -> Self:
        """Set the operator's number of key groups, which limits how far it can be scaled out."""
        call = "set_max_parallelism"
        self._operator(call).max_parallelism = require_int(call, max_parallelism, 1, MAX_KEY_GROUPS)
        return self

    def force_non_parallel(self) -> Self:
        """Run the operator in one subtask, whatever the job's parallelism is."""
        node = self._operator("force_non_parallel")
        node.parallelism, node.non_parallel = 1, True
        return self

    def start_new_chain(self) -> Self:
        """Stop this operator from being chained to the one before it.

        Later operators may still be chained to this one.
        """
        self._operator("start_new_chain").starts_chain = True
        return self

    def set_buffer_timeout(self, timeout_millis: int) -> Self:
        """Do nothing, because a record never waits more than a few milliseconds for its batch."""
        require_int("set_buffer_timeout", timeout_millis, -1)
        return self

    def _then(
        self,
        call: str,
        name: str,
        engine_operator: Operator,
        output_type: TypeInformation | None,
        *others: DataStream,
    ) -> DataStream:
        """An operator on this stream, and on `others` as further inputs."""
        if isinstance(output_type, list):  # PyFlink's short form of a row's type
            output_type = Types.ROW(
                [require_instance(call, t, TypeInformation) for t in output_type]
            )
        if output_type is not None and not isinstance(output_type, TypeInformation):
            raise TypeError(
                f"{call}() needs an output_type such as Types.STRING(), not {describe(output_type)}"
            )
        inputs = [stream._origins for stream in (self, *others)]
        node = Node(engine_operator, name, inputs, output_type, self._is_keyed)
        return self._environment._add(node, output_type or UNTYPED)

    def _then_alike(self, name: str, engine_operator: Operator, keyed: bool) -> DataStream:
        """An operator that hands on records as they came."""
        node = Node(engine_operator, name, [self._origins], keyed=keyed)
        return self._environment._add(node, self._type)
