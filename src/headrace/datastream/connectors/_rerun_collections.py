"""Whether a collection or a generator has the records that an earlier run read."""

import dis
import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import accumulate
from types import CodeType, FunctionType, ModuleType
from typing import Any

from headrace._engine.core.reruns import InputPart, InputRange, Likeness
from headrace._engine.core.row import Row

_DIGEST_BYTES = 16
_DATA = type(None), bool, int, float, str, bytes
_PURE_MODULES = "decimal", "json", "math", "operator", "string"
_IMPURE_BUILTINS = "__import__", "eval", "exec", "globals", "hash", "id", "input", "open"


class _Digester(pickle.Pickler):
    """Equal records get the same digest in every process. Its pickles are never loaded."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, 5)
        self.fast = True  # or the bytes would show which equal values are one object

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, (set, frozenset)):
            return ["set", _sum_of_digests(value)]
        if isinstance(value, (type, FunctionType)):
            return value.__qualname__
        return None

    def digest(self, record: Any) -> int:
        self._buffer.seek(0)
        self._buffer.truncate()
        self.dump(record)
        return int.from_bytes(blake2b(self._buffer.getvalue(), digest_size=_DIGEST_BYTES).digest())


def _sum_of_digests(records: Iterable[Any]) -> str:
    """Order does not count, since that of a list made from a set differs between processes."""
    return f"{sum(map(_Digester().digest, records)):x}"


class _Collection(InputPart):
    key = "collection"
    name = "the records of a collection"

    def __init__(self, records: Sequence[Any]) -> None:
        self._sums = [*accumulate(map(_Digester().digest, records))]
        """Of the digests of the first record, of the first two, and so on."""

    def fingerprint(self) -> list[Any]:
        return [len(self._sums), f"{self._sums[-1]:x}"]

    def compare(self, earlier: list[Any]) -> Likeness:
        count, digest = earlier
        if count > len(self._sums) or f"{self._sums[count - 1]:x}" != digest:
            return Likeness.OTHER
        return Likeness.SAME if count == len(self._sums) else Likeness.OVERLAPS


def collection_parts(records: Sequence[Any]) -> list[InputPart] | None:
    try:
        return [_Collection(records)] if records else []
    except (pickle.PicklingError, RecursionError, TypeError, ValueError):
        return None  # a record holds a cycle, or something that only the job's own pickler takes


def generated_parts(function: Any, count: int) -> list[InputPart] | None:
    """None unless the function's code shows that an index always gives the same record."""
    try:
        digest = _sum_of_digests([list(_definition(function))])
    except (RecursionError, ValueError):
        return None
    return [InputRange(f"generated {digest}", "some of the generated records", 0, count)]


def _definition(value: Any) -> Iterator[Any]:
    """All code and data in its reach. Raises ValueError at what may differ from call to call."""
    if type(value) in _DATA or any(value is kind for kind in (Row, *_DATA)):
        yield value
    elif type(value) in (list, tuple, dict):
        yield type(value), len(value)
        for item in value.items() if type(value) is dict else value:
            yield from _definition(item)
    elif type(value) in (set, frozenset) and all(type(item) in _DATA for item in value):
        yield value
    elif isinstance(value, ModuleType) and value.__name__ in _PURE_MODULES:
        yield value.__name__
    elif isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        yield from _definition([cells, value.__defaults__, value.__kwdefaults__])
        yield from _code_definition(value.__code__, value.__globals__)
    else:
        raise ValueError(value)


def _code_definition(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    for step in dis.get_instructions(code):
        is_global = step.opname == "LOAD_GLOBAL"
        yield step.opname
        if isinstance(step.argval, CodeType):
            yield from _code_definition(step.argval, names)
        elif is_global and step.argval in names:
            yield from _definition(names[step.argval])
        elif step.opname == "IMPORT_NAME" or (is_global and step.argval in _IMPURE_BUILTINS):
            raise ValueError(step.argval)
        else:
            yield step.argval
