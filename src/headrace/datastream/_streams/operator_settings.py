"""What can be said about one operator: on the stream that it makes, or on a sink."""

from collections.abc import Callable
from typing import Any, Self

from headrace._engine.core.arguments import describe, require_instance, require_int
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.plan.graph import Node, StateMigration
from headrace.datastream.checkpointing_mode import CheckpointingMode
from headrace.datastream.slot_sharing_group import SlotSharingGroup


class OperatorSettings:
    """These methods configure an operator, through the stream that it makes or through a sink."""

    _node: Node | None

    def _operator(self, call: str) -> Node:
        if self._node is None:
            raise InvalidJobError(
                f"{call}() belongs on an operator, such as map(), and not on a stream that is "
                "keyed, partitioned or a union: move the call"
            )
        return self._node

    def name(self, name: str) -> Self:
        """Give the operator the name that error messages, plans and the dashboard show."""
        node = self._operator("name")
        node.name, node.is_named = require_instance("name", name, str), True
        return self

    def set_description(self, description: str) -> Self:
        """Attach a longer description to the operator."""
        call = "set_description"
        self._operator(call).description = require_instance(call, description, str)
        return self

    def uid(self, uid: str) -> Self:
        """Give the operator a fixed id, by which it finds its saved state after the job changes."""
        self._operator("uid").uid = require_instance("uid", uid, str)
        return self

    def formerly(self, operator: str) -> Self:
        """Say which saved operator this one is, by the uid, id or name that it had.

        The operator also needs a `uid`. Once a checkpoint has that, this call has no effect.
        PyFlink does not have this.
        """
        self._operator("formerly").formerly = require_instance("formerly", operator, str)
        return self

    def migrate_state(
        self,
        name: str,
        convert: Callable[[Any], Any] | None = None,
        *,
        to: str | None = None,
        version: int = 1,
    ) -> Self:
        """Convert the saved state `name`, or give it the name `to`, or both.

        `convert` gets each value, list item, map value or accumulator, and returns the new one. A
        migration runs once, so the call can stay in the job. To convert the same state again in a
        later deploy, give the new function a higher `version`. PyFlink does not have this.
        """
        call = "migrate_state"
        require_instance(call, name, str)
        if convert is None and to is None:
            raise ValueError(f"{call}() needs a function, a new name as to=..., or both")
        if convert is not None and not callable(convert):
            raise TypeError(f"{call}() needs a function, not {describe(convert)}")
        new_name = name if to is None else require_instance(call, to, str)
        migration = StateMigration(name, new_name, convert, require_int(call, version, 1))
        self._operator(call).migrations.append(migration)
        return self

    def set_uid_hash(self, uid_hash: str) -> Self:
        """Do nothing, because the hash only names an operator in Flink's own savepoints."""
        require_instance("set_uid_hash", uid_hash, str)
        return self

    def set_parallelism(self, parallelism: int) -> Self:
        """Set the operator's number of subtasks. With -1, it has the job's parallelism again."""
        node = self._operator("set_parallelism")
        if node.non_parallel and parallelism != 1:
            raise ValueError(
                f"set_parallelism({parallelism}): {node.name!r} cannot run in parallel"
            )
        is_default = parallelism == -1
        node.parallelism = None if is_default else require_int("set_parallelism", parallelism, 1)
        return self

    def disable_chaining(self) -> Self:
        """Run the operator as a task of its own, chained to neither of its neighbours."""
        node = self._operator("disable_chaining")
        node.starts_chain = node.ends_chain = True
        return self

    def set_checkpointing_mode(self, mode: CheckpointingMode) -> Self:
        """Choose how this operator treats barriers. It then starts a chain.

        With AT_LEAST_ONCE, its state and all that is downstream may count a record twice. PyFlink
        does not have this.
        """
        require_instance("set_checkpointing_mode", mode, CheckpointingMode)
        node = self._operator("set_checkpointing_mode")
        node.exactly_once = mode is CheckpointingMode.EXACTLY_ONCE
        return self

    def slot_sharing_group(self, slot_sharing_group: str | SlotSharingGroup) -> Self:
        """Do nothing, because each worker runs one subtask of every operator."""
        require_instance("slot_sharing_group", slot_sharing_group, str, SlotSharingGroup)
        return self


class DataStreamSink(OperatorSettings):
    """Stands for the end of a stream, so that the sink can be given a name, a uid and so on."""

    def __init__(self, node: Node) -> None:
        self._node = node
