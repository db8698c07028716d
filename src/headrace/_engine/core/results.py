"""Catches results that Python would accept in silence, and that give wrong output.

A function that should yield records may return any iterable of them instead. A dict, a string or
a row is iterable too, so `return record` would emit its keys, its characters or its fields.
"""

import dis
import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from types import AsyncGeneratorType, CodeType, CoroutineType, GeneratorType
from typing import Any, NoReturn

from headrace._engine.core.arguments import USE_ASYNC_STREAM, describe, name_of_function
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.row import Row

NOT_YET_RUN = frozenset({CoroutineType, AsyncGeneratorType, GeneratorType})
"""What a call gives when the function's body has not run. Each of them counts as true."""

_RECORDS = str, bytes, bytearray, Mapping, Row
_FIELDS_BESIDE_TEXT = int, float, dict, list
_WORKS_OUT = "BUILD_", "BINARY_", "COMPARE_", "CONTAINS_", "IS_", "UNARY_", "FORMAT_", "LOAD_CONST"
"""How the names of the instructions begin whose result is no call's."""


def is_one_record(kind: type, item_kinds: Iterable[type]) -> bool:
    """Whether an iterable of this class is a record. `item_kinds` are those of a plain tuple.

    A tuple is a record if it has text beside numbers or containers, as `(word, 1)` has, or if it
    is for a side output. Any other may well be several records.
    """
    if kind is not tuple:
        return _is_class_of_records(kind)
    kinds = set(item_kinds)
    return OutputTag in kinds or (str in kinds and not kinds.isdisjoint(_FIELDS_BESIDE_TEXT))


@lru_cache(maxsize=256)
def _is_class_of_records(kind: type) -> bool:
    """Named tuples and pydantic's models are known by an attribute."""
    return issubclass(kind, _RECORDS) or hasattr(kind, "_fields") or hasattr(kind, "model_dump")


def _code_of(function: Any) -> CodeType | None:
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) else None


def may_return_a_record(function: Any) -> bool:
    """False if its code shows that its results need no check."""
    code = _code_of(function)
    return code is None or _may_return_a_record(code)


@lru_cache(maxsize=1024)
def _may_return_a_record(code: CodeType) -> bool:
    steps = [each for each in dis.get_instructions(code) if each.opname != "RESUME"]
    is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
    if code.co_name == "<lambda>" and len(steps) == 2 and steps[0].opname.startswith("LOAD_FAST"):
        return False  # `flat_map(lambda each: each)` is how one asks to take records apart
    for before, step in pairwise([steps[0], *steps]):
        if step.opname == "RETURN_CONST" and step.argval not in (None, ()):
            return True
        is_nothing = before.opname == "LOAD_CONST" and before.argval in (None, ())
        is_list = before.opname == "BUILD_LIST" and not (is_generator and before.arg)
        if step.opname == "RETURN_VALUE" and (step.is_jump_target or not (is_nothing or is_list)):
            return True
    return False


def may_return_a_call(function: Any) -> bool:
    """False if its code shows that it returns only what it has worked out itself."""
    if (code := _code_of(function)) is None:
        return not (isinstance(function, type) or inspect.isbuiltin(function))
    steps = [*dis.get_instructions(code)]
    return any(step.opname.startswith("CALL") for step in steps) and any(
        step.is_jump_target or not before.opname.startswith(_WORKS_OUT)
        for before, step in pairwise(steps)
        if step.opname == "RETURN_VALUE"
    )


def checked_results(function: Any, results: Any) -> Any:
    """Return what `function` gave, if that is nothing or several records.

    It is for functions of which `may_return_a_record` is true.
    """
    kind = type(results)
    if kind is GeneratorType:
        is_own = results.gi_code is getattr(function, "__code__", None)
        return _without_return(function, results) if is_own else results
    if results is None or kind is list or (kind is tuple and len(results) < 2):
        return results
    if kind is not tuple and not (hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")):
        if kind in NOT_YET_RUN:
            refuse_not_yet_run(function, results)
        _refuse_record(function, results, "")
    if is_one_record(kind, map(type, results) if kind is tuple else ()) and results:
        _refuse_record(function, results, " To emit each of its items, return `list(record)`.")
    return results


def checking(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with a check of its results if it needs one."""
    if not may_return_a_record(function):
        return function
    return lambda *arguments: checked_results(function, function(*arguments))


def _without_return(function: Any, results: Generator[Any, None, Any]) -> Iterator[Any]:
    returned = yield from results
    is_early_exit = returned is None or type(returned) is bool
    if not (is_early_exit or (type(returned) in (list, tuple) and not returned)):
        raise BadRecordError(
            f"{name_of_function(function)} yields, so what it returned would be lost: "
            f"{describe(returned)}. Write `yield record`, or `yield from records` for several"
        )


def _refuse_record(function: Any, record: Any, more: str) -> NoReturn:
    raise BadRecordError(
        f"{name_of_function(function)} must give any number of records, but returned one: "
        f"{describe(record)}. Write `yield record` or `return [record]`.{more}"
    )


def refuse_not_yet_run(function: Any, result: Any) -> NoReturn:
    name = name_of_function(function)
    if type(result) is GeneratorType:
        raise BadRecordError(
            f"{name} returned a generator, which always counts as true: put any() or all() "
            "around it"
        )
    if type(result) is CoroutineType:
        result.close()  # or Python adds a warning that it was never awaited
    raise BadRecordError(
        f"{name} returned a call of the async function {result.__qualname__}, which nothing "
        f"awaits. {USE_ASYNC_STREAM}"
    )
