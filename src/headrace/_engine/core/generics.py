"""The type parameters of the public API, which exist only for type checkers.

When a job runs, `MapFunction[int, str]` is `MapFunction` itself. So type arguments cannot change a
class's bases, its pickles or what the compiler sees in it. `typing.Generic` would change all three,
and would make `class F(Generic[T], MapFunction)` an error.

Every parameter defaults to `Any`, so that a job may leave any of them out.
"""

import typing
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from typing import Generic as Generic

    # Type checkers bring this module with them. Python has defaults itself only from 3.13.
    from typing_extensions import TypeVar

    from headrace._engine.core.process_functions import OutputTag
else:

    class Generic:
        __slots__ = ()

        def __class_getitem__(cls, arguments):
            return cls

    def TypeVar(name, default, **variance):
        return typing.TypeVar(name, **variance)


# What a stream holds: its records, its keys and its windows. A second stream's records are T2_co.
T_co = TypeVar("T_co", covariant=True, default=Any)
T2_co = TypeVar("T2_co", covariant=True, default=Any)
K_co = TypeVar("K_co", covariant=True, default=Any)
W_co = TypeVar("W_co", covariant=True, default=Any)

# What a function is given, and what it gives
IN = TypeVar("IN", contravariant=True, default=Any)
IN1 = TypeVar("IN1", contravariant=True, default=Any)
IN2 = TypeVar("IN2", contravariant=True, default=Any)
KEY = TypeVar("KEY", contravariant=True, default=Any)
WINDOW = TypeVar("WINDOW", contravariant=True, default=Any)
OUT = TypeVar("OUT", covariant=True, default=Any)

# What is both read and written, and the parameters of a single call
T = TypeVar("T", default=Any)
K = TypeVar("K", default=Any)
V = TypeVar("V", default=Any)
W = TypeVar("W", default=Any)
ACC = TypeVar("ACC", default=Any)
R = TypeVar("R", default=Any)

Loosely: TypeAlias = R | dict[Any, Any] | list[object] | None
"""What a plain function may return for a stream of `R`.

A checker gives `{"id": 1, "name": "a"}` one type for all its values, and cannot see that a later
`filter` drops None. It would then reject correct jobs, so such results say nothing about `R`.
"""

Emitted: TypeAlias = Iterable[R | tuple["OutputTag[Any]", Any]] | None
"""What a function yields: records of type `R`, and pairs for side outputs."""
