"""Leaves to the interpreter the results that it refuses, so that both tiers give its error."""

import inspect
from collections.abc import Iterator
from types import GeneratorType

from headrace._engine.core.results import is_one_record, may_return_a_record
from headrace._engine.core.time_units import SECONDS, WRONG_UNITS
from headrace._engine.native.compiler import arithmetic
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import Choice, Items, Known, NotCompilable, Value
from headrace._engine.operators.timed import TimedOperator


def expect_records(c: Compiler, function: object, results: Value) -> None:
    if not may_return_a_record(function):
        return
    if inspect.isgeneratorfunction(function) and hasattr(function, "__code__"):
        raise NotCompilable("both yields and returns a value")
    kind = c.class_of(results)
    if is_one_record(kind, _item_kinds(c, results) if kind is tuple else ()):
        raise NotCompilable("returns one record where it should yield it")


def _item_kinds(c: Compiler, value: Value) -> Iterator[type]:
    if isinstance(value, Known) and isinstance(value.thing, tuple):
        yield from map(type, value.thing)
    elif isinstance(contents := c.view(value), Items):
        for item in contents.items:
            yield from map(c.class_of, item.options if isinstance(item, Choice) else [item])


def expect_decision(c: Compiler, result: Value) -> None:
    """What a filter returns."""
    options = result.options if isinstance(result, Choice) else [result]
    if any(c.class_of(each) is GeneratorType for each in options):
        raise NotCompilable("returns a generator where it should decide")


def timer_time(c: Compiler, operator: object, time: Value) -> Value:
    """If no timer has had its unit checked yet, the interpreter must see one that looks wrong."""
    whole = whole_time(c, time)
    if isinstance(operator, TimedOperator) and not operator.knows_timers_unit:
        for times in WRONG_UNITS:
            _expect_outside(c, whole, times)
    return whole


def whole_time(c: Compiler, time: Value) -> Value:
    """A timestamp, or the time of a timer, as an int."""
    if c.class_of(time) is not float:
        return c.an_int(c.whole(time))
    whole = arithmetic.truncated(c, c.real(time))
    _expect_outside(c, whole, SECONDS)
    return whole


def _expect_outside(c: Compiler, time: Value, times: range) -> None:
    offset = c.b.sub(c.whole(time), times.start)
    c.expect(c.b.test("uge", offset, len(times)), "gives a time that is not in milliseconds")
