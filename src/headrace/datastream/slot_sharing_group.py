"""Resource requests for Flink's scheduler. They have no effect: workers have no slots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from headrace._engine.core.arguments import require_instance, require_int

__all__ = ["MemorySize", "SlotSharingGroup"]


@dataclass(frozen=True, order=True, kw_only=True)
class MemorySize:
    """Holds an amount of memory, for a `SlotSharingGroup`."""

    bytes_size: int

    def __post_init__(self) -> None:
        require_int("MemorySize", self.bytes_size, 0)

    @staticmethod
    def of_mebi_bytes(mebi_bytes: int) -> MemorySize:
        """Return a size of this many mebibytes, each of 2**20 bytes."""
        return _mebibytes("of_mebi_bytes", mebi_bytes)

    def get_bytes(self) -> int:
        """Return the size in bytes."""
        return self.bytes_size

    def get_kibi_bytes(self) -> int:
        """Return the size in whole kibibytes, rounded down."""
        return self.bytes_size >> 10

    def get_mebi_bytes(self) -> int:
        """Return the size in whole mebibytes, rounded down."""
        return self.bytes_size >> 20

    def get_gibi_bytes(self) -> int:
        """Return the size in whole gibibytes, rounded down."""
        return self.bytes_size >> 30

    def get_tebi_bytes(self) -> int:
        """Return the size in whole tebibytes, rounded down."""
        return self.bytes_size >> 40

    def __str__(self) -> str:
        for unit, shift in (("tb", 40), ("gb", 30), ("mb", 20), ("kb", 10)):
            if self.bytes_size and self.bytes_size % (1 << shift) == 0:
                return f"{self.bytes_size >> shift} {unit}"
        return f"{self.bytes_size} bytes"


def _mebibytes(call: str, amount: int) -> MemorySize:
    return MemorySize(bytes_size=require_int(call, amount, 0) << 20)


class SlotSharingGroup:
    """Holds a named request for the resources of a Flink cluster. Start with `builder`.

    It has no effect here, because each worker runs one subtask of every operator.
    """

    def __init__(self, name: str, resources: dict[str, Any], external: dict[str, float]) -> None:
        self._name = name
        self._resources = dict(resources)
        self._external = dict(external)

    @staticmethod
    def builder(name: str) -> SlotSharingGroup.Builder:
        """Return a builder for a group of this name."""
        return SlotSharingGroup.Builder(name)

    def get_name(self) -> str:
        """Return the name that was given to `builder`."""
        return self._name

    def get_cpu_cores(self) -> float | None:
        """Return the number of cores that was asked for, or None."""
        return self._resources.get("cpu_cores")

    def get_task_heap_memory(self) -> MemorySize | None:
        """Return the heap memory that was asked for, or None."""
        return self._resources.get("task_heap_memory")

    def get_task_off_heap_memory(self) -> MemorySize | None:
        """Return the off-heap memory that was asked for, or None."""
        return self._resources.get("task_off_heap_memory")

    def get_managed_memory(self) -> MemorySize | None:
        """Return the managed memory that was asked for, or None."""
        return self._resources.get("managed_memory")

    def get_external_resources(self) -> dict[str, float]:
        """Return the amounts of other resources that were asked for, by name."""
        return dict(self._external)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SlotSharingGroup) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self._name)

    class Builder:
        """Collects the resources that a group asks for. None of them is reserved."""

        def __init__(self, name: str) -> None:
            self._name = require_instance("SlotSharingGroup.builder", name, str)
            self._resources: dict[str, Any] = {}
            self._external: dict[str, float] = {}

        def set_cpu_cores(self, cpu_cores: float) -> Self:
            """Record a request for this many cores, which may be a fraction."""
            return self._set("cpu_cores", cpu_cores, float, int)

        def set_task_heap_memory(self, task_heap_memory: MemorySize) -> Self:
            """Record a request for this much of the JVM's heap."""
            return self._set("task_heap_memory", task_heap_memory, MemorySize)

        def set_task_heap_memory_mb(self, task_heap_memory_mb: int) -> Self:
            """Record a request for this many mebibytes of the JVM's heap."""
            size = _mebibytes("set_task_heap_memory_mb", task_heap_memory_mb)
            return self.set_task_heap_memory(size)

        def set_task_off_heap_memory(self, task_off_heap_memory: MemorySize) -> Self:
            """Record a request for this much memory outside the JVM's heap."""
            return self._set("task_off_heap_memory", task_off_heap_memory, MemorySize)

        def set_task_off_heap_memory_mb(self, task_off_heap_memory_mb: int) -> Self:
            """Record a request for this many mebibytes outside the JVM's heap."""
            size = _mebibytes("set_task_off_heap_memory_mb", task_off_heap_memory_mb)
            return self.set_task_off_heap_memory(size)

        def set_managed_memory(self, managed_memory: MemorySize) -> Self:
            """Record a request for this much of the memory that Flink manages."""
            return self._set("managed_memory", managed_memory, MemorySize)

        def set_managed_memory_mb(self, managed_memory_mb: int) -> Self:
            """Record a request for this many mebibytes of the memory that Flink manages."""
            return self.set_managed_memory(_mebibytes("set_managed_memory_mb", managed_memory_mb))

        def set_external_resource(self, name: str, value: float) -> Self:
            """Record a request for an amount of another resource, such as a GPU."""
            call = "set_external_resource"
            value = require_instance(call, value, float, int)
            self._external[require_instance(call, name, str)] = value
            return self

        def build(self) -> SlotSharingGroup:
            """Return a group with the requests that have been recorded so far."""
            return SlotSharingGroup(self._name, self._resources, self._external)

        def _set(self, resource: str, value: object, *kinds: type) -> Self:
            self._resources[resource] = require_instance(f"set_{resource}", value, *kinds)
            return self
