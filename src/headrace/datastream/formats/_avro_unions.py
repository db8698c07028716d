"""Values that remember which branch of an Avro union they came from."""

from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any, ClassVar
from uuid import UUID

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.naming import public
from headrace.datastream.formats._avro_schema import AvroType

_CLASSES: dict[str, type] = {
    "boolean": bool,
    "int": int,
    "long": int,
    "float": float,
    "double": float,
    "string": str,
    "enum": str,
    "bytes": bytes,
    "fixed": bytes,
    "array": list,
    "map": dict,
    "record": dict,
    "date": date,
    "time": time,
    "timestamp": datetime,
    "decimal": Decimal,
    "uuid": UUID,
}


def class_of(branch: AvroType) -> type:
    """The class of the values that are read from a branch."""
    if branch.logical and branch.logical.unit != 1:
        return _CLASSES[branch.logical.family]
    return _CLASSES[branch.kind]


class InBranch:
    """The base of a subclass of the value's own class, so the value works as it otherwise would."""

    branch: ClassVar[str]

    def plain(self) -> Any:
        return _rebuilt(type(self).__bases__[1], self)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return in_branch, (self.branch, self.plain())


@cache
def _subclass(base: type, branch: str) -> type:
    return type(base.__name__, (InBranch, base), {"branch": branch})


def _rebuilt(cls: type, value: Any) -> Any:
    if isinstance(value, UUID):
        return cls(int=value.int)
    return cls(*time.__reduce__(value)[1]) if isinstance(value, time) else cls(value)


@public("headrace.datastream.formats.avro")
def in_branch(branch: str, value: Any) -> Any:
    """Return a copy of `value` that an Avro writer puts in that branch of a union.

    `branch` is the name of a record, an enum or a fixed type, or else a type such as `"long"`. The
    copy equals `value`, and has the attribute `branch`. PyFlink does not have this.
    """
    # Pickles call this function, so its name and parameters are part of the checkpoint format.
    require_instance("in_branch", branch, str)
    require_instance("in_branch", value, Mapping, int, float, str, bytes, Decimal, time, UUID)
    base = next(
        (c for c in (int, float, str, bytes, Decimal, time, UUID) if isinstance(value, c)), dict
    )
    return _rebuilt(_subclass(base, branch), value)
